{{- range $endpoint := list "webhook" "logs" }}
{{- $service := (index $.Values $endpoint).service }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hub.name" $ }}-{{ $endpoint }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
  annotations: {{- toYaml $service.annotations | nindent 4 }}
spec:
  type: {{ $service.type }}
  selector: {{- include "hub.selector" $ | nindent 4 }}
  ports:
  - name: {{ $endpoint }}
    port: {{ $service.port }}
    targetPort: {{ $endpoint }}
    {{- with $service.nodePort }}
    nodePort: {{ . }}
    {{- end }}
{{- end }}
