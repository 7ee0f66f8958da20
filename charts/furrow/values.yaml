image:
  # Required. Build the Dockerfile, and push it to a registry of your own.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, which must be in the runs' namespace too.
  pullSecrets: []

# More than one needs database_url in `config`.
replicas: 1

# Required: the text of furrow.toml, without listen, data_dir and [kubernetes], which the chart adds.
# It goes into a ConfigMap, so write each secret as { env = "NAME" }.
config: ""

# A Secret whose keys become the service's environment variables.
existingSecret: ""

# More files beside furrow.toml, as `repos.yaml: TEXT` or `policies/tags.rego: TEXT`.
files: {}

# For the service's pods, as in a pod's spec. Runs get theirs from runs.podTemplate.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# Without runs.enabled the engines run here too, and need far more.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

podSecurityContext:
  runAsNonRoot: true
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

# Each replica's data_dir. Neither can change after the first install.
persistence:
  size: 20Gi
  # Default: the cluster's default class.
  storageClass: ""

serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  # The container's own port, which some network plugins need in order to match the runs' policy.
  port: 4141
  annotations: {}

ingress:
  enabled: false
  className: ""
  # The host of public_url.
  host: ""
  # The Secret with that host's certificate.
  tlsSecret: ""
  annotations: {}

runs:
  # Each run is a Job. With false, runs are processes in the service's pods, which get an hour to stop.
  enabled: true
  # Default: furrow-runs, for a release named furrow. Keep nothing else in it: furrow's Jobs can mount its Secrets.
  namespace: ""
  # Makes it, under the `restricted` Pod Security Standard. Uninstalling then deletes it, with all that runs there.
  createNamespace: true
  # Default: the service's image.
  image: ""
  # Where runs reach furrow. Default: the Service.
  url: ""
  # How long a pod may take to start.
  startTimeout: 15m
  # Accounts for service_account and apply_service_account to name, as { name: NAME, annotations: {} }.
  serviceAccounts: []
  resources:
    requests:
      cpu: 250m
      memory: 512Mi
      ephemeral-storage: 2Gi
    limits:
      memory: 2Gi
  # A pod's metadata and spec, laid over the chart's. The container named `run` is furrow's.
  podTemplate: {}
  providerCache:
    # A claim in the runs' namespace, for providers. Without one, each pod copies them from furrow.
    # On several nodes it must be ReadWriteMany.
    existingClaim: ""
  networkPolicy:
    # Runs accept no connections, and reach only DNS, furrow and public addresses.
    enabled: true
    # More egress rules, for whatever runs need at a private or link-local address: a forge, a backend, a proxy,
    # or the agent that hands out cloud credentials.
    extraEgress: []
