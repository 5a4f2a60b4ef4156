{{- $history := include "hub.history" . | fromJson -}}
{{- if $history.createsClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $history.claim | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hub.labels" . | nindent 4 }}
  annotations:
    # The history outlasts the release.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $history.persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $history.persistence.size | quote }}
{{- end }}
