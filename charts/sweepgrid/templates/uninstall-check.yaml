{{- /* Stops an uninstall that would leave VMs or jobs running. Helm prints what the pod has found. */ -}}
{{- $name := include "sweepgrid.name" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | trunc 47 | trimSuffix "-" }}-uninstall-check
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "sweepgrid.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # It has none of the operator's labels, by which the Service would lead to it.
      labels: {sidecar.istio.io/inject: "false"}
      annotations: {linkerd.io/inject: disabled}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext: {{- include "sweepgrid.podSecurity" . | nindent 8 }}
      containers:
        - name: check
          image: {{ include "sweepgrid.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - check-uninstall
            # Helm has marked the release as uninstalling by now, and upgrades no such release.
            - --rollback=helm rollback {{ .Release.Name }} {{ .Release.Revision }} --namespace {{ .Release.Namespace }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- include "sweepgrid.containerSecurity" . | nindent 12 }}
      {{- include "sweepgrid.scheduling" . | nindent 6 }}
