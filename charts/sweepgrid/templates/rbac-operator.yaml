{{- $name := include "sweepgrid.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sweepgrid.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- /* A Role in each listed namespace, or one ClusterRole. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "sweepgrid.labels" $ | nindent 4 }}
rules:
  # The patches are of finalizers and annotations.
  - {apiGroups: [sweepgrid.dev], resources: [sweeps, backendpools], verbs: [get, list, watch, patch]}
  - {apiGroups: [sweepgrid.dev], resources: [shards], verbs: [list, watch, create, delete]}
  - {apiGroups: [sweepgrid.dev], resources: [workers], verbs: [get, list, watch, create, patch, delete]}
  - apiGroups: [sweepgrid.dev]
    resources: [sweeps/status, backendpools/status, shards/status, workers/status]
    verbs: [patch]
  # Its uid tells a namespace from an earlier one of the same name. In a Role, this covers only the Role's own namespace.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  # A pool's Secret is held by a finalizer, and each Job has one with its token.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, patch, create, deletecollection]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # For kubernetes pools. Only an event says why a Job has no pod.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, deletecollection]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "sweepgrid.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-lease
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "sweepgrid.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  # The uid of the operator's own namespace tells this cluster from the one that a backup is from.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-lease
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "sweepgrid.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-lease}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
