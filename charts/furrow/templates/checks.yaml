{{- /* Refuses values that the schema cannot judge, and makes no object. */}}

{{- if not .Values.image.repository }}
  {{- fail "set image.repository to where you pushed furrow's image" }}
{{- end }}
{{- if not (trim .Values.config) }}
  {{- fail "set config to the text of your furrow.toml, as with --set-file config=furrow.toml" }}
{{- end }}

{{- $topLevel := regexSplit `(?m)^\s*\[` .Values.config 2 | first }}
{{- range list "listen" "data_dir" }}
  {{- if regexMatch (printf `(?m)^\s*["']?%s["']?\s*=` .) $topLevel }}
    {{- fail (printf "remove %s from config: the chart sets it" .) }}
  {{- end }}
{{- end }}

{{- $hasTable := regexMatch `(?m)^\s*\[\s*kubernetes\s*[\].]` .Values.config }}
{{- if or $hasTable (regexMatch `(?m)^\s*kubernetes\s*[=.]` $topLevel) }}
  {{- fail "remove [kubernetes] from config: the chart writes it from the values under runs" }}
{{- end }}

{{- $hasDatabase := or (regexMatch `(?m)^\s*["']?database_url["']?\s*[=.]` $topLevel)
    (regexMatch `(?m)^\s*\[\s*database_url\s*\]` .Values.config) }}
{{- if and (gt (int .Values.replicas) 1) (not $hasDatabase) }}
  {{- fail "more than one replica needs PostgreSQL: set database_url in config, above its first table" }}
{{- end }}

{{- range list "furrow.toml" "pod.yaml" }}
  {{- if hasKey ($.Values.files | default dict) . }}
    {{- fail (printf "remove %s from files: the chart writes it" .) }}
  {{- end }}
{{- end }}

{{- if and .Values.runs.enabled (eq (include "furrow.runsNamespace" .) .Release.Namespace) }}
  {{- fail "runs.namespace must differ from the release's namespace, or a Job could mount furrow's own Secrets" }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
  {{- fail "set ingress.host to the host of public_url" }}
{{- end }}
