{{- /* Every replica is behind it, since a standby passes connections on to the leader. */ -}}
apiVersion: v1
kind: Service
metadata: {{- include "sweepgrid.metadata" . | nindent 2 }}
spec:
  selector: {{- include "sweepgrid.selector" . | nindent 4 }}
  ports:
    - {name: data, port: 8377, targetPort: 8377, protocol: TCP, appProtocol: tcp}
    - {name: metrics, port: 8378, targetPort: metrics, protocol: TCP, appProtocol: http}
    {{- with .Values.fallbackPort }}
    - {name: fallback, port: {{ int . }}, targetPort: fallback, protocol: TCP, appProtocol: tcp}
    {{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "sweepgrid.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "sweepgrid.selector" . | nindent 6 }}
  endpoints:
    # A metric's namespace is that of its Sweep or pool, and Prometheus would put the operator's in its place.
    - {port: metrics, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}, honorLabels: true}
{{- end }}
