"""Each way in, behind one call: start a ceremony by its name, with files as its sources.

Each takes the environment and a folder. What it yields gives the run's id, or raises `Refused`.
"""

import json
import os
import re
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from html import unescape
from itertools import count

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import concilio
from concilio.cluster.triggers import SENDER
from concilio.hosting.admission import run_id
from tests.support.cluster import working
from tests.support.command import COMMAND
from tests.support.nats import nats_server
from tests.support.servers import eventually
from tests.support.serving import serving


class Refused(Exception):
    pass


def _uploads(files):
    return {
        file.stem: {"filename": file.name, "base64": b64encode(file.read_bytes()).decode()}
        for file in files
    }


def _file(env, name):
    return f"{env['CONCILIO_CEREMONIES']}/{name}.yaml"


@contextmanager
def command_line(env, _folder):
    def start(name, files):
        arguments = ["run", _file(env, name), "--json", *(f"--source={file}" for file in files)]
        done = subprocess.run(
            [*COMMAND, *arguments], env=os.environ | env, input="", capture_output=True, text=True
        )
        if done.returncode == 2:
            raise Refused(done.stderr)
        return json.loads(done.stdout)["id"]

    yield start


@contextmanager
def python(env, _folder):
    def start(name, files):
        try:
            return concilio.run(_file(env, name), sources=files, env=env).id
        except concilio.UsageError as error:
            raise Refused(str(error)) from None

    yield start


@contextmanager
def http(env, _folder):
    def start(name, files):
        response = server.http.post("/v1/runs", json={"ceremony": name, "sources": _uploads(files)})
        if response.status_code == 422:
            raise Refused(response.json()["detail"])
        return response.json()["id"]

    with serving(env=env) as server:
        yield start


@contextmanager
def web_form(env, _folder):
    def start(name, files):
        uploads = [("sources", (file.name, file.read_bytes())) for file in files]
        response = server.http.post(f"/new/{name}", files=uploads, headers={"Accept": "text/html"})
        if response.status_code == 422:
            raise Refused(unescape(re.sub("<.*?>", "", response.text)))
        return response.headers["location"].rpartition("/")[2]

    with serving(env=env) as server:
        yield start


@contextmanager
def mcp(env, folder):
    def start(name, files):
        arguments = {"ceremony": name, "files": list(map(str, files))}
        result = portal.call(client.call_tool, "start", arguments)
        if result.is_error:
            raise Refused(result.content[0].text)
        return result.structured_content["id"]

    command, *rest = [*COMMAND, "mcp", "--files", str(folder)]
    server = StdioServerParameters(command=command, args=rest, env=os.environ | env)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield start


@contextmanager
def nats(env, _folder):
    def start(name, files):
        event, dead = str(next(events)), len(bus.messages("CONCILIO_DEAD"))
        trigger = {"event_id": event, "ceremony": name, "sources": _uploads(files)}
        bus.publish("concilio.trigger.test", trigger)
        eventually(lambda: bus.state("CONCILIO_TRIGGERS").messages == 0)
        if letters := bus.messages("CONCILIO_DEAD")[dead:]:
            raise Refused(letters[0].headers["Concilio-Reason"])
        return run_id(SENDER.name, event)

    events = count()
    with nats_server() as bus:
        env = env | {"CONCILIO_NATS_URL": bus.url}
        with serving(env=env), working(env=env) as worker:
            worker.started()
            yield start


DOORS = [command_line, python, http, web_form, mcp, nats]
