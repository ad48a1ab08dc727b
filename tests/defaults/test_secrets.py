"""What must reach no model, no record and no one who has been shut out."""

import json
import subprocess
from base64 import b64encode

import pytest

from concilio.audit.exports import export
from concilio.server.tokens import TokenFile
from concilio.testing import Scripted
from concilio.verify.redaction import redact
from tests.support.command import concilio
from tests.support.serving import client, messages, serving
from tests.support.stub import completion, error, run_on, stub
from tests.support.workloads import gated, one_step

PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEAx4UbaDzY\n-----END RSA PRIVATE KEY-----"
STATE = '{"terraform_version": "1.9", "serial": 3, "lineage": "a", "password": "swordfish"}'


@pytest.mark.parametrize(
    "complaint", ["The vector store is down", "Unsupported parameter: 'store'"]
)
async def test_store_false_is_never_dropped(complaint):
    async with stub(error(400, complaint), completion()) as server:
        record = await run_on(server, "openai:m")

    assert record.status == "failed" and [body["store"] for body in server.bodies] == [False]


async def test_a_field_that_an_error_only_echoes_is_kept():
    echo = error(400, "Bad request: {'loc': ['n'], 'input': {'stream_options': {}}}, unsupported")
    async with stub(echo, completion()) as server:
        await run_on(server, stream=True)

    assert all("stream_options" in body for body in server.bodies)


@pytest.fixture
def read(engine, tmp_path):
    """Writes files, and gives the names of those in `app` that a run takes and skips."""

    async def read(files, repository=True):
        if repository:
            subprocess.run(["git", "init", "-q", tmp_path], check=True)
        for name, text in {"app/main.py": "print(1)", **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        record = await engine.run(one_step(), sources=[tmp_path / "app"], model="noop")
        assert [source.id for source in record.sources] == ["app/main.py"]
        return {file.path.removeprefix("app/"): file.reason for file in record.skipped}

    return read


async def test_naming_an_ignored_folder_overrules_only_the_rule_that_hides_it(read):
    files = {".gitignore": "app/\nlocal.yaml\n", "app/local.yaml": "password: swordfish"}

    assert await read(files) == {"local.yaml": "ignored by git"}


async def test_what_git_excludes_in_any_way_is_skipped(read):
    files = {".git/info/exclude": "notes.txt", "app/notes.txt": "Mine."}

    assert await read(files) == {"notes.txt": "ignored by git"}


async def test_installed_packages_are_skipped_outside_a_repository(read):
    skipped = await read({"app/node_modules/a/index.js": "1"}, repository=False)

    assert skipped == {"node_modules": "installed packages"}


@pytest.mark.parametrize("line", ["build\\", "!", "[", "a/**/["])
async def test_any_line_that_git_accepts_is_accepted(read, line):
    files = {".gitignore": f"{line}\n*.log\n", "app/a.log": "Noise."}

    assert await read(files) == {"a.log": "ignored by git"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("values.yaml", "key: |\n  " + PEM.replace("\n", "\n  ")),
        ("config.py", f"KEY = {PEM!r}"),
        ("fix.patch", "-" + PEM.replace("\n", "\n-")),
        ("keys.py", "".join(f'key += b"{line}\\n"\n' for line in PEM.split("\n"))),
        ("make.sh", "".join(f'echo "{line}" >> k.pem\n' for line in PEM.split("\n"))),
        ("account.b64", b64encode(json.dumps({"k": PEM}).encode()).decode()),
        ("prod.env.bak", "PASSWORD=swordfish"),
        ("secrets.prod.yaml", "password: swordfish"),
        ("prod.env", "PASSWORD=swordfish"),
        ("secrets.yaml", "password: swordfish"),
        ("terraform.tfstate", STATE),
        ("old.json", STATE),
    ],
    ids=lambda value: value[:20],
)
async def test_a_file_with_secrets_is_skipped_and_listed(read, name, text):
    assert list(await read({f"app/{name}": text})) == [name]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("example.env", "PASSWORD="),
        ("README.md", "-----BEGIN PRIVATE KEY-----\n<your key here>\n-----END PRIVATE KEY-----"),
        ("pem.py", 'if text.startswith("-----BEGIN PRIVATE KEY-----"):\n    return "a key"'),
    ],
)
async def test_a_file_that_only_speaks_of_secrets_is_read(engine, tmp_path, name, text):
    (tmp_path / name).write_text(text)

    assert (await engine.run(one_step(), sources=[tmp_path / name], model="noop")).sources


@pytest.mark.parametrize("way", [("--source", "notes=-"), ("--input", "notes=@-")])
def test_a_private_key_on_standard_input_is_refused(way):
    done = concilio("ask", "Why?", "--model", "noop", *way, stdin=f"key: {PEM!r}", status=2)

    assert "holds a private key" in done.stderr


@pytest.mark.parametrize(
    "written",
    [
        "O’Brien Ltd",
        "O&rsquo;Brien\xa0Ltd",
        "**O'Brien** Ltd",
        "[O'Brien](x.html) Ltd",
        "<a href=x>O'Brien</a> Ltd",
        "O\\'Bri\xaden Ltd",
    ],
)
async def test_a_name_is_redacted_in_any_typography_or_markup(engine, written):
    record = await engine.deliberate("Choose.", council=[Scripted(f"Buy from {written} today.")])
    await redact(engine, record.id, ["O'Brien Ltd"], reason="Asked.")

    assert "Bri" not in export(await engine.stored(record.id), "json")


@pytest.fixture
def tokens(home):
    file = TokenFile(home / "tokens.json")
    return file, file.create("ana", ["read", "run", "approve"], [])


def test_revoking_a_token_ends_its_open_stream(sim, tokens):
    sim("--latency-ms", 1000)
    file, token = tokens
    with serving("--model", "vllm:sim", token=token) as server:
        run = server.start(one_step(num_agents=3))
        with server.http.stream("GET", f"/v1/runs/{run}/events") as response:
            heard = messages(response.iter_lines())
            next(heard)
            file.revoke("ana")
            later = [event["type"] for _, event in heard]

    assert "step_ended" not in later and "end" not in later


def test_signing_out_ends_the_session_on_every_replica(place, tokens):
    with serving("--model", "noop", token=tokens[1]) as one, serving() as other:
        one.settled(run := one.start(gated()))
        with client(one.url) as browser:
            browser.post("/login", data={"token": tokens[1]})
            cookie = {"Cookie": "; ".join(map("=".join, browser.cookies.items()))}
            assert other.http.get("/v1/runs", headers=cookie).status_code == 200
            browser.post("/logout")

        approval = other.http.post(f"/v1/runs/{run}/approve", json={"reason": "Ok"}, headers=cookie)

    assert approval.status_code == 401
