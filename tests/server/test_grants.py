"""What a submitted ceremony cannot reach, and the limits on it."""

import json

import pytest

from concilio.hosting.policy import Policy
from concilio.settings import Settings
from tests.support.servers import simulator
from tests.support.serving import refusal
from tests.support.workloads import one_step


def executing(executor):
    act = {"id": "act", "kind": "execute", "config": {"executor": executor}}
    return {"steps": [*one_step()["steps"], act]}


def post(server, ceremony, **body):
    return server.http.post("/v1/runs", json={"ceremony": ceremony, **body})


def test_nothing_in_a_request_is_read_as_a_path(team, tmp_path):
    server, secret, ceremony = team.server, tmp_path / "secret.json", tmp_path / "private.yaml"
    secret.write_text('{"title": "swordfish"}')
    ceremony.write_text(json.dumps(one_step()))

    for name in (str(ceremony), "../ceremonies/purchase", "purchase.yaml"):
        refusal(post(server, name), 404, "no_such_ceremony")
    refusal(post(server, one_step(), sources=[str(secret)]), 422, "bad_request")
    schema = {"json_schema": {"$ref": secret.as_uri()}}
    refusal(post(server, one_step(output_contract=schema)), 422, "bad_ceremony")
    definition = one_step() | {"sources": {"own": str(secret)}, "inputs": {"required": ["a"]}}
    run = server.start(definition, inputs={"a": f"@{secret}"}, sources={"given": str(secret)})

    record = server.settled(run)
    assert [source["text"] for source in record["sources"]] == [str(secret)] * 2
    assert "swordfish" not in json.dumps(record)


def test_a_ceremony_cannot_reach_an_address_that_was_not_configured(server):
    with simulator() as other:
        provider = {"endpoint": other.url, "model": "sim"}
        schema = {"json_schema": {"$ref": f"{other.url}/stats"}}

        details = refusal(post(server, one_step(provider=provider)), 422, "bad_request")
        refusal(post(server, one_step(output_contract=schema)), 422, "bad_ceremony")

        assert "not configured" in details["detail"] and other.calls() == []


@pytest.mark.parametrize("model", ["local:/no/such/model.gguf", "python:os", "anthropic:m"])
@pytest.mark.parametrize(
    "place",
    [
        lambda model: {"ceremony": one_step(model=model)},
        lambda model: {"ceremony": one_step(participants=[{"model": model}])},
        lambda model: {"ceremony": one_step(fallback=[model])},
        lambda model: {"ceremony": one_step(num_agents=2, judge={"model": model})},
        lambda model: {"ceremony": "deploy", "model": [f" {model}"]},
        lambda model: {"ceremony": "deploy", "judge": model},
    ],
    ids=["step", "seat", "fallback", "panel", "model", "judge"],
)
def test_a_model_that_was_not_granted_is_refused_wherever_it_is_named(server, place, model):
    details = refusal(post(server, **place(model)), 403, "not_granted")

    assert model in details["detail"] and "vllm:*" in details["fix"]


@pytest.mark.parametrize(
    ("environment", "model", "granted"),
    [
        ({}, "ollama:qwen", False),
        ({}, "openai:gpt", False),
        ({"OLLAMA_HOST": "box.test"}, "ollama:qwen", True),
        ({"OPENAI_API_KEY": "key"}, "openai:gpt", True),
        ({"OPENAI_API_KEY": "key", "CONCILIO_ALLOWED_MODELS": "openai:s*"}, "openai:large", False),
        ({"OPENAI_API_KEY": "key", "CONCILIO_ALLOWED_MODELS": "openai:s*"}, "openai:small", True),
        ({"CONCILIO_ALLOWED_MODELS": "*"}, "local:a/b", False),
        ({"CONCILIO_ALLOWED_MODELS": "vllm:x, local:a/b"}, "local:a/b", True),
        ({"CONCILIO_MODEL": "local:a/b"}, "local:a/b", True),
        ({"CONCILIO_MODEL": "local:a/b"}, "local:a/c", False),
    ],
)
def test_only_what_the_operator_set_up_is_granted(home, environment, model, granted):
    settings = Settings.load(home / "concilio.toml", environment)

    assert Policy.load(environment).grants(model, settings) is granted


def test_an_executor_is_for_the_operators_ceremonies_unless_it_is_granted(server):
    refusal(post(server, executing("private")), 403, "not_granted")

    for ceremony in ("deploy", executing("shared")):
        record = server.settled(server.start(ceremony))
        assert record["steps"][-1]["executions"][0]["output"].startswith("did ")


def test_a_submitted_ceremony_cannot_pass_for_the_operators(server):
    refusal(post(server, one_step() | {"name": "purchase"}), 403, "not_granted")


def test_a_run_that_must_pass_the_limit_on_calls_is_refused_and_others_are_held_to_it(server):
    details = refusal(post(server, one_step(num_agents=64, rounds=16)), 422, "bad_request")

    assert "the limit is 100" in details["detail"]
    refusal(post(server, one_step(), max_calls=101), 422, "bad_request")
    assert server.record(server.start(one_step()))["setup"]["max_calls"] == 100


def test_a_small_ceremony_that_swells_in_its_long_form_is_refused(server):
    steps = [{"id": f"s{n}", "config": {"prompt": "Which?"}} for n in range(99)]

    details = refusal(
        post(server, {"constraints": ["x" * 150_000], "steps": steps}), 422, "bad_request"
    )

    assert "larger than the limit" in details["detail"]
