"""What a trace says, as a real receiver gets it from the library."""

import asyncio
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from concilio import Engine
from concilio.assess.rejudge import rejudge
from concilio.telemetry.attributes import cut
from concilio.telemetry.facts import traceparent
from concilio.telemetry.metrics import Metrics
from concilio.testing import Scripted, prefers
from tests.support.servers import ROOT, eventually
from tests.support.workloads import BRIEF, DRONE, gated, one_step
from tests.telemetry.collector import (
    CAPTURE,
    OTLP,
    assert_each_fact_is_told_once,
    assert_one_whole_tree,
)
from tests.telemetry.councils import arguing, seats
from tests.telemetry.scrapes import FILES

CALLER = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331")


@pytest.fixture
def capturing(monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")


async def deliberate(**how):
    async with Engine() as engine:
        return await engine.deliberate("Choose a battery.", **how)


async def test_the_debate_can_be_read_from_its_events(collector, capturing):
    def light(text):
        return "lead" not in text or "lead is too heavy"

    council = arguing("Use LiPo.", "Use Li-ion.")
    council += [Scripted("Use lead.", revise={}, repair="Use zinc.", name="stubborn")]
    record = await deliberate(council=council, validators=[light], judge=prefers("Li-ion", "LiPo"))

    assert_each_fact_is_told_once(collector, record.model_dump())
    exchanges = {e["target_proposal"]: e for e in collector.told("peer critique and revision")}
    assert exchanges["p1"] == {
        "round": 1,
        "reviewer": record.steps[0].proposals[1].author,
        "target_proposal": "p1",
        "objections": 2,
        "unfixed": 1,
        "revised": True,
        "critique_preview": "major, fixed: It is heavy.\nmajor, rebutted: It is dear.",
        "revised_preview": "Use LiPo. Revised.",
    }
    assert (exchanges["p2"]["objections"], exchanges["p2"]["revised"]) == (0, False)
    assert (exchanges["p3"]["unfixed"], exchanges["p3"]["revised"]) == (2, False)
    [refusal] = [
        verdict for verdict in collector.told("validator verdict") if not verdict["passed"]
    ]
    assert refusal["verdict"] == "failed: lead is too heavy"
    assert [repair["preview"] for repair in collector.told("proposal repaired")] == ["Use zinc."]
    [ending] = collector.told("deliberation completed")
    assert (ending["winner_id"], ending["winner_score"], ending["outcome"]) == ("p2", 1.0, "clear")
    reasons = [
        c["concilio.reason"] for c in collector.named("chat") if "concilio.first" in c.attributes
    ]
    assert reasons == [comparison.reason for comparison in record.steps[0].comparisons]


async def test_without_capture_nothing_that_anyone_wrote_leaves(collector):
    judge = Scripted(
        compare={"winner": "A", "reason": "SECRET"}, validate={"answer": "yes", "reason": "SECRET"}
    )
    questions = [{"question": "Is it SECRET?"}, {"question": "これはSECRETですか"}]
    ceremony = gated(prompt="SECRET", validators=questions)
    async with Engine(model=arguing("SECRET a", "SECRET b", "SECRET c"), judge=judge) as engine:
        await engine.run(ceremony, sources={"SECRET.txt": "SECRET"}, by="SECRET")
        await engine.reject("last", "SECRET", by="SECRET")
        await engine.cancel("last", "SECRET", by="SECRET")

    assert len(collector.named("deliberate")) == 2
    assert b"SECRET" not in collector.received
    assert CAPTURE in collector.named("run_ceremony")[0]["concilio.capture"]


async def test_a_gate_shows_as_a_wait_between_two_parts_of_one_trace(collector, capturing):
    async with Engine(model="noop") as engine:
        await engine.run(gated())
    async with Engine() as engine:
        record = await engine.approve("last", "It will do.", by="Ana")

    assert_one_whole_tree(collector, record.model_dump())
    assert_each_fact_is_told_once(collector, record.model_dump())
    parts = collector.named("run_ceremony")
    assert [part["concilio.status"] for part in parts] == ["waiting", "completed"]
    [wait] = collector.named("wait_for_person")
    assert (wait["concilio.approved"], wait["concilio.by"]) == (True, "Ana")


async def test_a_run_that_waits_for_budget_again_and_again_tells_each_fact_once(sim, collector):
    sim()
    async with Engine(model="vllm:sim") as engine:
        record = await engine.run(one_step(num_agents=3, rounds=2), max_calls=1)
        while record.status == "waiting":
            record = await engine.resume("last", max_calls=record.usage.calls + 1)

    assert len(collector.named("run_ceremony")) == record.usage.calls > 12
    assert_one_whole_tree(collector, record.model_dump())
    assert_each_fact_is_told_once(collector, record.model_dump())


async def test_a_second_opinion_has_a_trace_of_its_own(collector):
    first = await deliberate(council=seats("Use LiPo.", "Use Li-ion."), judge=prefers("LiPo"))
    collector.clear()

    async with Engine(watchers=[Metrics()]) as engine:
        record = await rejudge(engine, first.id, judge=prefers("Li-ion"))

    assert_one_whole_tree(collector, record.model_dump())
    assert_each_fact_is_told_once(collector, record.model_dump())
    assert collector.named("run_ceremony")[0]["concilio.rejudges"] == first.id


@pytest.mark.parametrize("calls", [1, 4, 8, 11, 16, 22])
async def test_interrupted_anywhere_among_faults_a_run_tells_each_fact_once(sim, collector, calls):
    sim("--seed", calls, "--faults", "empty=0.1,length=0.1")

    class Interrupter:
        def stored(self, record, events, new):
            if record.usage.calls >= calls and not run.cancelling():
                run.cancel()

        def left(self, record):
            pass

    async with Engine(model="vllm:sim", watchers=[Interrupter(), Metrics()]) as engine:
        run = asyncio.create_task(engine.run(DRONE, BRIEF))
        with pytest.raises(asyncio.CancelledError):
            await run
        record = await engine.resume("last")

    assert_one_whole_tree(collector, record.model_dump())
    assert_each_fact_is_told_once(collector, record.model_dump())


async def test_whatever_a_trace_query_names_is_sent(collector, capturing):
    manual = (ROOT / "docs" / "telemetry.md").read_text("utf-8")
    queries = re.findall(r"```traceql\n(.*?)```", manual, re.DOTALL)
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]:
        queries += [target["query"] for target in panel.get("targets", []) if "query" in target]

    async with Engine(model=arguing("Use LiPo.", "Use cells."), judge=prefers("LiPo")) as engine:
        await engine.run(gated())
        await engine.approve("last", "Fine.")

    events = [event for span in collector.spans for event in span.events]
    sent = {f"span.{name}" for span in collector.spans for name in span.attributes}
    sent |= {f"event.{name}" for _, attributes in events for name in attributes}
    sent |= {f'name = "{name}"' for name in (*dict(events), *(s.name for s in collector.spans))}
    named = set(re.findall(r'(?:span|event)\.[\w.]+|(?<![\w.])name = "[^"]+"', " ".join(queries)))
    assert len(named) > 20
    assert named - sent == set()


