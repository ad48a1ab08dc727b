"""A pydantic class as the contract, and following a run with `async for`."""

import asyncio
import enum

import pytest
from mypy import api as mypy
from pydantic import BaseModel, field_validator

import concilio
from concilio import ConcilioError, Engine, UsageError
from concilio.testing import Scripted, always, failure, taking


class Vendor(enum.Enum):
    ACME = "acme"
    ZENITH = "zenith"


class Choice(BaseModel):
    vendor: Vendor
    seats: int

    @field_validator("seats")
    @classmethod
    def even(cls, seats):
        assert seats % 2 == 0, "they come in pairs"
        return seats


def test_the_decision_is_an_object_that_passed_its_own_validators():
    seat = Scripted({"vendor": "acme", "seats": 3}, repair={"vendor": "acme", "seats": 4})
    record = concilio.ask("Which?", output=Choice, model=seat, judge=always("A"), rounds=0)

    assert record.output == Choice(vendor=Vendor.ACME, seats=4)
    assert (record.steps[0].position, record.steps[0].agreement) == ("acme", "unanimous")
    assert "they come in pairs" in seat.prompts[-1].text
    assert "output_type" not in record.model_dump_json()


async def test_a_run_with_no_decision_says_why_and_can_be_resumed(engine):
    seat = Scripted([failure("bad_request", "it is down"), {"vendor": "zenith", "seats": 2}])
    record = await engine.deliberate("Which?", council=[seat], output=Choice)

    with pytest.raises(ConcilioError, match="it is down"):
        print(record.output)
    async with Engine(models={"scripted": seat}, validators={"Choice": Choice}) as another:
        assert (await another.resume(record.id)).output_as(Choice).vendor is Vendor.ZENITH
    with pytest.raises(UsageError, match="output="):
        await engine.deliberate("Which?", council=[seat], config={"output_contract": Choice})


def test_a_type_checker_knows_the_type(tmp_path):
    (file := tmp_path / "program.py").write_text(
        "import concilio, pydantic\n"
        "class Plan(pydantic.BaseModel): ...\n"
        "reveal_type(concilio.ask('Q', output=Plan, model='noop').output)\n"
        "async def main(engine: concilio.Engine) -> None:\n"
        "    reveal_type((await engine.follow(engine.deliberate('Q', output=Plan))).output)\n"
    )
    said, _, status = mypy.run([str(file)])

    assert (said.count('Revealed type is "program.Plan"'), status) == (2, 0), said


async def test_each_loop_hears_of_its_own_run_as_it_goes(engine):
    async def follow(question):
        seat = Scripted(taking("LiPo", "It is light."), delay=0.02)
        run = engine.follow(engine.ask(question, model=seat, judge=always("A")))
        return [(it.type, it.record.id, it.record.status, str(it)) async for it in run], await run

    for updates, record in await asyncio.gather(follow("One?"), follow("Two?")):
        assert {run for _, run, _, _ in updates} == {record.id}
        assert ("proposed", record.id, "running", "answer: sceptic drafted") in updates
        assert updates[-1][0] == "step_ended"
    with pytest.raises(UsageError, match="blank"):
        [it async for it in engine.follow(engine.ask(" "))]


async def test_closing_the_engine_interrupts_a_run_that_was_left():
    async with Engine(model=Scripted("Wait.", delay=60)) as engine:
        async for update in engine.follow(engine.ask("Which?")):
            if update.type == "step_started":
                break

    assert update.record.status == "interrupted"
