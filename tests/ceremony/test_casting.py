import pytest

from concilio import UsageError
from concilio.ceremony.casting import cast
from concilio.ceremony.council import Setup
from concilio.ceremony.loading import define
from tests.support.workloads import one_step

MIXED = {"participants": [{"model": "a:1"}, "reviewer"], "num_agents": 3, "judge": {"model": "j:1"}}


def council(config, **setup):
    return cast(define(one_step(**config)), Setup(**setup), {})["decide"]


def test_the_default_model_serves_only_seats_that_name_none():
    cast = council(MIXED, default_model="d:1")

    assert [seat.model for seat in cast.seats] == ["a:1", "d:1", "d:1"]
    assert (cast.seats[1].persona, cast.judges) == ("reviewer", ("j:1",))


def test_given_models_replace_every_one_in_the_file_and_are_taken_in_turn():
    cast = council(MIXED | {"agent_kind": "vllm", "fallback": "f:1"}, models=["x:1", "y:1"])

    assert [seat.model for seat in cast.seats] == ["x:1", "y:1", "x:1"]
    assert (cast.judges, cast.fallbacks) == (("x:1",), ())


def test_a_step_for_another_provider_that_names_no_model_is_an_error():
    assert council({"agent_kind": "vllm"}, default_model="vllm:m").models == ["vllm:m"]
    with pytest.raises(UsageError, match="is for `vllm` but names no model"):
        council({"agent_kind": "vllm"}, default_model="openai:m")


def test_with_no_model_at_all_the_error_lists_the_ways_to_name_one():
    with pytest.raises(UsageError, match=r"(?s)--model.*CONCILIO_MODEL.*ollama:NAME.*local:"):
        council({})


def test_a_step_inherits_the_ceremonys_settings_and_may_override_them():
    shared = {
        "model": "c:1",
        "constraints": ["One."],
        "judge": {"criteria": ["Cheap."]},
        "on_tie": "ask",
    }
    config = (
        define(one_step(constraints="Two.", judge={"method": "score"}) | shared).steps[0].config
    )

    assert (config.constraints, config.on_tie) == (("One.", "Two."), "ask")
    assert (config.judge.criteria, config.judge.method) == (("Cheap.",), "score")


@pytest.mark.parametrize(
    ("config", "model"),
    [({}, "vllm:m"), ({"agent_kind": "vllm"}, "vllm:m"), ({"provider.model": "big"}, "vllm:big")],
)
def test_the_ceremonys_model_comes_before_the_default_one(config, model):
    ceremony = define(one_step(**config) | {"model": "vllm:m"})

    assert cast(ceremony, Setup(default_model="d:1"), {})["decide"].models == [model]
