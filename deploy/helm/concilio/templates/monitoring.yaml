{{- $v := .Values.monitoring }}
{{- $name := include "concilio.name" . }}
{{- $labels := include "concilio.labels" . | fromYaml }}
{{- if $v.serviceMonitor.enabled }}
{{- range $role := include "concilio.roles" . | fromJsonArray }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{ merge dict $labels $v.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "concilio.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $v.serviceMonitor.interval }}
      {{- if eq $role "server" }}
      authorization:
        credentials: {name: {{ quote $v.serviceMonitor.tokenSecret }}, key: token}
      {{- end }}
{{- end }}
{{- end }}
{{- if $v.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ merge dict $labels $v.labels | toJson }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $v.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{ merge dict $labels $v.dashboard.labels | toJson }}
data:
  concilio.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
