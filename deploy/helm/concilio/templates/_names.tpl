{{- define "concilio.name" -}}
{{- $name := ternary .Release.Name (printf "%s-concilio" .Release.Name) (contains "concilio" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "concilio.selector" -}}
app.kubernetes.io/name: concilio
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "concilio.labels" -}}
{{ include "concilio.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The kinds of pod in this mode, as a list for `fromJsonArray`. */}}
{{- define "concilio.roles" -}}
{{- ternary (list "server" "worker") (list "server") (eq .Values.mode "scaled") | toJson -}}
{{- end -}}

{{- define "concilio.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "concilio.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "concilio.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}{{ .repository }}@{{ .digest }}{{- else -}}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{- end -}}
{{- end -}}
{{- end -}}

{{- define "concilio.hosts" -}}
{{- $name := include "concilio.name" . -}}
{{- $service := printf "%s.%s" $name .Release.Namespace -}}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) -}}
{{- if .Values.ingress.enabled -}}{{- $hosts = append $hosts .Values.ingress.host -}}{{- end -}}
{{- concat $hosts .Values.server.allowedHosts | join "," -}}
{{- end -}}
