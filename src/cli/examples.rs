//! The examples at the end of each subcommand's `--help`.

pub const FURROW: &str = "Examples:
  furrow validate                       # in a checkout: which projects would be planned?
  furrow doctor --fix acme/infra        # check the set-up, and create the webhook
  furrow serve --config furrow.toml

On a pull request, comment `furrow help` to list the comment commands.";

pub const SETUP: &str = "Examples:
  furrow setup github acme/infra --public-url https://furrow.example.com
  GITLAB_TOKEN=… furrow setup gitlab acme/infra --public-url https://furrow.example.com

If the bot may not make webhooks, set GITLAB_ADMIN_TOKEN or GITEA_ADMIN_TOKEN too. That one is not stored.";

pub const SERVE: &str = "Examples:
  furrow serve --config /etc/furrow/furrow.toml
  FURROW_FORGE=github FURROW_REPOS='acme/*' FURROW_DATA_DIR=data furrow serve

The second needs no file. It also takes FURROW_TOKEN and FURROW_WEBHOOK_SECRET.";

pub const RENDER: &str = "Examples:
  tofu show -json tfplan | furrow render -
  furrow render --format markdown --max-chars 65000 plan.json";

pub const ENVS: &str = "Examples:
  furrow envs
  furrow envs destroy preview/pr-7
  furrow envs restore prod
  furrow envs exec prod -- state list";

pub const REPORT: &str = "Example:
  furrow report github/123456/pull/7    # a shortened comment ends with this line";

pub const VALIDATE: &str = "Example:
  furrow validate                       # anywhere in the checkout; it needs no server";

pub const INIT: &str = "Example:
  furrow init                           # then read furrow.yaml, and commit it";

pub const MIGRATE: &str = "Example:
  furrow migrate --config furrow.toml   # with the service stopped, and database_url added";

pub const DOCTOR: &str = "Examples:
  furrow doctor                         # every repository that the server names or knows
  furrow doctor acme/infra              # with several forges, github/acme/infra
  furrow doctor --fix acme/infra        # and create or fix its webhook
  furrow doctor --trial acme/infra      # and try a scratch pull request

The trial asks you for its comments, unless WRITER_TOKEN holds a writer's token.";

pub const IDENTITY: &str = "Examples:
  furrow identity acme/infra            # its projects' subjects, and commands to paste for each cloud
  furrow identity export public         # for an issuer that is not furrow itself
  furrow identity rotate --after 2h";

pub const COMPLETIONS: &str = "Examples:
  furrow completions bash > ~/.local/share/bash-completion/completions/furrow
  furrow completions fish > ~/.config/fish/completions/furrow.fish";
