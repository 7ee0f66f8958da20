# docker build -t furrow .
# docker run -p 4141:4141 -v furrow:/var/lib/furrow --stop-timeout 3600 \
#     -e FURROW_FORGE=github -e FURROW_REPOS='acme/*' -e FURROW_TOKEN -e FURROW_WEBHOOK_SECRET furrow
#
# Or mount a server file at /etc/furrow/furrow.toml, with listen = "0.0.0.0:4141" and
# data_dir = "/var/lib/furrow". The stop timeout lets an apply finish: nothing in a container outlives it.

FROM rust:1.95-trixie AS engine
WORKDIR /build
COPY scripts/tools scripts/
RUN scripts/tools tofu terragrunt

FROM rust:1.95-trixie AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock README.md ./
COPY config config
COPY docs/findings.md docs/
COPY src src
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/build/target \
    cargo build --profile dist --locked && cp target/dist/furrow .

# Debian 13 has git 2.47; furrow needs 2.38. ssh is for modules with a git+ssh source.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home furrow \
    && install --directory --owner furrow --group furrow --mode 700 /var/lib/furrow
COPY --from=engine /build/.tools/path/tofu /build/.tools/path/terragrunt /usr/local/bin/
COPY --from=build /build/furrow /usr/local/bin/

USER 10001:10001
# The last two count only without that file.
ENV FURROW_CONFIG=/etc/furrow/furrow.toml FURROW_LISTEN=0.0.0.0:4141 FURROW_DATA_DIR=/var/lib/furrow
WORKDIR /var/lib/furrow
VOLUME /var/lib/furrow
EXPOSE 4141
HEALTHCHECK --interval=30s --timeout=5s --start-period=10s \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:4141/healthz"]

# tini reaps the orphans that engines and providers leave.
ENTRYPOINT ["tini", "--", "furrow"]
CMD ["serve"]
