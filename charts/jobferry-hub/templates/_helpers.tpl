{{/* Helm keeps a release's name within 53 characters, which leaves room for a suffix. */}}
{{- define "hub.name" -}}
{{ .Release.Name | replace "." "-" }}
{{- end }}

{{- define "hub.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hub.labels" -}}
{{ include "hub.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "hub.image" -}}
{{- $repository := required "set image.repository to where you pushed the result of `make image`" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "hub.kubeconfigSecret" -}}
{{- if eq (empty .Values.kubeconfig.contents) (empty .Values.kubeconfig.existingSecret) -}}
{{- fail "give either --set-file kubeconfig.contents=FILE, with the file that `kubectl kcp workload init` wrote, or kubeconfig.existingSecret" -}}
{{- end -}}
{{ .Values.kubeconfig.existingSecret | default (include "hub.name" .) }}
{{- end }}

{{/*
`helm upgrade --reuse-values` leaves out the defaults of values that the earlier chart lacked, so
the next four repeat them.
*/}}

{{/* Empty if the hub does not renew its token. */}}
{{- define "hub.tokenSecret" -}}
{{- if dig "renewToken" true .Values.kubeconfig -}}
{{ include "hub.name" . }}-token
{{- end -}}
{{- end }}

{{- define "hub.shardURLs" -}}
{{ dig "urls" list (.Values.shards | default dict) | toJson }}
{{- end }}

{{- define "hub.shardCA" -}}
{{- $ca := dig "ca" "" (.Values.shards | default dict) -}}
{{- if contains "PRIVATE KEY" $ca -}}
{{- fail "shards.ca holds a private key: give only the authority's certificate" -}}
{{- end -}}
{{- if and $ca (not (contains "BEGIN CERTIFICATE" $ca)) -}}
{{- fail "shards.ca holds no certificate: give a PEM file with --set-file shards.ca=FILE" -}}
{{- end -}}
{{ $ca }}
{{- end }}

{{/* The values under history, as JSON, with where it is kept: off, postgres, claim or pod. */}}
{{- define "hub.history" -}}
{{- $defaults := dict "enabled" true "retention" "90d" "maxSize" "4Gi" "persistence" (dict "size" "5Gi") "postgres" (dict "key" "url") -}}
{{- $history := mergeOverwrite $defaults (deepCopy (.Values.history | default dict)) -}}
{{- $hasClaim := or $history.persistence.enabled $history.persistence.existingClaim -}}
{{- if and $hasClaim $history.postgres.existingSecret -}}
{{- fail "the history is kept in one place: set either history.persistence or history.postgres" -}}
{{- end -}}
{{- $place := "pod" -}}
{{- if not (dig "enabled" true (.Values.history | default dict)) -}}
{{- $place = "off" -}}
{{- else if $history.postgres.existingSecret -}}
{{- $place = "postgres" -}}
{{- else if $hasClaim -}}
{{- $place = "claim" -}}
{{- end -}}
{{- if and (eq $place "claim") (gt (int .Values.replicas) 1) -}}
{{- fail "a volume serves one replica: for several, set history.postgres in place of history.persistence" -}}
{{- end -}}
{{- $claim := $history.persistence.existingClaim | default (printf "%s-history" (include "hub.name" .)) -}}
{{- $createsClaim := and (eq $place "claim") (not $history.persistence.existingClaim) -}}
{{ merge (dict "place" $place "claim" $claim "createsClaim" $createsClaim) $history | toJson }}
{{- end }}

{{- define "hub.webhookURL" -}}
{{ .Values.webhook.url | default (printf "https://%s-webhook.%s.svc:%d" (include "hub.name" .) .Release.Namespace (int .Values.webhook.service.port)) }}
{{- end }}

{{- define "hub.logsURL" -}}
{{ required "set logs.url to the https://HOST:PORT at which users and clusters will reach the hub's logs Service" .Values.logs.url }}
{{- end }}
