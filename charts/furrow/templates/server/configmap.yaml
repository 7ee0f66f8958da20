apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
data: {{- include "furrow.files" . | nindent 2 }}
