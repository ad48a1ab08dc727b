"""The server as a process: the checks before it starts, its socket and its signals."""

import asyncio
import gc
import logging
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING

import uvicorn

from concilio.api.engine import Engine
from concilio.errors import UsageError, needs_extra
from concilio.hosting.admission import Admission
from concilio.hosting.dispatch import InProcess
from concilio.hosting.following import Feeds
from concilio.hosting.policy import Policy
from concilio.server.address import Address
from concilio.server.app import build
from concilio.server.callers import Callers
from concilio.server.priority import RequestsFirst, background
from concilio.server.site import Site
from concilio.server.tokens import TokenFile
from concilio.settings import Settings
from concilio.telemetry import logs
from concilio.telemetry.metrics import Metrics
from concilio.text.strings import count

if TYPE_CHECKING:
    from concilio.cluster.dispatch import OverNats

log = logging.getLogger("concilio.server")
SWEEP_EVERY = 10.0
"""Seconds between scans of a shared store for runs whose process has died."""
GRACE = 5
"""Seconds that requests in flight get to finish after a signal."""


def serve(settings: Settings) -> None:
    """Run the server until SIGINT or SIGTERM."""
    # Collect garbage rarely: with 500 runs in memory, a full collection takes most of a second.
    gc.set_threshold(5000, 5, 200)
    with asyncio.Runner(loop_factory=RequestsFirst) as runner:
        runner.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    environment, metrics = settings.environment, Metrics()
    address, policy = Address.load(environment), Policy.load(environment)
    tokens = TokenFile(settings.tokens)
    _check_exposure(address, tokens, settings)
    logs.configure(environment, settings.keys)
    async with Engine(env=environment, watchers=[metrics]) as engine:
        dispatcher = _dispatcher(engine, policy)
        admission = Admission(engine, dispatcher, policy)
        await admission.check()
        for entry in admission.registry.entries():
            metrics.reserve(entry.ceremony)
        site = Site(engine, admission, address, Callers(tokens, engine), Feeds(engine), metrics)
        server = Server(site)
        with address.listen() as listener, server.capture_signals():
            async with dispatcher:
                if isinstance(dispatcher, InProcess):
                    await _resume_unfinished(dispatcher, engine)
                else:
                    dispatcher.listen(admission)
                print(f"Serving on {address.url(listener.getsockname()[1])}", flush=True)
                _log_setup(site, tokens)
                await server.serve([listener])


def _dispatcher(engine: Engine, policy: Policy) -> InProcess | OverNats:
    if not engine.settings.nats_url:
        return InProcess(engine, policy.max_running, background)
    try:
        from concilio.cluster.dispatch import OverNats
    except ImportError as error:
        raise needs_extra("cluster", error) from None
    return OverNats(engine)


async def _resume_unfinished(dispatcher: InProcess, engine: Engine) -> None:
    if found := await dispatcher.sweep():
        log.info("taking up %s", count(found, "unfinished run"))
    # Not on SQLite: there, a run interrupted later was stopped on purpose, with Ctrl-C.
    if engine.store.connections():
        dispatcher.keep_sweeping(SWEEP_EVERY)


def _log_setup(site: Site, tokens: TokenFile) -> None:
    log.info("runs are kept in %s", site.engine.store.place)
    if site.callers.open:
        log.info("there is no %s, so anyone on this machine may run and approve", tokens.path)
    if not site.admission.usual_models:
        log.warning("no model is set, so every run must name one; see --model")


def _check_exposure(address: Address, tokens: TokenFile, settings: Settings) -> None:
    rights, file = "--right read --right run --right approve", shlex.quote(str(tokens.path))
    make = f"Make one: concilio token create NAME {rights} --file {file}"
    if "CONCILIO_TOKENS" in settings.environment and not tokens.path.exists():
        raise UsageError(f"there is no tokens file at {tokens.path}", make)
    if not tokens.read() and not address.private:
        where = ", ".join([address.listen_host, *address.allowed_hosts])
        raise UsageError(f"others can reach {where}, so the server needs tokens", make)
    tokens.current()  # From now on a missing file locks the server, and does not open it.


class Server(uvicorn.Server):
    def __init__(self, site: Site) -> None:
        address, self._site = site.address, site
        config = uvicorn.Config(
            build(site),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            forwarded_allow_ips=list(address.trusted_proxies),
            timeout_keep_alive=75,  # Longer than a proxy's, or it reuses a closed connection.
            timeout_graceful_shutdown=GRACE,
            ssl_certfile=address.tls_cert,
            ssl_keyfile=address.tls_key,
        )
        try:
            config.load()
        except (OSError, AssertionError) as error:
            fix = "CONCILIO_TLS_CERT and CONCILIO_TLS_KEY must name PEM files that match."
            raise UsageError(f"the certificate cannot be used: {error}", fix) from None
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._site.closing = self.should_exit = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Unlike uvicorn's, this does not re-raise the signal: runs must be released first."""
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels the task instead.
                asyncio.get_running_loop().add_signal_handler(
                    number, self.handle_exit, number, None
                )
        yield
