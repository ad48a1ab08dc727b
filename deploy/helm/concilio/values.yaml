# The chart holds no secret: every `secret` below is the name of a Secret that you make.
# values.schema.json refuses unknown keys and unsafe combinations.

# single: one pod that drives its own runs, on SQLite.
# scaled: servers and workers, on a Postgres and a NATS of yours.
mode: single

image:
  repository: ""    # Required. Build deploy/Dockerfile and push it to your registry.
  tag: ""           # By default the chart's appVersion. `latest` is refused.
  digest: ""        # sha256:..., which wins over the tag.
  pullPolicy: IfNotPresent
  pullSecrets: []

signingKey:         # Required. One Ed25519 key in PEM, with which every pod seals runs.
  secret: ""
  key: signing-key.pem
tokens:             # Required. The file that `concilio token create --file` writes.
  secret: ""
  key: tokens.json

model: ""           # CONCILIO_MODEL, such as vllm:gemma.
env: {}             # Other variables, such as VLLM_BASE_URL or CONCILIO_MAX_QUEUED.
envFromSecrets: []  # Secrets whose keys become variables, such as OPENAI_API_KEY.
config: ""          # The text of concilio.toml: endpoints, prices and executors.

ceremonies:         # One of these two. A change needs no restart.
  configMap: ""     # A ConfigMap of yours, with one key for each file.
  files: {}         # File names and their text, of which the chart makes one.

persistence:        # The SQLite file, in single mode. Uninstalling keeps the claim.
  size: 10Gi
  storageClass: ""  # It must give a block device: SQLite's locks are unsafe on a network folder.
  existingClaim: ""

postgres:           # In scaled mode.
  secret: ""        # Holds postgresql://USER:PASSWORD@HOST/DATABASE?sslmode=verify-full
  key: url
  caSecret: ""      # Holds ca.crt, for a private authority. sslmode then defaults to verify-full.

nats:               # Required in scaled mode. In single mode it is refused.
  url: ""           # With no login in it. Commas go between servers.
  urlSecret: ""     # In place of `url`, for an address with a login: its key `url`.
  credentialsSecret: ""   # Its key `user.creds`: a .creds file or an NKey seed.
  tls:
    secret: ""      # Holds ca.crt, and for mutual TLS also tls.crt and tls.key.
    mutual: false
  streamReplicas: 1 # 3 on a NATS cluster. It applies when the streams are first made.

server:
  replicas: 1       # Above 1 only in scaled mode.
  port: 8484
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling: {enabled: false, minReplicas: 2, maxReplicas: 6, cpuPercent: 70}
  allowedHosts: []    # Beyond the Service's names and the Ingress's host.
  trustedProxies: []  # Addresses or networks whose X-Forwarded-Proto is believed.

worker:             # In scaled mode.
  replicas: 2
  port: 8485
  runs: 50          # At once, on each worker.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 20
    cpuPercent: 70
    # Workers mostly wait for models, so CPU says little. With an adapter that offers
    # max(concilio_runs_queued) as an external metric, name it here.
    queueMetric: ""
    queuedPerWorker: 10

listenHost: 0.0.0.0 # "::" on an IPv6 cluster.

service:
  port: 80

ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  tlsSecret: ""         # Required, unless TLS ends before the Ingress:
  tlsEndsBefore: false

networkPolicy:
  enabled: true
  clients: []       # Peers that may reach the servers, beside the pods of this namespace.
  scrapers: []      # Peers that may reach the metrics of servers and workers.
  egress: []        # Rules for Postgres, NATS, the models and the collector. With none, all is open.

disruptionBudget:   # In scaled mode. For a single pod it could only block a node's drain.
  enabled: true
  maxUnavailable: 1

otlp:
  endpoint: ""
  protocol: grpc
  tls:
    secret: ""      # Holds ca.crt, and for mutual TLS also tls.crt and tls.key.
    mutual: false
  captureText: false    # Prompts and replies go to the collector. It needs https.

monitoring:
  labels: {}        # Those by which your Prometheus finds ServiceMonitors and rules.
  serviceMonitor:
    enabled: false
    interval: 30s
    tokenSecret: "" # Its key `token` holds one with the right `metrics`.
  alerts:
    enabled: false
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

serviceAccount:
  create: true      # It has no role, and its token is not mounted.
  name: ""
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
userId: 10001       # null leaves it to the platform, as OpenShift needs.