async def test_each_attempt_at_a_step_has_its_own_span(collector):
    ceremony = one_step(validators=[{"check": "no_lead"}])
    ceremony["retry_policies"] = {"default": {"max_attempts": 2}}
    model = Scripted("Use lead.", repair=["Use more lead.", "Use LiPo."])
    async with Engine(model=model, validators={"no_lead": lambda t: "lead" not in t}) as engine:
        record = await engine.run(ceremony)

    assert_one_whole_tree(collector, record.model_dump())
    assert [(s["concilio.outcome"], s.failed) for s in collector.named("deliberate")] == [
        ("no_valid_proposal", True),
        ("uncontested", False),
    ]
    assert len(collector.told("proposal drafted")) == 1


async def test_delegating_and_executing_have_their_spans(collector):
    brief = {"id": "weight", "question": "How heavy?", "sources": ["spec"]}
    steps = [
        {
            "id": "find",
            "kind": "delegate",
            "config": {"prompt": "Find.", "briefs": [brief], "join": "list"},
        },
        {"id": "order", "kind": "execute", "config": {"executor": "shop"}},
    ]
    worker = Scripted(brief={"answer": "Two kilos.", "sources": ["spec"], "quotes": []})
    async with Engine(model=worker, executors={"shop": lambda job: "Ordered."}) as engine:
        record = await engine.run({"steps": steps}, sources={"spec": "It weighs two kilos."})

    assert_one_whole_tree(collector, record.model_dump())
    [delegate], [call], [execute] = map(collector.named, ("delegate", "chat", "execute"))
    assert (delegate["concilio.briefs_accepted"], call["concilio.accepted"]) == (1, True)
    assert (execute["concilio.executor"], execute["concilio.outcome"]) == ("shop", "done")


@pytest.mark.parametrize(
    ("header", "links"), [("00-{}-{}-00".format(*CALLER), [CALLER]), ("nonsense", [])]
)
async def test_a_callers_traceparent_becomes_a_link(collector, header, links):
    async with Engine(model="noop") as engine:
        prepared = await engine.prepare(one_step())
        record = await engine.take_up(await engine.submit(prepared.with_start(traceparent=header)))

    [root] = collector.named("run_ceremony")
    assert root.links == links
    assert traceparent(record.id) == f"00-{root.trace}-{root.id}-01"


async def test_many_long_debates_at_once_fit_a_receivers_four_mebibytes(
    collector, capturing, monkeypatch
):
    collector.answering.clear()  # So that they pile up into one batch.
    monkeypatch.setenv(OTLP + "TIMEOUT", "600")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "4096")
    checks = [{"check": "wordy"}] * 20
    model = [Scripted(text, name=text) for text in "abcdefgh"]
    async with Engine(model=model, validators={"wordy": lambda _: (True, "é" * 3000)}) as engine:
        step = one_step(num_agents=8, rounds=0, judge=False, validators=checks)
        await asyncio.gather(*(engine.run(step) for _ in range(26)))
        collector.answering.set()
        await asyncio.to_thread(eventually, lambda: len(collector.named("deliberate")) == 26)

    assert len(collector.received) > 8 * 2**20


async def test_a_finished_step_does_not_wait_for_its_batch(collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000")
    async with Engine(model="noop") as engine:
        await engine.run(one_step())

        assert await asyncio.to_thread(eventually, lambda: collector.named("deliberate"))


@given(st.text(), st.integers(4, 64))
def test_a_cut_text_fits_is_whole_characters_and_says_that_it_was_cut(text, room):
    short = cut(text, room)

    assert len(short.encode()) <= room
    if len(text.encode()) <= room:
        assert short == text
    else:
        assert short.endswith("…") and text.startswith(short[:-1])


async def test_a_renewed_certificate_is_used_without_a_restart(collector, certificates):
    async with Engine(model="noop") as engine:
        await engine.run(one_step())
        await asyncio.to_thread(eventually, lambda: collector.named("run_ceremony"))
        certificates.issue("renewed")
        await engine.run(one_step())

    assert collector.clients == {"concilio", "renewed"}


async def test_the_settings_may_be_given_to_the_engine_instead(collector, monkeypatch, home):
    for name in collector.env:
        monkeypatch.delenv(name)
    env = collector.env | {"CONCILIO_SIGNING_KEY": str(home / "key.pem")}

    async with Engine(env=env, store=home / "runs.db", config=home / "concilio.toml") as engine:
        record = await engine.run(one_step(), model="noop")

    assert_one_whole_tree(collector, record.model_dump())


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        (OTLP + "PROTOCOL", "http/json", "Use grpc or http/protobuf"),
        (OTLP + "ENDPOINT", "https://127.0.0.1:port", "not an http:// or https:// address"),
        (OTLP + "ENDPOINT", "http://127.0.0.1:1", "is not encrypted"),
        (OTLP + "CERTIFICATE", "missing.pem", "CERTIFICATE cannot be used: No such file"),
        (OTLP + "CLIENT_KEY", __file__, "CLIENT_KEY cannot be used"),
        (OTLP + "CLIENT_CERTIFICATE", "", "CLIENT_KEY needs"),
        (OTLP + "HEADERS", "Authorization: Bearer SECRET==", "NAME=VALUE"),
        (OTLP + "COMPRESSION", "zip", "Check the OTEL_ variables"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "Use otlp or none"),
    ],
)
async def test_a_bad_setting_is_explained_and_fails_no_run(
    collector, monkeypatch, caplog, name, value, said
):
    monkeypatch.setenv(name, value)

    record = await deliberate(council=seats("Use LiPo."))

    assert record.status == "completed"
    assert said in caplog.text and "SECRET" not in caplog.text
    assert not collector.spans


async def test_a_header_that_the_sdk_cannot_parse_is_sent_and_not_logged(
    collect, monkeypatch, caplog
):
    collector = collect("http/protobuf")
    monkeypatch.setenv(OTLP + "HEADERS", "Cookie=team=a;key=SECRET")

    await deliberate(council=seats("Use LiPo."))

    assert collector.headers["cookie"] == "team=a;key=SECRET"
    assert "SECRET" not in caplog.text


HOST = """
import json, sys, concilio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

class Vendor(trace.TracerProvider):
    def get_tracer(self, *arguments):
        return Wrapped(sdk.get_tracer(*arguments))

class Wrapped:
    def __init__(self, tracer):
        self.start_span = tracer.start_span

sdk = TracerProvider(sampling.ALWAYS_OFF if sys.argv[1] == "unsampled" else None)
sdk.add_span_processor(SimpleSpanProcessor(kept := InMemorySpanExporter()))
trace.set_tracer_provider(Vendor() if sys.argv[1] == "vendor" else sdk)
with sdk.get_tracer("shop").start_as_current_span("checkout"):
    runs = [concilio.ask("Which?", model="noop", seats=16, rounds=6).id for _ in range(2)]
print(json.dumps([runs, [json.loads(span.to_json()) for span in kept.get_finished_spans()]]))
"""


def in_a_host(kind):
    return json.loads(subprocess.check_output([sys.executable, "-c", HOST, kind]))


@pytest.mark.parametrize("kind", ["sdk", "vendor"])
def test_as_a_library_it_uses_the_hosts_tracer_and_links_to_its_span(collector, kind):
    runs, (*spans, checkout) = in_a_host(kind)

    roots = [span for span in spans if span["name"] == "run_ceremony"]
    assert [root["context"]["trace_id"] for root in roots] == [f"0x{run}" for run in runs]
    assert [root["links"][0]["context"] for root in roots] == [checkout["context"]] * 2
    ids = {span["context"]["span_id"] for span in spans}
    assert all(span["parent_id"] in ids for span in spans if span not in roots)
    assert not collector.spans
    if kind == "sdk":
        assert [root["parent_id"] for root in roots] == [None, None]
        assert [len(s["events"]) for s in spans if s["name"] == "deliberate"] == [146, 146]


def test_the_hosts_sampler_decides():
    assert in_a_host("unsampled")[1] == []
