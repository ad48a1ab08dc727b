"""Reading metrics: straight from an exposition, or through a real Prometheus on loopback."""

import json
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.error import URLError
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import ROOT, eventually, free_port, program

FILES = ROOT / "deploy" / "helm" / "concilio" / "files"


def totals(metrics, name, *labels):
    """The sum of a metric's samples by these labels, without the zeros."""
    sums = Counter()
    for family in text_string_to_metric_families(metrics.exposition().decode()):
        for sample in family.samples:
            if sample.name == f"concilio_{name}" and sample.value:
                sums[" ".join(sample.labels[label] for label in labels)] += sample.value
    return dict(sums)


@dataclass(frozen=True)
class Prometheus:
    url: str

    def api(self, path, **parameters):
        with urlopen(f"{self.url}/api/v1/{path}?{urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def query(self, expression):
        found = self.api("query", query=expression)["result"]
        return {" ".join(each["metric"].values()): float(each["value"][1]) for each in found}

    def scrape(self):
        """Wait for a scrape that began after this call."""
        now = self.query("vector(time())")[""]
        eventually(lambda: self.query(f"timestamp(up) > {now} and up == 1"))


@contextmanager
def prometheus(folder, target):
    job = {"job_name": "concilio", "static_configs": [{"targets": [urlsplit(target).netloc]}]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(FILES / "alerts.yaml")],
        "scrape_configs": [job],
    }
    (file := folder / "prometheus.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={file}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address={address}",
        "--log.level=error",
    ]
    server = Prometheus(f"http://{address}")

    def has_scraped():
        try:
            return server.query("up == 1")
        except URLError:
            return False

    with subprocess.Popen(command) as process:
        try:
            eventually(has_scraped)
            yield server
        finally:
            process.kill()
