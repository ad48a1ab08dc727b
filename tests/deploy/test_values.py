"""What the chart renders, and what its schema refuses."""

import pytest
import yaml

from concilio import __version__
from tests.deploy.values import AUTOSCALED, EVERYTHING, SCALED, SINGLE, merged
from tests.support.kube import CHART, helm
from tests.support.servers import ROOT

FULL = merged(SCALED, EVERYTHING, AUTOSCALED)


def rendered(folder, values):
    objects = yaml.safe_load_all(helm(folder, "template", "concilio", CHART, values=values).stdout)
    return {(o["kind"], o["metadata"]["name"]): o for o in objects if o}


@pytest.mark.parametrize(
    ("values", "change", "place"),
    [
        (SINGLE, {"signingKey": {"secret": ""}}, "/signingKey/secret"),
        (SINGLE, {"tokens": {"secret": ""}}, "/tokens/secret"),
        (SINGLE, {"image": {"tag": "latest"}}, "/image/tag"),
        (SINGLE, {"server": {"replica": 1}}, "'replica' not allowed"),
        (SINGLE, {"server": {"replicas": 2}}, "/server/replicas"),
        (SINGLE, {"server": {"autoscaling": {"enabled": True}}}, "/server/autoscaling/enabled"),
        (SINGLE, {"nats": {"url": "nats://nats"}}, "/nats/url"),
        (SINGLE, {"postgres": {"secret": "postgres"}}, "/postgres/secret"),
        (SINGLE, {"userId": 0}, "/userId"),
        (SINGLE, {"env": {"OPENAI_API_KEY": "sk-1"}}, "OPENAI_API_KEY"),
        (SINGLE, {"env": {"CONCILIO_STORE": "/tmp/runs.db"}}, "CONCILIO_STORE"),
        (SINGLE, {"env": {"HTTPS_PROXY": "http://ana:sesame@proxy"}}, "/env/HTTPS_PROXY"),
        (SCALED, {"postgres": {"secret": ""}}, "/postgres/secret"),
        (SCALED, {"nats": {"url": ""}}, "/nats/url"),
        (SCALED, {"nats": {"url": "nats://ana:sesame@nats"}}, "/nats/url"),
        (SCALED, {"nats": {"urlSecret": "nats"}}, "/nats/url"),
        (SCALED, {"nats": {"tls": {"mutual": True}}}, "/nats/tls/secret"),
        (SCALED, {"disruptionBudget": {"maxUnavailable": 0}}, "/disruptionBudget/maxUnavailable"),
        (FULL, {"ingress": {"tlsSecret": ""}}, "/ingress/tlsSecret"),
        (FULL, {"server": {"trustedProxies": []}}, "/server/trustedProxies"),
        (FULL, {"networkPolicy": {"clients": []}}, "/networkPolicy/clients"),
        (FULL, {"networkPolicy": {"scrapers": []}}, "/networkPolicy/scrapers"),
        (FULL, {"monitoring": {"serviceMonitor": {"tokenSecret": ""}}}, "/tokenSecret"),
        (FULL, {"otlp": {"endpoint": "http://collector:4317"}}, "/otlp/endpoint"),
        (FULL, {"ceremonies": {"files": {"a.yaml": "steps: []"}}}, "/ceremonies/configMap"),
        (FULL, {"worker": {"autoscaling": {"minReplicas": 30}}}, "minReplicas is above"),
    ],
)
def test_an_unsafe_combination_is_refused_and_named(tmp_path, values, change, place):
    done = helm(tmp_path, "template", "concilio", CHART, values=merged(values, change), status=1)

    assert place in done.stderr


def variables(objects, role):
    [container] = objects["Deployment", f"concilio-{role}"]["spec"]["template"]["spec"][
        "containers"
    ]
    return {variable["name"]: variable.get("value") for variable in container["env"]}


@pytest.mark.parametrize(
    "name", ["CONCILIO_MODEL", "CONCILIO_ALLOWED_HOSTS", "CONCILIO_WORKER_RUNS", "POD_NAME"]
)
def test_env_cannot_silently_replace_what_another_value_sets(tmp_path, name):
    values = merged(FULL, {"env": {name: "1"}})

    done = helm(tmp_path, "template", "concilio", CHART, values=values, status=1)

    assert f"env.{name}" in done.stderr


def test_an_authority_for_postgres_rules_out_a_connection_in_the_clear(tmp_path):
    objects, laxer = rendered(tmp_path, FULL), merged(FULL, {"env": {"PGSSLMODE": "verify-ca"}})

    assert {variables(objects, role)["PGSSLMODE"] for role in ("server", "worker")} == {
        "verify-full"
    }
    assert variables(rendered(tmp_path, laxer), "worker")["PGSSLMODE"] == "verify-ca"


def test_the_chart_passes_lint_and_has_the_version_of_the_package(tmp_path):
    helm(tmp_path, "lint", "--strict", CHART, values=FULL)

    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_files_and_texts_pass_through_unchanged_and_no_secret_is_made(tmp_path):
    objects = rendered(tmp_path, FULL)

    assert "Secret" not in {kind for kind, _ in objects}
    assert objects["ConfigMap", "concilio-config"]["data"] == {"concilio.toml": FULL["config"]}
    dashboard = objects["ConfigMap", "concilio-dashboard"]["data"]["concilio.json"]
    assert dashboard == (CHART / "files/dashboard.json").read_text()
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert objects["PrometheusRule", "concilio"]["spec"] == alerts


def test_every_selector_finds_the_pods_of_its_own_role_only(tmp_path):
    objects = rendered(tmp_path, FULL)
    pods = {
        role: objects["Deployment", f"concilio-{role}"]["spec"]["template"]["metadata"]["labels"]
        for role in ("server", "worker")
    }

    selecting = [
        (name, selector)
        for (_, name), item in objects.items()
        if (selector := (spec := item.get("spec", {})).get("selector") or spec.get("podSelector"))
    ]

    assert len(selecting) == 10
    for name, selector in selecting:
        wanted = selector.get("matchLabels", selector).items()
        found = [role for role, labels in pods.items() if wanted <= labels.items()]
        assert found == ["worker" if name.endswith("worker") else "server"]


def test_by_default_nobody_may_connect_to_a_worker(tmp_path):
    policy = rendered(tmp_path, SCALED)["NetworkPolicy", "concilio-worker"]["spec"]

    assert policy["policyTypes"] == ["Ingress"]
    assert "ingress" not in policy


def test_the_values_on_the_operations_page_are_accepted(tmp_path):
    page = (ROOT / "docs/operations.md").read_text()
    [example] = [block.partition("```")[0] for block in page.split("```yaml\n")[1:]]

    assert ("Deployment", "concilio-worker") in rendered(tmp_path, yaml.safe_load(example))
