apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hub.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hub.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "hub.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "hub.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Restarts the hub when its kubeconfig changes.
        workload.kcp.io/kubeconfig-hash: {{ .Values.kubeconfig.contents | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # The hub talks only to kcp.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "hub.selector" . | nindent 12 }}
      containers:
      - name: hub
        image: {{ include "hub.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: [/hub]
        args:
        - --kubeconfig=/kcp/kubeconfig
        - --webhook-bind-address=:{{ .Values.webhook.containerPort }}
        - {{ printf "--webhook-url=%s" (include "hub.webhookURL" .) | quote }}
        - --logs-bind-address=:{{ .Values.logs.containerPort }}
        - {{ printf "--logs-url=%s" (include "hub.logsURL" .) | quote }}
        - --metrics-bind-address=:{{ .Values.metrics.containerPort }}
        - --health-probe-bind-address=:{{ .Values.health.containerPort }}
        - --log-format={{ .Values.logFormat }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env: {{- toYaml .Values.extraEnv | nindent 10 }}
        ports:
        {{- range list "webhook" "logs" "metrics" "health" }}
        - name: {{ . }}
          containerPort: {{ (index $.Values .).containerPort }}
        {{- end }}
        # The hub answers once kcp serves its CRDs, which it waits two minutes for.
        startupProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 90
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext: {{- toYaml .Values.securityContext | nindent 10 }}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: kubeconfig
          mountPath: /kcp
          readOnly: true
      volumes:
      - name: kubeconfig
        secret:
          secretName: {{ include "hub.kubeconfigSecret" . | quote }}
