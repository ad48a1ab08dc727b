"""The chart against a real API server. No kubelet runs, so `pod` does what one would."""

import base64
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import pytest
import yaml

from concilio.stores.signing import KeyFile
from tests.deploy.values import AUTOSCALED, EVERYTHING, SCALED, SINGLE, merged
from tests.support.command import concilio
from tests.support.kube import CHART
from tests.support.nats import nats_server
from tests.support.postgres import postgres_server
from tests.support.servers import eventually, free_port
from tests.support.serving import client
from tests.support.workloads import one_step
from tests.telemetry.collector import Certificates, receiving


def templates(kube, namespace):
    found = kube.get(f"/apis/apps/v1/namespaces/{namespace}/deployments")["items"]
    return {d["metadata"]["name"].rpartition("-")[2]: d["spec"]["template"] for d in found}


def admit(kube, namespace, spec):
    pod = {"metadata": {"generateName": "pod-"}, "spec": spec}
    return kube.http.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=pod)


@pytest.mark.parametrize(
    ("plain", "full", "roles"),
    [
        (SINGLE, merged(SINGLE, EVERYTHING), {"server"}),
        (SCALED, merged(SCALED, EVERYTHING, AUTOSCALED), {"server", "worker"}),
    ],
    ids=["single", "scaled"],
)
def test_it_installs_upgrades_and_rolls_back_and_its_pods_are_restricted(kube, plain, full, roles):
    namespace = kube.namespace()
    release = ["concilio", "--namespace", namespace]

    for command, values in [("install", plain), ("upgrade", full)]:
        done = kube.helm(command, *release, CHART, values=values)

        assert "warning" not in done.stderr.lower()
        pods = templates(kube, namespace)
        assert set(pods) == roles
        for template in pods.values():
            response = admit(kube, namespace, template["spec"])
            assert response.status_code == 201, response.text

    spec = pods["server"]["spec"]
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    spec["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    assert "violates PodSecurity" in admit(kube, namespace, spec).text

    kube.helm("rollback", *release)
    kube.helm("uninstall", *release)
    assert templates(kube, namespace) == {}
    claims = kube.get(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims")["items"]
    assert [claim["metadata"].get("deletionTimestamp") for claim in claims] == (
        [None] if plain is SINGLE else []
    )


@contextmanager
def pod(kube, namespace, spec, root):
    """Runs the container's command with its variables alone, and its volumes under `root`."""
    [container], base = spec["containers"], f"/api/v1/namespaces/{namespace}"

    def secret(name):
        return {
            k: base64.b64decode(v) for k, v in kube.get(f"{base}/secrets/{name}")["data"].items()
        }

    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    for mount in container["volumeMounts"]:
        volume, files = volumes[mount["name"]], {}
        if "configMap" in volume:
            data = kube.get(f"{base}/configmaps/{volume['configMap']['name']}")["data"]
            files = {name: text.encode() for name, text in data.items()}
        for source in volume.get("projected", {}).get("sources", []):
            held = secret(source["secret"]["name"])
            files |= {item["path"]: held[item["key"]] for item in source["secret"]["items"]}
        (folder := root / mount["mountPath"].lstrip("/")).mkdir(parents=True)
        for name, data in files.items():
            (folder / name).write_bytes(data)
    env = {"PATH": str(Path(sys.executable).parent)}
    for source in container.get("envFrom", []):
        env |= {name: data.decode() for name, data in secret(source["secretRef"]["name"]).items()}
    for variable in container["env"]:
        value = variable.get("value", root.name).replace("$(POD_NAME)", root.name)
        if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
            value = secret(reference["name"])[reference["key"]].decode()
        env[variable["name"]] = f"{root}{value}" if value.startswith("/") else value

    def files_outside_writable_volumes():
        writable = [m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")]
        inside = (f"/{path.relative_to(root)}" for path in root.rglob("*"))
        return {path for path in inside if not path.startswith(tuple(writable))}

    before = files_outside_writable_volumes()
    url = f"http://127.0.0.1:{container['ports'][0]['containerPort']}"
    with subprocess.Popen(container["command"] + container["args"], env=env, cwd=root) as process:

        def probes_pass():
            assert process.poll() is None
            probes = [container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
            with suppress(httpx2.TransportError), client(url) as http:
                return all(http.get(probe["httpGet"]["path"]).is_success for probe in probes)

        try:
            eventually(probes_pass)
            yield url
            process.terminate()
            assert process.wait(spec["terminationGracePeriodSeconds"]) == 0
        finally:
            process.kill()
    assert files_outside_writable_volumes() == before


@pytest.mark.parametrize("mode", ["single", "scaled"])
def test_the_rendered_command_and_environment_run_a_ceremony(kube, sim, tmp_path, mode):
    namespace, model = kube.namespace(), sim("--key", "provider-key", "--tokens", 20)

    def make_secret(name, data):
        body = {"metadata": {"name": name}, "stringData": data}
        kube.create(f"/api/v1/namespaces/{namespace}/secrets", body)

    signer, tokens = KeyFile(tmp_path / "signing-key.pem"), tmp_path / "tokens.json"
    rights = ["--right", "read", "--right", "run"]
    token = concilio("token", "create", "ana", *rights, "--file", tokens).stdout.strip()
    make_secret("signing", {"signing-key.pem": (tmp_path / "signing-key.pem").read_text()})
    make_secret("tokens", {"tokens.json": tokens.read_text()})
    make_secret("keys", {"VLLM_API_KEY": "provider-key"})
    values = {
        "listenHost": "127.0.0.1",
        "server": {"port": free_port()},
        "worker": {"port": free_port()},
        "model": "vllm:sim",
        "env": {"VLLM_BASE_URL": model.env["VLLM_BASE_URL"], "CONCILIO_MAX_BODY_BYTES": 20_000_000},
        "envFromSecrets": ["keys"],
        "config": "[endpoints.vllm]\nconcurrency = 1\n",
        "ceremonies": {"files": {"battery.yaml": yaml.safe_dump(one_step(num_agents=3))}},
    }
    with ExitStack() as stack:
        certificates = Certificates(tmp_path)
        collector = stack.enter_context(receiving(certificates))
        names = ("ca.crt", "tls.crt", "tls.key")
        ours = dict(zip(names, map(Path, certificates.env.values()), strict=True))
        make_secret("tls", {name: path.read_text() for name, path in ours.items()})
        mutual = {"secret": "tls", "mutual": True}
        values["otlp"] = {"endpoint": collector.env["OTEL_EXPORTER_OTLP_ENDPOINT"], "tls": mutual}
        if mode == "scaled":
            ca, own = ours["ca.crt"], tmp_path / "nats.pem"
            certificates.server.private_key_and_cert_chain_pem.write_to_path(own)
            tls = f'tls {{ ca_file: "{ca}", cert_file: "{own}", key_file: "{own}", verify: true }}'
            bus = stack.enter_context(nats_server(f"{tls}\nauthorization {{ token: sesame }}"))
            make_secret("nats", {"url": f"tls://sesame@127.0.0.1:{bus.port}"})
            make_secret(
                "postgres", {"url": stack.enter_context(postgres_server()).empty_database()}
            )
            values["nats"] = {"url": "", "urlSecret": "nats", "tls": mutual}
        values = merged(SCALED if mode == "scaled" else SINGLE, values)
        kube.helm("install", "concilio", CHART, "--namespace", namespace, values=values)
        urls = {
            role: stack.enter_context(pod(kube, namespace, template["spec"], tmp_path / role))
            for role, template in templates(kube, namespace).items()
        }
        http = stack.enter_context(client(urls["server"], token))
        http.headers["Host"] = f"concilio.{namespace}.svc"

        run = http.post("/v1/runs", json={"ceremony": "battery"}).raise_for_status().json()["id"]

        eventually(lambda: http.get(f"/v1/runs/{run}").json()["status"] == "completed")
        export = tmp_path / "run.json"
        export.write_bytes(http.get(f"/v1/runs/{run}/export?format=json").content)
        concilio("verify", export, "--trust", signer.public_key)
        assert model.stats()["peak_in_flight"] == 1
        driver = urls.get("worker", urls["server"])
        assert 'outcome="completed"} 1.0' in http.get(f"{driver}/metrics").text
        [root] = eventually(lambda: collector.named("run_ceremony"))
        assert (root.trace, root.resource["k8s.namespace.name"]) == (run, namespace)
        assert collector.clients == {"concilio"}
