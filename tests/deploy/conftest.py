import pytest

from tests.support.kube import kubernetes


@pytest.fixture(scope="session")
def kube(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kube")) as api:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            api.define("monitoring.coreos.com", kind)
        yield api
