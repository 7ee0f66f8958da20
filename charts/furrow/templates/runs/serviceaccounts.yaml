{{- if .Values.runs.enabled }}
{{- range .Values.runs.serviceAccounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .name }}
  namespace: {{ include "furrow.runsNamespace" $ | quote }}
  labels: {{- include "furrow.labels" $ | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
