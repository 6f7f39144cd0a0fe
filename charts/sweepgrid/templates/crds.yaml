{{- /* Helm never upgrades a chart's crds/ folder, so the CRDs are rendered as templates from definitions/, which
`sweepgrid crds` generates. The repository's crds/ folder holds symbolic links to those files. The real files must stay
in the chart, because Flux drops symbolic links when it fetches a Git repository. */}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- $labels := include "sweepgrid.labels" $ | fromYaml }}
{{- $metadata := dict "labels" $labels "annotations" (include "sweepgrid.keep" $ | fromYaml) }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
