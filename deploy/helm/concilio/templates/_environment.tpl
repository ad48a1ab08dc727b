{{/*
Each file that a pod takes from a Secret: the variable that names it, the Secret and its key.
They are mounted as one volume, under their variables' names, and follow the Secret as it changes.
*/}}
{{- define "concilio.files" -}}
{{- $v := .Values -}}
CONCILIO_SIGNING_KEY: {{ list $v.signingKey.secret $v.signingKey.key | toJson }}
{{- if eq .role "server" }}
CONCILIO_TOKENS: {{ list $v.tokens.secret $v.tokens.key | toJson }}
{{- end }}
{{- with $v.postgres.caSecret }}
PGSSLROOTCERT: [{{ quote . }}, ca.crt]
{{- end }}
{{- with $v.nats.credentialsSecret }}
CONCILIO_NATS_CREDENTIALS: [{{ quote . }}, user.creds]
{{- end }}
{{- with $v.nats.tls.secret }}
CONCILIO_NATS_CA: [{{ quote . }}, ca.crt]
{{- if $v.nats.tls.mutual }}
CONCILIO_NATS_CERT: [{{ quote . }}, tls.crt]
CONCILIO_NATS_KEY: [{{ quote . }}, tls.key]
{{- end }}
{{- end }}
{{- with $v.otlp.tls.secret }}
OTEL_EXPORTER_OTLP_CERTIFICATE: [{{ quote . }}, ca.crt]
{{- if $v.otlp.tls.mutual }}
OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: [{{ quote . }}, tls.crt]
OTEL_EXPORTER_OTLP_CLIENT_KEY: [{{ quote . }}, tls.key]
{{- end }}
{{- end }}
{{- end -}}

{{- define "concilio.ceremonies" -}}
{{- if .Values.ceremonies.files -}}{{ include "concilio.name" . }}-ceremonies{{- else -}}{{ .Values.ceremonies.configMap }}{{- end -}}
{{- end -}}

{{/* The variables with plain values, as a map. */}}
{{- define "concilio.variables" -}}
{{- $v := .Values -}}
CONCILIO_CONFIG: /etc/concilio/config/concilio.toml
{{- range $variable, $_ := include "concilio.files" . | fromYaml }}
{{ $variable }}: /etc/concilio/secrets/{{ $variable }}
{{- end }}
{{- if include "concilio.ceremonies" . }}
CONCILIO_CEREMONIES: /etc/concilio/ceremonies
{{- end }}
{{- with $v.model }}
CONCILIO_MODEL: {{ quote . }}
{{- end }}
{{- if eq $v.mode "single" }}
CONCILIO_STORE: /data/runs.db
{{- else }}
CONCILIO_NATS_REPLICAS: {{ quote $v.nats.streamReplicas }}
{{- end }}
{{- with $v.nats.url }}
CONCILIO_NATS_URL: {{ quote . }}
{{- end }}
{{- if eq .role "server" }}
CONCILIO_ALLOWED_HOSTS: {{ include "concilio.hosts" . | quote }}
{{- with $v.server.trustedProxies }}
CONCILIO_TRUSTED_PROXIES: {{ join "," . | quote }}
{{- end }}
{{- else }}
CONCILIO_WORKER_RUNS: {{ quote $v.worker.runs }}
{{- end }}
{{- with $v.otlp.endpoint }}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote . }}
OTEL_EXPORTER_OTLP_PROTOCOL: {{ quote $v.otlp.protocol }}
OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: {{ quote $v.otlp.captureText }}
{{- end }}
{{- end -}}

{{/* Those that `env` may replace. */}}
{{- define "concilio.defaults" -}}
HOME: /tmp
{{- if .Values.postgres.caSecret }}
{{- /* By default libpq goes on in the clear with a server that offers no TLS. */}}
PGSSLMODE: verify-full
{{- end }}
{{- if .Values.otlp.endpoint }}
OTEL_RESOURCE_ATTRIBUTES: service.instance.id=$(POD_NAME),k8s.pod.name=$(POD_NAME),k8s.namespace.name={{ .Release.Namespace }}
{{- end }}
{{- end -}}

{{- define "concilio.environment" -}}
{{- $v := .Values -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
{{- with $v.postgres.secret }}
- name: CONCILIO_STORE
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $v.postgres.key }}}}
{{- end }}
{{- with $v.nats.urlSecret }}
- name: CONCILIO_NATS_URL
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
{{- end }}
{{- $decided := include "concilio.variables" . | fromYaml }}
{{- range $name, $_ := $v.env }}
{{- if or (hasKey $decided $name) (eq $name "POD_NAME") }}
{{- fail (printf "env.%s is set by the chart, from its other values" $name) }}
{{- end }}
{{- end }}
{{- range $name, $value := mergeOverwrite (include "concilio.defaults" . | fromYaml) $decided $v.env }}
- name: {{ $name }}
  {{- /* As JSON, a large number is written out and does not become 1e+06. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end -}}
