projects:
  - name: prod
    dir: prod

  - name: preview
    dir: preview
    ephemeral: true         # an environment for each pull request
    watch: ["app/**"]       # that changes the app
    approve_teardown: auto  # destroyed on close, without asking
