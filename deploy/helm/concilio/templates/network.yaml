{{- $v := .Values }}
{{- $name := include "concilio.name" . }}
{{- range $role := include "concilio.roles" . | fromJsonArray }}
{{- $server := eq $role "server" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}{{ ternary "" "-worker" $server }}
  labels:
    {{- include "concilio.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  {{- if not $server }}
  # Only so that Prometheus finds each worker.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "concilio.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
  ports:
    - {name: http, port: {{ ternary $v.service.port $v.worker.port $server }}, targetPort: http}
{{- if $v.networkPolicy.enabled }}
{{- $peers := $v.networkPolicy.scrapers }}
{{- if $server }}
{{- $peers = concat (list (dict "podSelector" dict)) $v.networkPolicy.clients $peers }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "concilio.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "concilio.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  policyTypes: [Ingress{{ if $v.networkPolicy.egress }}, Egress{{ end }}]
  {{- /* A rule with no peers would let everyone in, and no rule lets nobody in. */}}
  {{- with $peers }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http, protocol: TCP}]
  {{- end }}
  {{- with $v.networkPolicy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
{{- with $v.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "concilio.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - hosts: [{{ quote .host }}]
      secretName: {{ quote .tlsSecret }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $name }}, port: {name: http}}
{{- end }}
{{- end }}
