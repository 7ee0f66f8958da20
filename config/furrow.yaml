# A repository's projects. The file is optional and sits at the repository's root. Without it, every
# root module is a standing, manual project. docs/configuration.md has every key.
projects:
  # Standing: one environment, shared by all pull requests.
  - name: network
    dir: prod/network
    var_files: [prod.tfvars]
    require: [approved, up_to_date]   # adds to the server's
    on_delete: keep                   # deleting the directory keeps the infrastructure

  # Ephemeral: an environment for each pull request that touches it, in workspace pr-<number>.
  - name: preview
    dir: preview
    ephemeral: true
    depends_on: [network]
    watch: ["app/**"]                 # changes here count as well
    approve: auto                     # applied on every push, destroyed on close
    ttl: 3d                           # parked this long after its last apply

  # The http backend has no workspaces, so the pull request's number goes in the address.
  - name: review
    dir: review
    ephemeral: true
    approve_teardown: auto
    backend_config:
      address: https://gitlab.example.com/api/v4/projects/42/terraform/state/review-{pr}

  # Parked: destroyed on purpose. Remove the flag to bring it back.
  - name: load-test
    dir: load-test
    destroy: true
