apiVersion: v1
kind: Service
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "furrow.serverSelector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
