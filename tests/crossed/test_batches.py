"""A batch meets people, divided councils, outages and executors."""

from concilio import Engine
from concilio.api.intake import UserObjects
from concilio.assess.batch import Batch
from concilio.assess.cases import read_cases
from concilio.testing import Scripted, always, failure, taking

DECIDE = {
    "prompt": "Refund it?",
    "participants": ["clerk", "sceptic"],
    "options": ["yes", "no"],
    "rounds": 0,
}
REFUNDS = {
    "inputs": {"required": ["claim"]},
    "steps": [
        {"id": "decide", "config": DECIDE},
        {"id": "pay", "kind": "execute", "config": {"executor": "bank"}},
    ],
}


async def test_going_on_with_another_model_pays_no_claim_twice(tmp_path):
    def flaky(prompt):
        if "claim-down" in prompt.text:
            return failure("unauthorized")
        said = "no" if "claim-divided" in prompt.text and "sceptic" in prompt.text else "yes"
        return taking(said, f"I say {said}.")

    paid, models = [], {"first": Scripted(flaky), "second": Scripted(taking("yes", "Pay."))}
    (file := tmp_path / "claims.csv").write_text("claim\nclaim-plain\nclaim-divided\nclaim-down\n")
    bank = {"bank": lambda job: paid.append(job.run)}

    async def batch(model, approve=None):
        async with Engine(
            models=models | {"judge": always("A")},
            model=model,
            judge="python:judge",
            executors=bank,
        ) as engine:
            if approve:
                await engine.approve(approve, "It is fair.", choose="p1")
            ceremony = engine.load(REFUNDS)
            runs = Batch(engine, ceremony, read_cases(file, ceremony, {}, None), ())
            await runs.plan()
            await runs.run(engine.setup({}, UserObjects()), 2, lambda _: None)
            return runs.results

    before = await batch("python:first")
    after = await batch("python:second", approve=before[1].run_id)

    assert [it.status for it in before] == ["completed", "waiting", "failed"]
    assert [it.status for it in after] == ["completed"] * 3
    assert sorted(paid) == sorted(it.run_id for it in before)
