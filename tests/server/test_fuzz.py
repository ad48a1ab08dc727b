"""Schemathesis, on the server's own description of itself."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.serving import serving
from tests.support.workloads import gated, one_step

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]


def test_no_generated_request_causes_a_server_error(tmp_path):
    # Every model is `noop`, and no endpoint is configured, so no request can cause a call.
    with serving("--model", "noop", env={"CONCILIO_MAX_CALLS": "40"}) as server:
        seat = one_step(participants=["a", {"human": True}])
        known = [server.start(ceremony) for ceremony in (gated(), seat, one_step(num_agents=2))]
        for run in known:
            server.settled(run)
        # Most generated ids name no run, and would leave the routes' insides untried.
        (tmp_path / "schemathesis.toml").write_text(
            f"[dictionaries.runs]\nvalues = {json.dumps(known)}\n"
            '[parameters]\n"path.id" = { dictionary = "runs", probability = 0.8 }\n'
        )

        done = subprocess.run(
            [
                Path(sys.executable).with_name("schemathesis"),
                *("run", f"{server.url}/openapi.json", "--checks", ",".join(CHECKS)),
                *("--max-examples", "15", "--seed", "1", "--generation-database", "none"),
                *("--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
        assert "Traceback" not in server.log()
        assert len(server.http.get("/v1/runs").json()["runs"]) > len(known)
