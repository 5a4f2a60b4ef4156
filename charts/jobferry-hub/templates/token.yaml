{{- with $secret := include "hub.tokenSecret" . }}
{{- $name := include "hub.name" $ }}
# The hub fills it. The chart sets no data, so an upgrade keeps what is there. It exists beforehand
# because RBAC cannot limit the right to create to one name.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $secret | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ quote $secret }}]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $secret | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hub.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $secret }}
subjects:
- kind: ServiceAccount
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace | quote }}
{{- end }}
