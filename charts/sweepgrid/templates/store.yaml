{{- $volume := .Values.store.volume }}
{{- $hasVolume := include "sweepgrid.hasVolume" . }}
{{- $from := .Values.store.moveFrom | default "" }}
{{- if and $volume.existingClaim (not $hasVolume) }}
{{- fail "store.s3.url and store.volume.existingClaim name two stores; remove one" }}
{{- end }}
{{- if and .Values.store.s3.secretName (not .Values.store.s3.url) (not (hasPrefix "s3://" $from)) }}
{{- fail "store.s3.secretName has no bucket to go with; set store.s3.url" }}
{{- end }}
{{- if eq $from (.Values.store.s3.url | default "volume") }}
{{- fail "store.moveFrom names the store's present place; give the place that it is to leave" }}
{{- end }}
{{- if and $hasVolume (not $volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "sweepgrid.metadata" . | nindent 2 }}
  annotations: {{- include "sweepgrid.keep" . | nindent 4 }}
spec:
  accessModes: [{{ $volume.accessMode }}]
  {{- with $volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $volume.size }}}
{{- end }}
