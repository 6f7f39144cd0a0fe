{{- $name := include "sweepgrid.name" . }}
{{- $s3 := .Values.store.s3 }}
{{- $otherUser := include "sweepgrid.otherUser" . }}
{{- $hasVolume := include "sweepgrid.hasVolume" . }}
{{- $volumeStore := "/var/lib/sweepgrid/store" }}
{{- $certificate := (.Values.tls).secretName }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sweepgrid.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A new pod stands by before an old one goes, so an image that does not start replaces nothing.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "sweepgrid.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sweepgrid.labels" . | nindent 8 }}
      {{- /* The API server is in no service mesh, and these ports have TLS of their own. */}}
      {{- $ports := list 8377 .Values.fallbackPort | compact | join "," }}
      {{- $mesh := dict "traffic.sidecar.istio.io/excludeInboundPorts" $ports "config.linkerd.io/skip-inbound-ports" $ports }}
      annotations: {{- mergeOverwrite $mesh (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      # The pause container then reaps what ssh leaves behind.
      shareProcessNamespace: true
      securityContext: {{- include "sweepgrid.podSecurity" . | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "sweepgrid.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - {{ print "--store=" ($s3.url | default $volumeStore) | quote }}
            {{- with .Values.store.moveFrom }}
            - {{ print "--move-store-from=" (ternary $volumeStore . (eq . "volume")) | quote }}
            {{- end }}
            {{- range .Values.store.restore }}
            - --restore={{ . }}
            {{- end }}
            {{- range .Values.store.setAside }}
            - --set-aside={{ . }}
            {{- end }}
            - --listen=:8377
            {{- with .Values.fallbackPort }}
            - --listen=:{{ int . }}
            {{- end }}
            - --metrics-listen=:8378
            - --advertise=https://{{ $name }}.{{ .Release.Namespace }}.svc:8377
            {{- if $certificate }}
            - --tls-dir=/etc/sweepgrid/tls
            {{- end }}
            - --helper-image={{ .Values.helperImage | default (include "sweepgrid.image" .) }}
            - --lease={{ .Release.Namespace }}/{{ $name }}
            - --lease-seconds={{ .Values.leaseSeconds }}
            - --replica-ip=$(POD_IP)
            - --log-format={{ .Values.log.format }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.allowLocal }}
            - --allow-local
            {{- end }}
            {{- if .Values.allowAmbientCredentials }}
            - --allow-ambient-credentials
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: RUST_LOG, value: {{ quote .Values.log.filter }}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $s3.secretName }}
          envFrom: [{prefix: SWEEPGRID_STORE_, secretRef: {name: {{ quote . }}}}]
          {{- end }}
          ports:
            - {name: data, containerPort: 8377, protocol: TCP}
            - {name: metrics, containerPort: 8378, protocol: TCP}
            {{- with .Values.fallbackPort }}
            - {name: fallback, containerPort: {{ int . }}, protocol: TCP}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- include "sweepgrid.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $hasVolume }}
            - {name: store, mountPath: /var/lib/sweepgrid}
            {{- end }}
            {{- if $otherUser }}
            - {name: passwd, mountPath: /etc/passwd, subPath: passwd}
            {{- end }}
            {{- if $certificate }}
            - {name: tls, mountPath: /etc/sweepgrid/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $hasVolume }}
        - name: store
          persistentVolumeClaim: {claimName: {{ .Values.store.volume.existingClaim | default $name | quote }}}
        {{- end }}
        {{- if $otherUser }}
        - {name: passwd, configMap: {name: {{ $name }}}}
        {{- end }}
        {{- with $certificate }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
      affinity:
        {{- if and $hasVolume (eq .Values.store.volume.accessMode "ReadWriteOnce") }}
        # On another node, a second pod would wait for the volume for ever, and an upgrade with it.
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "sweepgrid.selector" . | nindent 18 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "sweepgrid.selector" . | nindent 20 }}
        {{- end }}
      {{- include "sweepgrid.scheduling" . | nindent 6 }}
