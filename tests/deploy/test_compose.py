"""The image and the Compose file, as far as they can be tried with no container engine."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from concilio.providers.table import PROVIDERS
from tests.support.cluster import working
from tests.support.nats import nats_server
from tests.support.postgres import PASSWORD, postgres_server
from tests.support.servers import ROOT, free_port, program
from tests.support.serving import client, serving
from tests.support.workloads import one_step

FOLDER = ROOT / "deploy" / "compose"
SERVICES = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]
IMAGE_VARIABLES = dict(
    re.findall(r"(CONCILIO_\w+)=(\S+)", (ROOT / "deploy/Dockerfile").read_text())
)


def test_every_mounted_file_exists_and_ports_are_published_on_loopback_only():
    for service in SERVICES.values():
        mounts = [mount for mount in service["volumes"] if str(mount).startswith(".")]
        assert all((FOLDER / mount.partition(":")[0]).exists() for mount in mounts)
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_a_providers_key_is_never_passed_on_without_its_address():
    keys = {name for p in PROVIDERS.values() for name in p.key_variables}

    assert {*keys, *(p.url_variable for p in PROVIDERS.values())} <= set(
        SERVICES["worker"]["environment"]
    )


def test_prometheus_accepts_its_settings_and_scrapes_the_ports_that_are_served():
    settings = FOLDER / "prometheus.yaml"
    subprocess.run([program("promtool"), "check", "config", "--syntax-only", settings], check=True)

    jobs = yaml.safe_load(settings.read_text())["scrape_configs"]
    scraped = {found["names"][0]: found["port"] for job in jobs for found in job["dns_sd_configs"]}
    assert scraped == {role: int(SERVICES[role]["command"][-1]) for role in ("server", "worker")}


def test_the_services_commands_and_variables_run_a_ceremony(tmp_path):
    (tmp_path / "battery.yaml").write_text(yaml.safe_dump(one_step()))
    with ExitStack() as stack:
        postgres, bus = stack.enter_context(postgres_server()), stack.enter_context(nats_server())
        postgres.empty_database()

        def here(text):
            for there, local in {
                "/data": tmp_path / "data",
                "/ceremonies": tmp_path,
                "postgres:5432": f"127.0.0.1:{postgres.port}",
                "nats:4222": f"127.0.0.1:{bus.port}",
                "tempo:4317": f"127.0.0.1:{free_port()}",
                "0.0.0.0": "127.0.0.1",
                "8484": 0,
                "8485": free_port(),
            }.items():
                if there in text:
                    return text.replace(there, str(local))
            return re.sub(r"\$\{\w+:-(.*)\}", r"\1", re.sub(r"\$\{POSTGRES_.*", PASSWORD, text))

        variables = IMAGE_VARIABLES | SERVICES["server"]["environment"]
        env = {name: here(value) for name, value in variables.items() if value}
        shell = env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": tmp_path}
        setup = [*SERVICES["setup"]["entrypoint"], *map(here, SERVICES["setup"]["command"])]
        for _ in range(2):
            subprocess.run(setup, env=shell, check=True)
        make = ["concilio", "token", "create", "me", "--right", "read", "--right", "run"]
        token = subprocess.check_output(make, env=shell, text=True).strip()
        serve, work = (list(map(here, SERVICES[role]["command"])) for role in ("server", "worker"))
        assert (serve[0], work[0]) == ("serve", "worker")
        stack.enter_context(working(*work[1:], env=env))
        server = stack.enter_context(serving(*serve[1:], env=env, token=token))

        assert server.settled(server.start("battery"))["status"] == "completed"
        with client(server.url, (tmp_path / "data/scrape/token").read_text().strip()) as scraper:
            assert scraper.get("/metrics").status_code == 200
