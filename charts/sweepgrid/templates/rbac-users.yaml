{{- $name := include "sweepgrid.name" . }}
{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "sweepgrid.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [sweepgrid.dev], resources: [sweeps, backendpools, shards, workers], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "sweepgrid.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Never a status, which says where other users' commands connect.
  - apiGroups: [sweepgrid.dev]
    resources: [sweeps, backendpools]
    verbs: [create, update, patch, delete, deletecollection]
  - {apiGroups: [sweepgrid.dev], resources: [workers], verbs: [delete]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-proxy
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "sweepgrid.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["https:{{ $name }}:8377", "https:{{ $name }}:fallback"]
    verbs: [get, create]
{{- with .Values.rbac.proxySubjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-proxy
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "sweepgrid.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-proxy}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
