apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "furrow.serverSelector" . | nindent 6 }}
