{{- if .Values.runs.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ include "furrow.runsNamespace" . | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  # A run's Secret belongs to its Job, and goes with it.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # To say why a run has not started, or how it ended.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "furrow.name" . }}
  namespace: {{ include "furrow.runsNamespace" . | quote }}
  labels: {{- include "furrow.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "furrow.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "furrow.name" . }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
