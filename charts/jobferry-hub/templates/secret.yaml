{{- with .Values.kubeconfig.contents }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "hub.name" $ | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
data:
  kubeconfig: {{ b64enc . | quote }}
{{- end }}
