"""Runs with something of everything in them, for the views and checks to work on."""

import sqlite3
from contextlib import closing

from concilio import Engine, Person, Seat
from concilio.testing import Scripted, failure, objections, prefers, revision

HOSTILE = (
    "</script><img src=x onerror=alert(1)></pre></title></style></details>"
    '" onmouseover="alert(2)\' {{ 7 * 7 }} \x1b[31m \u202e [bold]x[/] | ``` @octocat #12 '
    "![i](http://127.0.0.1:9/i.png) [a](javascript:alert(3)) <http://127.0.0.1:9/> " + "w" * 60
)
LIPO = "Use a **LiPo** pack of 16 Ah.\n\n- It flies for 38 minutes.\n- It costs $310."
LIPO_REVISED = (
    "Use two **LiPo** packs of 10 Ah each.\n\n- It flies for 47 minutes.\n- It costs $310."
)


def bytes_in(store):
    with closing(sqlite3.connect(store)) as db:
        pages, size = (db.execute(f"PRAGMA {p}").fetchone()[0] for p in ("page_count", "page_size"))
    return pages * size


def council(**lines):
    """Ada's draft is objected to by Bo, mended, and wins. Cy's is too long, and cannot."""
    mended = revision(LIPO_REVISED, "fixed", "accepted")
    mended["responses"]["o1"]["note"] = "Two packs give 47."
    flaws = objections("38 minutes is short of the 45 asked for.", severity="blocker")
    flaws["objections"] += objections("LiPo ages fast.", severity="minor")["objections"]
    ada = {"draft": LIPO, "revise": mended} | lines
    return [
        Seat("Ada", model=Scripted(name="ada", **ada)),
        Seat("Bo", model=Scripted("Use Li-ion cells.", name="bo", critique=flaws)),
        Seat("Cy", model=Scripted("Use petrol " * 40, name="cy", repair="Use petrol " * 30)),
    ]


async def battery(engine, task="Choose a battery.", judge=None, sources=(), **config):
    return await engine.deliberate(
        task,
        council=council(),
        judge=judge or prefers("two", "Li-ion"),
        validators=[{"check": "max_words", "options": {"limit": 50}}],
        sources=sources,
        config=config,
    )


async def without_quorum(engine):
    down = Scripted(failure("unknown_model", "the model was retired"), name="retired")
    seats = [Seat("Ada", model=Scripted(LIPO)), Seat("Bo", model=down), Seat("Cy", model=down)]
    return await engine.deliberate("Choose a battery.", council=seats, judge=prefers("LiPo"))


async def crowded(engine, seats=16):
    options = [f"Option {letter}." for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:seats]]
    council = [Scripted(option, name=f"m{n}") for n, option in enumerate(options)]
    return await engine.deliberate("Choose.", council=council, judge=prefers(*options[::-1]))


def _looping(say):
    """Briefs, a deliberation with a gate that may send it back, and an execution."""
    briefs = [
        {"id": name, "question": say("question"), "sources": [say("source id")]}
        for name in ("sound", "forged")
    ]
    seats = [
        {"name": say(f"seat {n}"), "persona": say(f"persona {n}"), "model": f"python:s{n}"}
        for n in range(3)
    ]
    choose = {
        "prompt": say("task"),
        "participants": seats,
        "constraints": [say("constraint")],
        "judge": {"model": "python:judge", "criteria": [say("criterion")]},
        "validators": [{"question": say("check")}],
        "baseline": True,
    }
    read = {"prompt": say("reading"), "briefs": briefs, "join": "list", "model": "python:worker"}
    return {
        "name": say("name"),
        "inputs": {"required": [say("input name")]},
        "states": [
            {"id": "READ", "initial": True},
            {"id": "CHOOSE"},
            {"id": "ORDER"},
            {"id": "DONE", "terminal": True},
            {"id": "DROPPED", "terminal": True},
        ],
        "steps": [
            {"id": "survey", "state": "READ", "kind": "delegate", "config": read},
            {"id": "choose", "state": "CHOOSE", "config": choose},
            {"id": "buy", "state": "ORDER", "kind": "execute", "config": {"executor": "shop"}},
        ],
        "transitions": [
            {"from": "READ", "to": "CHOOSE", "trigger": say("trigger")},
            {"from": "CHOOSE", "to": "DROPPED", "when": "steps.choose.open_blockers > 5"},
            {"from": "CHOOSE", "to": "ORDER", "guards": ["signoff"]},
            {"from": "CHOOSE", "to": "CHOOSE", "when": "approvals.signoff == 'rejected'"},
            {"from": "ORDER", "to": "DONE"},
        ],
        "guards": {"signoff": {"type": "human", "description": say("gate"), "role": say("role")}},
        "roles": [
            {
                "id": say("step role"),
                "allowed_actions": ["survey", "choose", "buy", say("trigger")],
            },
            {"id": say("role")},
        ],
    }


async def everything(say=lambda field: f"The {field}.", answers=(False, True)):
    """A run whose every free text is `say(field)`. A person rejects it once, then approves."""

    def seat(n):
        mended = revision(say(f"revision {n}"), "rebutted")
        mended["responses"]["o1"]["note"] = say("note")
        critique = objections(say("objection"))
        return Scripted(say(f"draft {n}"), critique=critique, revise=mended, baseline=say("plain"))

    def compare(prompt):
        winner = "A" if prompt.subject.a < prompt.subject.b else "B"
        return {"winner": winner, "reason": say("judge's reason")}

    def finding(quote):
        source = say("source id")
        quotes = [{"source": source, "text": quote}]
        return {"answer": say("finding"), "sources": [source], "quotes": quotes}

    models = {
        **{f"s{n}": seat(n) for n in range(3)},
        "judge": Scripted(compare=compare, validate={"answer": "yes", "reason": say("verdict")}),
        "worker": Scripted(brief=[finding(say("source")), finding(say("forgery"))]),
    }
    person = Person(name=say("approver"), roles=(say("role"),))
    async with Engine(models=models, executors={"shop": lambda job: say("receipt")}) as engine:
        inputs, sources = {say("input name"): say("input")}, {say("source id"): say("source")}
        record = await engine.run(_looping(say), inputs, sources, by=say("requester"))
        for approved in answers:
            answer = engine.approve if approved else engine.reject
            record = await answer(record.id, say("decision"), by=person)
    return record
