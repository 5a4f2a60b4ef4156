{{- $tokenSecret := include "hub.tokenSecret" . -}}
{{- $shardCA := include "hub.shardCA" . -}}
{{- $history := include "hub.history" . | fromJson -}}
{{- $usesSQLite := has $history.place (list "claim" "pod") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hub.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hub.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if eq $history.place "claim" }}
  # One node can mount the volume, so the old pod goes first. The type Recreate could not replace the default in an upgrade.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "hub.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "hub.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Restarts the hub when its kubeconfig changes.
        workload.kcp.io/kubeconfig-hash: {{ .Values.kubeconfig.contents | sha256sum | quote }}
        {{- with $shardCA }}
        workload.kcp.io/shard-ca-hash: {{ sha256sum . | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- if $tokenSecret }}
      serviceAccountName: {{ include "hub.name" . | quote }}
      automountServiceAccountToken: true
      {{- else }}
      # Named, because an upgrade that only drops the field leaves the earlier account in its alias.
      serviceAccountName: default
      automountServiceAccountToken: false
      {{- end }}
      enableServiceLinks: false
      {{- $ownsVolume := ternary (dict "fsGroup" 65532) dict (eq $history.place "claim") }}
      securityContext: {{- merge (deepCopy .Values.podSecurityContext) $ownsVolume | toYaml | nindent 8 }}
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
        {{- with $tokenSecret }}
        - --token-secret={{ $.Release.Namespace }}/{{ . }}
        {{- end }}
        {{- range include "hub.shardURLs" . | fromJsonArray }}
        - {{ printf "--shard-url=%s" . | quote }}
        {{- end }}
        {{- if $shardCA }}
        - --shard-ca-file=/shards/ca.crt
        {{- end }}
        - --webhook-bind-address=:{{ .Values.webhook.containerPort }}
        - {{ printf "--webhook-url=%s" (include "hub.webhookURL" .) | quote }}
        - --logs-bind-address=:{{ .Values.logs.containerPort }}
        - {{ printf "--logs-url=%s" (include "hub.logsURL" .) | quote }}
        - --metrics-bind-address=:{{ .Values.metrics.containerPort }}
        - --health-probe-bind-address=:{{ .Values.health.containerPort }}
        {{- if $usesSQLite }}
        - --history-url=sqlite:/history/history.db
        {{- else if eq $history.place "off" }}
        - --history-url=off
        {{- end }}
        {{- if eq $history.place "pod" }}
        - --history-is-temporary
        {{- end }}
        - --history-retention={{ $history.retention }}
        - --history-max-size={{ $history.maxSize }}
        {{- $keepLogs := dig "keepLogs" nil (.Values.history | default dict) }}
        {{- if and (kindIs "bool" $keepLogs) (ne $history.place "off") }}
        - --keep-logs={{ $keepLogs }}
        {{- end }}
        - --log-format={{ .Values.logFormat }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- $env := .Values.extraEnv | default list }}
        {{- if eq $history.place "postgres" }}
        {{- $secret := dict "secretKeyRef" (dict "name" $history.postgres.existingSecret "key" $history.postgres.key) }}
        {{- $env = append $env (dict "name" "JOBFERRY_HISTORY_URL" "valueFrom" $secret) }}
        {{- end }}
        env: {{- toYaml $env | nindent 10 }}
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
        {{- if $shardCA }}
        - name: shard-ca
          mountPath: /shards
          readOnly: true
        {{- end }}
        {{- if $usesSQLite }}
        - name: history
          mountPath: /history
        {{- end }}
      volumes:
      - name: kubeconfig
        secret:
          secretName: {{ include "hub.kubeconfigSecret" . | quote }}
      {{- if $shardCA }}
      - name: shard-ca
        configMap:
          name: {{ include "hub.name" . }}-shard-ca
      {{- end }}
      {{- if eq $history.place "claim" }}
      - name: history
        persistentVolumeClaim:
          claimName: {{ $history.claim | quote }}
      {{- else if $usesSQLite }}
      # It has no sizeLimit, past which the kubelet would evict the hub. The hub bounds the file itself.
      - name: history
        emptyDir: {}
      {{- end }}
