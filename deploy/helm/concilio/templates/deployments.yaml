{{- $v := .Values }}
{{- $name := include "concilio.name" . }}
{{- $single := eq $v.mode "single" }}
{{- range $role := include "concilio.roles" . | fromJsonArray }}
{{- $own := index $v $role }}
{{- $pod := dict "role" $role "Values" $v "Release" $.Release }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels:
    {{- include "concilio.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  strategy:
    {{- if $single }}
    # Two pods must never have the SQLite file open from different nodes.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  selector:
    matchLabels:
      {{- include "concilio.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/component" $role) (include "concilio.labels" $ | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (sha256sum $v.config)) $v.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "concilio.serviceAccount" $ }}
      automountServiceAccountToken: false
      # Kubernetes would turn each Service's name into variables that start with CONCILIO_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- with $v.userId }}
        runAsUser: {{ int64 . }}
        runAsGroup: {{ int64 . }}
        fsGroup: {{ int64 . }}
        fsGroupChangePolicy: OnRootMismatch
        {{- end }}
      {{- with $v.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ $role }}
          image: {{ include "concilio.image" $ | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          command: [concilio]
          args: {{ list (ternary "serve" "worker" (eq $role "server")) "--host" $v.listenHost "--port" (toString $own.port) | toJson }}
          env:
            {{- include "concilio.environment" $pod | nindent 12 }}
          {{- with $v.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: {{ $own.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # It asks nothing of Postgres or NATS: a restart would not bring them back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if and (eq $role "server") (not $single) }}
          # Requests keep coming for a moment after a pod is told to end.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          {{- end }}
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/concilio/config, readOnly: true}
            - {name: secrets, mountPath: /etc/concilio/secrets, readOnly: true}
            {{- if include "concilio.ceremonies" $ }}
            - {name: ceremonies, mountPath: /etc/concilio/ceremonies, readOnly: true}
            {{- end }}
            {{- if $single }}
            - {name: data, mountPath: /data}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        - name: config
          configMap: {name: {{ $name }}-config}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $variable, $from := include "concilio.files" $pod | fromYaml }}
              - secret:
                  name: {{ first $from | quote }}
                  items: [{key: {{ last $from | quote }}, path: {{ $variable }}}]
              {{- end }}
        {{- with include "concilio.ceremonies" $ }}
        - name: ceremonies
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- if $single }}
        - name: data
          persistentVolumeClaim: {claimName: {{ $v.persistence.existingClaim | default $name | quote }}}
        {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "concilio.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $role }}
        {{- end }}
      {{- range $key, $value := pick $v "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
