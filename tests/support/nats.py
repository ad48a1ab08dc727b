"""A real NATS server with JetStream on loopback, and a client's view of its streams."""

import asyncio
import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import nats

from tests.support.servers import eventually, free_port, program


class NatsServer:
    def __init__(self, folder, config):
        self.port, self.folder, self.process = free_port(), folder, None
        self.url = f"nats://127.0.0.1:{self.port}"
        (folder / "nats.conf").write_text(f"listen: 127.0.0.1:{self.port}\n{config}")

    def start(self, jetstream=True):
        log = self.folder / "log"
        log.write_text("")
        options = ["--jetstream", "--store_dir", self.folder / "data"] if jetstream else []
        self.process = subprocess.Popen(
            [program("nats-server"), "--config", self.folder / "nats.conf", "--log", log, *options]
        )
        eventually(lambda: "Server is ready" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.kill()
        self.process.wait()

    def forget(self):
        """While it is stopped: lose every stream, as a server with no volume does."""
        shutil.rmtree(self.folder / "data")

    def ask(self, work):
        """What `work` makes of a JetStream client."""

        async def asking():
            async with await nats.connect(self.url, allow_reconnect=False) as client:
                return await work(client.jetstream())

        return asyncio.run(asking())

    def publish(self, subject, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.ask(lambda jetstream: jetstream.publish(subject, data, headers=headers))

    def state(self, stream):
        return self.ask(lambda jetstream: jetstream.stream_info(stream)).state

    def messages(self, stream):
        """All that a stream holds, if none has been taken out of it."""

        async def read(jetstream):
            last = (await jetstream.stream_info(stream)).state.last_seq
            return [await jetstream.get_msg(stream, number) for number in range(1, last + 1)]

        return self.ask(read)

    def events(self, run=None):
        """Each published event's kind and body."""
        found = [
            (message.subject.removeprefix("concilio."), json.loads(message.data))
            for message in self.messages("CONCILIO_EVENTS")
        ]
        return [(kind, body) for kind, body in found if run in (None, body["run_id"])]


@contextmanager
def nats_server(config="", jetstream=True):
    with tempfile.TemporaryDirectory(prefix="concilio-nats-") as folder:
        server = NatsServer(Path(folder), config)
        server.start(jetstream)
        try:
            yield server
        finally:
            server.stop()
