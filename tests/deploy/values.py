"""Values for the chart."""

SINGLE = {
    "image": {"repository": "concilio"},
    "signingKey": {"secret": "signing"},
    "tokens": {"secret": "tokens"},
}
SCALED = SINGLE | {
    "mode": "scaled",
    "postgres": {"secret": "postgres"},
    "nats": {"url": "nats://nats:4222"},
    "server": {"replicas": 2},
}


def namespace(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


EVERYTHING = {
    "image": {"digest": "sha256:" + "0" * 64, "pullSecrets": ["registry"]},
    "model": "vllm:gemma",
    "env": {"VLLM_BASE_URL": "http://vllm.models:8000/v1", "CONCILIO_MAX_BODY_BYTES": 20_000_000},
    "envFromSecrets": ["provider-keys"],
    "config": '[endpoints.vllm]\nconcurrency = 64\n# {{ .Release.Name }} "stays" text\n',
    "ceremonies": {"configMap": "ours"},
    "server": {"trustedProxies": ["10.0.0.0/8"]},
    "ingress": {"enabled": True, "className": "edge", "host": "c.example.com", "tlsSecret": "tls"},
    "networkPolicy": {
        "clients": [namespace("ingress")],
        "scrapers": [namespace("monitoring")],
        "egress": [{"to": [namespace("models")], "ports": [{"port": 8000}]}],
    },
    "otlp": {
        "endpoint": "https://collector:4317",
        "tls": {"secret": "otlp", "mutual": True},
        "captureText": True,
    },
    "monitoring": {
        "labels": {"release": "prometheus"},
        "serviceMonitor": {"enabled": True, "tokenSecret": "scrape"},
        "alerts": {"enabled": True},
        "dashboard": {"enabled": True},
    },
    "serviceAccount": {"annotations": {"example.com/identity": "concilio"}},
    "podLabels": {"team": "platform"},
    "nodeSelector": {"pool": "general"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
}
AUTOSCALED = {
    "server": {"autoscaling": {"enabled": True}},
    "worker": {"autoscaling": {"enabled": True, "queueMetric": "concilio_runs_queued"}},
    "postgres": {"caSecret": "postgres-ca"},
    "nats": {"credentialsSecret": "nats", "tls": {"secret": "nats-tls", "mutual": True}},
}


def merged(first, *others):
    for other in others:
        first = first | {
            key: merged(first.get(key, {}), value) if isinstance(value, dict) else value
            for key, value in other.items()
        }
    return first
