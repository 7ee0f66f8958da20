{{- if and .Values.runs.enabled .Values.runs.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "furrow.runsNamespace" . | quote }}
  labels:
    {{- include "furrow.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
    # Only pods are refused. This tells the maker of a Job too.
    pod-security.kubernetes.io/warn: restricted
{{- end }}
