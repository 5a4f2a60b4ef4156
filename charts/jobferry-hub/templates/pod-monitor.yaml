{{- $monitor := dig "podMonitor" dict .Values.metrics -}}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hub.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "hub.labels" . | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  # The example alerts and the dashboard expect the job jobferry-hub.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "hub.selector" . | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
    {{- with $monitor.interval }}
    interval: {{ quote . }}
    {{- end }}
{{- end }}
