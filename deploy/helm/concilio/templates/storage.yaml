{{- $name := include "concilio.name" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-config
  labels: {{- include "concilio.labels" . | nindent 4 }}
data:
  concilio.toml: {{ toJson .Values.config }}
{{- with .Values.ceremonies.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "concilio.ceremonies" $ }}
  labels: {{- include "concilio.labels" $ | nindent 4 }}
data: {{ toJson . }}
{{- end }}
{{- if and (eq .Values.mode "single") (not .Values.persistence.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "concilio.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ .Values.persistence.size }}}
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
