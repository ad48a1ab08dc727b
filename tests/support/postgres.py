"""A real Postgres on loopback, which asks for a password."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg

from tests.support.servers import eventually, free_port, program

PASSWORD = "open@sesame/100%"


class PostgresServer:
    def __init__(self, folder, settings):
        self.port, self.folder, self.process = free_port(), folder, None
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
        } | settings
        self._as = []
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            # Postgres refuses root. Popen's own `user` forks, which gRPC in this process breaks.
            nobody = pwd.getpwnam("nobody")
            ids = [f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]
            self._as = [program("setpriv"), *ids]
            shutil.chown(folder, "nobody")
        options = ["--auth=scram-sha-256", "--username=concilio", "--no-sync", "--encoding=UTF8"]
        subprocess.run(
            [
                *self._as,
                tool("initdb"),
                *options,
                f"--pwfile={folder / 'password'}",
                folder / "data",
            ],
            check=True,
            stdout=subprocess.DEVNULL,
            env={"LC_ALL": "C.UTF-8"},
            cwd=folder,
        )

    def url(self, database, password=PASSWORD):
        return f"postgresql://concilio:{quote(password, '')}@127.0.0.1:{self.port}/{database}"

    def empty_database(self, name="concilio"):
        """Its address. Emptying is far quicker than making another, so names are reused."""
        if not query(self.url("postgres"), f"SELECT 1 FROM pg_database WHERE datname = '{name}'"):
            query(self.url("postgres"), f"CREATE DATABASE {name}")
        query(self.url(name), "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self.url(name)

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self._as, tool("postgres"), "-D", self.folder / "data", *settings],
                stderr=log,
                cwd=self.folder,
            )
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return query(self.url("postgres"), "SELECT 1")
        except psycopg.OperationalError:
            return False

    def stop(self):
        """With no checkpoint, as in a crash: it starts again from its log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


def tool(name):
    return program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


def query(url, statement):
    with psycopg.connect(url.partition("?")[0], autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def postgres_server(**settings):
    """Tests need not wait for the disk: no machine loses power under them."""
    with tempfile.TemporaryDirectory(prefix="concilio-postgres-") as folder:
        server = PostgresServer(Path(folder), {"fsync": "off"} | settings)
        server.start()
        try:
            yield server
        finally:
            server.stop()
