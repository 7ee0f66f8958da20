# furrow with PostgreSQL, configured from the environment alone.
#
# Put the variables that are marked `:?` in a file named .env beside this one, then:
#
#     docker compose -f config/compose.yaml up --detach --build
#     docker compose -f config/compose.yaml exec furrow furrow doctor --fix acme/infra
#
# With PostgreSQL, every root needs a remote backend. Put an HTTPS reverse proxy in front of furrow.
# The host needs Linux 6.2 or newer, with Landlock on.
name: furrow

services:
  furrow:
    build: ..
    restart: unless-stopped
    ports:
      - 127.0.0.1:4141:4141
    environment:
      FURROW_FORGE: ${FURROW_FORGE:-github}
      FURROW_FORGE_URL: ${FURROW_FORGE_URL:-}
      FURROW_REPOS: ${FURROW_REPOS:?the repositories to serve, such as acme/*}
      FURROW_TOKEN: ${FURROW_TOKEN:?the token of furrow's account}
      FURROW_WEBHOOK_SECRET: ${FURROW_WEBHOOK_SECRET:?make one with openssl rand -hex 32}
      FURROW_ENCRYPTION_KEY: ${FURROW_ENCRYPTION_KEY:?make one with openssl rand -hex 32}
      FURROW_PUBLIC_URL: ${FURROW_PUBLIC_URL:?the address at which the forge reaches furrow}
      FURROW_ADMIN_TOKEN: ${FURROW_ADMIN_TOKEN:-}
      FURROW_SANDBOX: ${FURROW_SANDBOX:-}
      FURROW_DATABASE_URL: postgres://furrow:${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}@database/furrow
      # The variables that the engine gets. Also set your cloud's credentials under `environment`.
      FURROW_PASS_ENV: AWS_*
    volumes:
      - furrow:/var/lib/furrow
    # Stopping the container kills running applies, so give them time to finish.
    stop_grace_period: 1h
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: furrow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=furrow]
      interval: 5s
      retries: 12

volumes:
  furrow:
  database:
