"""Two servers and three workers under faults, and the checks that nothing was lost or repeated."""

import asyncio
import json
import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import psycopg

from concilio.api.wiring import open_store
from concilio.journal.journal import Journal
from concilio.journal.recorder import moment
from concilio.verify.verification import verify
from tests.support.cluster import working
from tests.support.nats import nats_server
from tests.support.postgres import postgres_server
from tests.support.servers import eventually, simulator
from tests.support.serving import serving

STEP = {"num_agents": 3, "see_prior": True}
CEREMONY = {
    "name": "drill",
    "inputs": {"required": ["case"]},
    "steps": [
        {"id": "choose", "config": {"prompt": "Choose a battery.", **STEP}},
        {"id": "plan", "config": {"prompt": "Plan its tests.", **STEP}},
    ],
}
EVENTS = ["ceremony.started", *["deliberation.completed"] * 2, "ceremony.completed"]


class Site:
    """Postgres, NATS and a simulated model, and whatever is started against them."""

    def __init__(self, stack, folder, model_options, *, lease=None, env=None, **postgres):
        self._stack = stack
        self.postgres = stack.enter_context(postgres_server(**postgres))
        self.nats = stack.enter_context(nats_server())
        self.model = stack.enter_context(simulator(*model_options))
        self.store = self.postgres.empty_database()
        self._connect()
        (folder / "concilio.toml").touch()
        self.env = {
            **self.model.env,
            "CONCILIO_STORE": self.store + (f"?lease={lease}" if lease else ""),
            "CONCILIO_NATS_URL": self.nats.url,
            "CONCILIO_MODEL": "vllm:sim",
            "CONCILIO_CONFIG": str(folder / "concilio.toml"),
            "CONCILIO_SIGNING_KEY": str(folder / "key.pem"),
            **(env or {}),
        }

    def server(self):
        return self._stack.enter_context(serving(env=self.env))

    def worker(self, runs):
        return self._stack.enter_context(working("--runs", runs, env=self.env))

    def rows(self, statement):
        """On one connection, since waiting asks many times a second."""
        try:
            return self._db.execute(statement).fetchall()
        except psycopg.OperationalError:
            self._connect()
            return self._db.execute(statement).fetchall()

    def _connect(self):
        self._db = psycopg.connect(self.store, autocommit=True)
        self._stack.callback(self._db.close)

    def number(self, statement):
        return self.rows(statement)[0][0]

    def completed(self):
        return self.number("SELECT count(*) FROM runs WHERE status = 'completed'")

    def events(self):
        return self.number("SELECT count(*) FROM events")

    def all_published(self):
        return self.number("SELECT bool_and(published = summarised) FROM runs")

    def held_by(self, worker):
        """The runs that a worker has begun, and that no driver has let go of."""
        begun = worker.runs()
        held = self.rows("SELECT id FROM runs WHERE driver <> 'queued'")
        return begun & {run for (run,) in held}

    def journals(self, runs):
        async def read():
            store = open_store(self.store)
            try:
                return [await store.read(run) for run in runs]
            finally:
                await store.close()

        return asyncio.run(read())


@contextmanager
def site(*arguments, **options):
    with ExitStack() as stack:
        yield Site(stack, *arguments, **options)


@dataclass
class Findings:
    runs: int = 0
    completed: int = 0
    verified: int = 0
    calls: int = 0
    lost_in_flight: int = 0
    """Calls that were begun, and whose worker died or froze before the reply was stored."""
    repeated: int = 0
    """Calls begun after their reply was stored, or sent more often than the journal says."""
    events: int = 0
    runs_with_wrong_events: int = 0
    taken_over: dict[str, list[float]] = field(default_factory=dict)
    """For each fault, the seconds until each run that it hit made its next call."""


def drill(place, runs, slots, patience=600):
    """The runs come in waves, and each fault strikes while one is under way."""
    servers = [place.server(), place.server()]
    workers = [place.worker(slots) for _ in range(3)]
    for worker in workers:
        worker.started()
    ids, hit = [], {}

    def send(total):
        for n in range(len(ids), total):
            ids.append(servers[n % 2].start(CEREMONY, inputs={"case": f"Case {n}."}))

    def busy():
        if place.completed() == len(ids):  # We were too slow, and the fault would meet nothing.
            send(len(ids) + 1)
        return next(filter(place.held_by, workers), None)

    def stop(worker, how):
        worker.process.send_signal(how)
        held = place.held_by(worker)
        hit[f"{len(hit) + 1}, {how.name}"] = time.time(), held
        workers.remove(worker)
        return held

    def kill(worker):
        stop(worker, signal.SIGKILL)
        workers.append(place.worker(slots).started())

    def freeze(worker):
        held, ended = stop(worker, signal.SIGSTOP), "SELECT id FROM runs WHERE status = 'completed'"

        def taken_over():
            resumed = workers[0].runs() | workers[1].runs()
            return held <= resumed | {run for (run,) in place.rows(ended)}

        eventually(taken_over, patience)
        worker.process.send_signal(signal.SIGCONT)
        workers.append(worker)

    def restart(server):
        server.stop()
        time.sleep(1)
        server.start()

    faults = [kill, lambda _: restart(place.postgres), lambda _: restart(place.nats), kill, freeze]
    wave = runs // len(faults)
    for fault in faults:
        eventually(lambda: len(ids) - place.completed() <= wave // 2, patience)
        due = place.events() + 20 * wave  # About a fifth of the wave's, so it has replies to lose.
        send(len(ids) + wave)
        eventually(lambda due=due: place.events() > due, patience)
        fault(eventually(busy, patience))
    send(runs)
    eventually(lambda: place.completed() == len(ids) and place.all_published(), patience)
    for worker in workers:
        assert worker.process.poll() is None, worker.log()[-3000:]
    assert [server.record(ids[-1])["status"] for server in servers] == ["completed"] * 2
    return examine(place, ids, hit)


def examine(place, ids, hit):
    found = Findings(runs=len(ids), completed=place.completed())
    records, begun = {}, Counter()
    for stored in place.journals(ids):
        found.verified += verify(stored).verified
        record = records[stored.id] = Journal.open(stored).record
        answered = set()
        for call in record.calls:
            found.repeated += call.key in answered
            found.lost_in_flight += call.reply is None
            answered |= {call.key} if call.reply is not None else set()
            begun[record.prompt_of(call).strip()] += 1
    sent = Counter(call["prompt"].strip() for call in place.model.calls())
    found.calls = sent.total()
    found.repeated += (sent - begun).total()

    published = {run: {} for run in ids}
    for message in place.nats.messages("CONCILIO_EVENTS"):
        body = json.loads(message.data)
        published[body["run_id"]][body["event_id"]] = message.subject.removeprefix("concilio.")
        found.events += 1
    found.runs_with_wrong_events = sum(list(got.values()) != EVENTS for got in published.values())

    for name, (when, held) in hit.items():
        later = [
            [(call.started - moment(when)).total_seconds() for call in records[run].calls]
            for run in held
        ]
        found.taken_over[name] = [
            round(min(after), 1) for starts in later if (after := [s for s in starts if s > 0])
        ]
    return found
