"""A real Kubernetes API server on loopback, with no nodes, and Helm pointed at it alone."""

import json
import os
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import trustme

from tests.support.servers import ROOT, eventually, free_port, program

CHART = ROOT / "deploy" / "helm" / "concilio"


def helm(folder, *arguments, values=None, kubeconfig=os.devnull, status=0):
    """It sees none of the user's settings, and no cluster but that of `kubeconfig`."""
    given = [] if values is None else ["--values", "-"]
    done = subprocess.run(
        [program("helm"), *map(str, arguments), *given],
        input=json.dumps(values),
        capture_output=True,
        text=True,
        env={"HOME": str(folder), "KUBECONFIG": str(kubeconfig)},
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@dataclass(frozen=True)
class Kubernetes:
    folder: Path
    http: httpx2.Client

    def helm(self, *arguments, **how):
        return helm(self.folder, *arguments, kubeconfig=self.folder / "kubeconfig", **how)

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def create(self, path, body):
        response = self.http.post(path, json=body)
        assert response.status_code == 201, response.text
        return response.json()

    def namespace(self):
        """A new one, which admits only pods that meet the `restricted` standard."""
        name = f"test-{secrets.token_hex(3)}"
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        self.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        return name

    def define(self, group, kind):
        """A custom kind that takes any fields."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        self.create(path, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
        eventually(lambda: self.http.get(f"/apis/{group}/v1/{plural}").is_success)


@contextmanager
def kubernetes(folder):
    etcd, apiserver = program("etcd"), program("kube-apiserver")
    authority, token, port = trustme.CA(), secrets.token_hex(16), free_port()
    leaf = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    leaf.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    leaf.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    url, clients, peers = (
        f"{scheme}://127.0.0.1:{number}"
        for scheme, number in [("https", port), ("http", free_port()), ("http", free_port())]
    )
    cluster = {"server": url, "certificate-authority": str(folder / "ca.pem")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").touch(0o600)
    (folder / "kubeconfig").write_text(json.dumps(config))
    options = {
        etcd: {
            "data-dir": "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        },
        apiserver: {
            "etcd-servers": clients,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "tls-cert-file": "cert.pem",
            "tls-private-key-file": "key.pem",
            "token-auth-file": "tokens.csv",
            "anonymous-auth": "false",
            "service-account-issuer": url,
            "service-account-key-file": "key.pem",
            "service-account-signing-key-file": "key.pem",
            "service-cluster-ip-range": "10.96.0.0/24",
        },
    }
    with ExitStack() as stack:
        log, processes = stack.enter_context((folder / "log").open("wb")), []
        for command, flags in options.items():
            arguments = [f"--{name}={value}" for name, value in flags.items()]
            process = subprocess.Popen([command, *arguments], cwd=folder, stderr=log, env={})
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=folder / "ca.pem"),
            timeout=60,
            trust_env=False,
        )
        stack.enter_context(http)

        def ready():
            assert all(p.poll() is None for p in processes), (folder / "log").read_text()[-3000:]
            with suppress(httpx2.TransportError):
                return http.get("/readyz").is_success

        eventually(ready, 180)
        yield Kubernetes(folder, http)
