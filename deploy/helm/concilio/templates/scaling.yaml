{{- $v := .Values }}
{{- $name := include "concilio.name" . }}
{{- range $role := ternary (list "server" "worker") list (eq $v.mode "scaled") }}
{{- if $v.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "concilio.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ $v.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "concilio.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
{{- with (index $v $role).autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is above its maxReplicas" $role) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "concilio.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-{{ $role }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
    {{- if .queueMetric }}
    - type: External
      external:
        metric: {name: {{ quote .queueMetric }}}
        target: {type: AverageValue, averageValue: {{ quote .queuedPerWorker }}}
    {{- end }}
  # A worker that leaves drops its calls in flight, which are then paid for twice.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
{{- end }}
{{- end }}
