{{- with include "hub.shardCA" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hub.name" $ }}-shard-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
data:
  ca.crt: {{ quote . }}
{{- end }}
