{{/* Short enough for the suffixes that a StatefulSet adds to its labels. */}}
{{- define "furrow.name" -}}
{{- ternary .Release.Name (print .Release.Name "-furrow") (contains "furrow" .Release.Name)
    | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "furrow.runsNamespace" -}}
{{- .Values.runs.namespace | default (print (include "furrow.name" .) "-runs") -}}
{{- end }}

{{- define "furrow.image" -}}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion -}}
{{- end }}

{{- define "furrow.serviceUrl" -}}
http://{{ include "furrow.name" . }}.{{ .Release.Namespace }}.svc
{{- if ne (int .Values.service.port) 80 }}:{{ .Values.service.port }}{{ end -}}
{{- end }}

{{- define "furrow.labels" -}}
app.kubernetes.io/name: furrow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Runs carry the same name, so the component tells them apart. */}}
{{- define "furrow.serverSelector" -}}
app.kubernetes.io/name: furrow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end }}
