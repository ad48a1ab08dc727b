# Everything on one machine. Only the server and Grafana are published, and only on loopback.
name: concilio

x-concilio: &concilio
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 30s
  extra_hosts: ["host.docker.internal:host-gateway"]
  volumes:
    - keys:/data
    - ./ceremonies:/ceremonies:ro
  environment:
    CONCILIO_STORE: postgresql://concilio@postgres:5432/concilio
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    CONCILIO_NATS_URL: nats://nats:4222
    CONCILIO_CEREMONIES: /ceremonies
    CONCILIO_MODEL: ${CONCILIO_MODEL:-noop}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://tempo:4317
    OTEL_EXPORTER_OTLP_PROTOCOL: grpc
    # These are passed on where they are set.
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    ANTHROPIC_API_KEY:
    ANTHROPIC_BASE_URL:
    GEMINI_API_KEY:
    GOOGLE_API_KEY:
    GOOGLE_GEMINI_BASE_URL:
    OPENROUTER_API_KEY:
    OPENROUTER_BASE_URL:
    AZURE_OPENAI_API_KEY:
    AZURE_OPENAI_ENDPOINT:
    AWS_BEARER_TOKEN_BEDROCK:
    AWS_ENDPOINT_URL_BEDROCK_RUNTIME:
    AWS_REGION:
    GOOGLE_VERTEX_BASE_URL:
    VLLM_API_KEY:
    VLLM_BASE_URL:
    OLLAMA_HOST:
  depends_on:
    setup: {condition: service_completed_successfully}
    postgres: {condition: service_healthy}
    nats: {condition: service_healthy}

services:
  # Makes the tokens file, with a token for Prometheus, the first time.
  setup:
    <<: *concilio
    restart: "no"
    depends_on: {}
    entrypoint: [sh, -ec]
    command:
      - |
        mkdir -p /data/scrape
        [ -s /data/scrape/token ] || concilio token create prometheus --right metrics > /data/scrape/token

  server:
    <<: *concilio
    command: [serve, --host, 0.0.0.0, --port, "8484"]
    ports: ["127.0.0.1:8484:8484"]

  worker:
    <<: *concilio
    command: [worker, --host, 0.0.0.0, --port, "8485"]
    scale: 2

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: concilio
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that first sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, concilio]
      interval: 2s
      retries: 30

  nats:
    image: nats:2.11-alpine
    restart: unless-stopped
    command: [nats-server, --jetstream, --store_dir, /data, --http_port, "8222"]
    volumes: ["nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/concilio/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
      # Its own token, and not the signing key beside it.
      - {type: volume, source: keys, target: /scrape, read_only: true, volume: {subpath: scrape}}
    depends_on:
      setup: {condition: service_completed_successfully}

  tempo:
    image: grafana/tempo:2.8.2
    restart: unless-stopped
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set GRAFANA_PASSWORD}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/concilio.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/concilio.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/concilio.yaml:ro
      - ../helm/concilio/files/dashboard.json:/dashboards/concilio.json:ro
      - grafana:/var/lib/grafana

volumes:
  keys:
  postgres:
  nats:
  prometheus:
  tempo:
  grafana:
