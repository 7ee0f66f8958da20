# yaml-language-server: $schema=./furrow.schema.json
#
# A repository's projects. The file is optional and sits at the repository's root. Without it or an
# atlantis.yaml, every root module is a standing, manual project. docs/projects.md has every key, and
# `furrow validate` checks the file.

policies: [policy]                    # Conftest policies, for every project
automerge: true                       # merge once a comment has applied every standing project

projects:
  # Standing: one environment, shared by all pull requests.
  - name: network
    dir: prod/network
    var_files: [prod.tfvars]
    require: [approved, up_to_date]   # in addition to the server's `require`
    appliers: [acme/platform]         # only this team applies it
    on_delete: keep                   # deleting the directory keeps the infrastructure
    steps:                            # the server needs allow_steps, or this project is not applied
      before_plan: tflint
      after_plan: infracost breakdown --path "$SHOWFILE"

  # Ephemeral: an environment for each pull request that touches it, in workspace pr-<number>.
  - name: preview
    dir: preview
    ephemeral: true
    inputs:
      vpc_id: network.vpc_id          # a variable from another project's output
    watch: ["app/**"]                 # changes to these files also trigger a plan
    approve: auto                     # applied on every push, destroyed on close
    label: preview                    # but only once a writer adds this label, or comments `furrow up`
    wait_for: [ci/image]              # and once this check has passed on the head
    ttl: 3d                           # parked (destroyed) this long after its last apply

  # The http backend has no workspaces, so the pull request's number goes in the address.
  - name: review
    dir: review
    ephemeral: true
    depends_on: [network]
    approve_teardown: auto
    backend_config:
      address: https://gitlab.example.com/api/v4/projects/42/terraform/state/review-{pr}

  # A pattern: a project for each var file of each root that matches. docs/layouts.md has more.
  - dir: "accounts/*"
    for_each: "envs/{each}.tfvars"
    name: "{basename}-{each}"
    var_files: "envs/{each}.tfvars"
    backend_config: { key: "{dir}/{each}.tfstate" }
    vars: { stage: "{each}" }
    env: { AWS_REGION: eu-west-1 }

  # Parked: destroyed on purpose. Remove the flag to bring it back.
  - name: load-test
    dir: load-test
    destroy: true
