import subprocess
import sys
from pathlib import Path

from tests.support.servers import ROOT, program


def test_the_plain_wheel_runs_a_ceremony_outside_the_checkout(tmp_path, sim):
    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    sim("--tokens", 20)
    uv, concilio = program("uv", Path(sys.executable).parent), tmp_path / "env/bin/concilio"
    run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(uv, "venv", "--python", sys.executable, "env")
    [wheel] = tmp_path.glob("*.whl")
    run(uv, "pip", "install", "--python", "env", "--constraint", ROOT / "constraints.txt", wheel)

    assert "completed" in run(concilio, "run", "vendor-choice", "--example", "--model", "vllm:sim")
    assert "</html>" in run(concilio, "export", "last", "--format", "html")
    assert "intact" in run(concilio, "verify", "last")
    assert "`local` extra" in run(concilio, "ask", "Why?", "--model", "local:a/b", status=2)
    assert "`server` extra" in run(concilio, "serve", status=2)
