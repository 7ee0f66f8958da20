{{- define "furrow.serverFile" -}}
listen = "0.0.0.0:4141"
data_dir = "/var/lib/furrow/data"
{{ .Values.config | trim }}
{{- with .Values.runs }}
{{- if .enabled }}

[kubernetes]
namespace = {{ include "furrow.runsNamespace" $ | quote }}
image = {{ .image | default (include "furrow.image" $) | quote }}
url = {{ .url | default (include "furrow.serviceUrl" $) | quote }}
pod_template = "pod.yaml"
{{- with .startTimeout }}
start_timeout = {{ quote . }}
{{- end }}
{{- end }}
{{- end }}
{{ end }}

{{/* Helm's merge replaces lists, so the containers, volumes and mounts are joined here. */}}
{{- define "furrow.podTemplate" -}}
{{- $runs := .Values.runs }}
{{- $template := deepCopy ($runs.podTemplate | default dict) }}
{{- $spec := dict "enableServiceLinks" false }}
{{- range .Values.image.pullSecrets }}
  {{- $_ := set $spec "imagePullSecrets" (append ($spec.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}
{{- $spec = mergeOverwrite $spec ($template.spec | default dict) }}

{{- $run := dict "name" "run" "imagePullPolicy" .Values.image.pullPolicy }}
{{- $_ := set $run "resources" (deepCopy ($runs.resources | default dict)) }}
{{- $others := list }}
{{- range $spec.containers }}
  {{- if eq (.name | default "") "run" }}
    {{- $run = mergeOverwrite $run . }}
  {{- else }}
    {{- $others = append $others . }}
  {{- end }}
{{- end }}

{{- with $runs.providerCache.existingClaim }}
  {{- $volume := dict "name" "provider-cache" "persistentVolumeClaim" (dict "claimName" .) }}
  {{- $mount := dict "name" "provider-cache" "mountPath" "/var/lib/furrow/data/providers" }}
  {{- $_ := set $spec "volumes" (append ($spec.volumes | default list) $volume) }}
  {{- $_ := set $run "volumeMounts" (append ($run.volumeMounts | default list) $mount) }}
{{- end }}

{{- $_ := set $spec "containers" (prepend $others $run) }}
{{- set $template "spec" $spec | toYaml }}
{{ end }}

{{/* The ConfigMap's key for a path, since a key cannot hold a slash. */}}
{{- define "furrow.fileKey" -}}
{{- replace "/" ".." . -}}
{{- end }}

{{/* All of /etc/furrow, as the ConfigMap's data. */}}
{{- define "furrow.files" -}}
{{- $files := dict "furrow.toml" (include "furrow.serverFile" .) }}
{{- if .Values.runs.enabled }}
  {{- $_ := set $files "pod.yaml" (include "furrow.podTemplate" .) }}
{{- end }}
{{- range $path, $text := .Values.files }}
  {{- $_ := set $files (include "furrow.fileKey" $path) $text }}
{{- end }}
{{- toYaml $files }}
{{- end }}
