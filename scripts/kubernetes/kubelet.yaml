apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/flex
clusterDomain: cluster.local
clusterDNS: [10.200.0.1]
resolvConf: ""
maxPods: 200
kubeAPIQPS: 500
kubeAPIBurst: 1000
eventRecordQPS: 500
eventBurst: 1000

# For the API server, which alone is meant to call: pods cannot reach this address.
address: 127.0.0.1
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }

# The host's cgroups and kernel settings are out of reach.
featureGates: { KubeletInUserNamespace: true }
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false

# The images cannot be pulled again, and a full host is no reason to evict.
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: "0%" }
