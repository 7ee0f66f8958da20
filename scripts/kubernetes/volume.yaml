# `local`, because a hostPath volume would ignore a pod's fsGroup.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: volume-NUMBER
spec:
  capacity: { storage: 100Gi }
  accessModes: [ReadWriteOnce, ReadWriteMany]
  local: { path: /var/lib/volumes/NUMBER }
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{ key: kubernetes.io/hostname, operator: Exists }]
