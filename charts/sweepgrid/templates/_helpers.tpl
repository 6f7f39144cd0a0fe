{{- define "sweepgrid.name" -}}
{{- ternary .Release.Name (print "sweepgrid-" .Release.Name) (hasPrefix "sweepgrid" .Release.Name) | replace "." "-" -}}
{{- end }}

{{- define "sweepgrid.selector" -}}
app.kubernetes.io/name: sweepgrid
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sweepgrid.labels" -}}
{{ include "sweepgrid.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Of an object in the release's namespace that has the release's name. */}}
{{- define "sweepgrid.metadata" -}}
name: {{ include "sweepgrid.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "sweepgrid.labels" . | nindent 2 }}
{{- end }}

{{/* Annotations that keep an object when the release goes, under Helm, Flux and Argo CD. */}}
{{- define "sweepgrid.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end }}

{{- define "sweepgrid.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* The image knows only its own user, and ssh refuses to run for one that has no entry. */}}
{{- define "sweepgrid.otherUser" -}}
{{- with .Values.runAsUser }}{{ if ne (int .) 65532 }}{{ int . }}{{ end }}{{ end -}}
{{- end }}

{{/* "true" if the operator has a volume: as its store, or to move the store from. */}}
{{- define "sweepgrid.hasVolume" -}}
{{- if or (not .Values.store.s3.url) (eq (.Values.store.moveFrom | default "") "volume") }}true{{ end -}}
{{- end }}

{{/* OpenShift admits only users from each namespace's own range, so the default user is left out there. */}}
{{- define "sweepgrid.podSecurity" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
fsGroupChangePolicy: OnRootMismatch
{{- if or (include "sweepgrid.otherUser" .) (not (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
{{- with .Values.runAsUser }}
runAsUser: {{ int . }}
runAsGroup: {{ int . }}
fsGroup: {{ int . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "sweepgrid.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "sweepgrid.scheduling" -}}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
