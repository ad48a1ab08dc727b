import json
import resource
import subprocess
import sys

import jsonschema_rs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from concilio import BadCeremony, UsageError
from concilio.ceremony.loading import catalog, load, parse
from concilio.ceremony.schema import ceremony_schema
from tests.support.servers import ROOT
from tests.support.workloads import DRONE, SUNDAY

SHORT = "steps:\n  - id: a\n    config:\n      prompt: {}\n"
MACHINE = """\
states: [{{id: A, initial: true}}, {{id: B}}, {{id: END, terminal: true}}]
steps:
  - {{id: a, state: A, config: {{prompt: Go}}}}
  - {{id: b, state: B, config: {{prompt: Go}}}}
transitions:
  - {{from: B, to: END}}
  - {}
guards: {{{}}}
"""
CHOREOGRAPHER_STYLE = """\
version: 1.10
x-team: [platform]
states: [{id: NO, initial: true}, {id: 1.0, terminal: true, description: The end.}]
transitions: [{from: NO, to: 1.0, trigger: on, guards: [done]}]
guards: {done: {type: automated, check: all_steps_completed}, x-note: anything}
roles: [{id: HOST, allowed_actions: [open, on, request_intervention]}]
outputs: {summary: {type: object}}
x-shared: &shared {rounds: 0, participants: [host, guest]}
steps:
  - id: open
    state: NO
    config:
      <<: *shared
      agent.kind: vllm
      provider.model: 007
      provider: {max_tokens: 64}
      prompt: 'Fill {"vendor": "Acme"} and {{ .Values.image }}'  # a real comment
      output_contract: {allowed_values: {n: [1, "2", true, no]}, json_schema: {maxProperties: 3}}
"""


def problems(text):
    with pytest.raises(BadCeremony) as caught:
        parse(text, "c.yaml")
    return str(caught.value)


def test_values_stay_as_they_were_written():
    ceremony = parse(CHOREOGRAPHER_STYLE, "meeting.yaml")
    config = ceremony.steps[0].config

    assert (ceremony.name, ceremony.version, ceremony.transitions[0].trigger) == (
        "meeting",
        "1.10",
        "on",
    )
    assert [state.id for state in ceremony.states] == ["NO", "1.0"]
    assert (config.agent_kind, config.provider.model, config.provider.max_tokens) == (
        "vllm",
        "007",
        64,
    )
    assert (config.seats, config.rounds) == (2, 0)
    assert config.prompt == 'Fill {"vendor": "Acme"} and {{ .Values.image }}'
    assert config.output_contract.allowed_values == {"n": (1, "2", True, "no")}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            SHORT.format("Go\n      num_agent: 3"),
            "5:7: `num_agent` is not a key here\n  Did you mean `num_agents`?",
        ),
        (
            SHORT.format("Go\n      prompt: Stop"),
            "5:7: `prompt` is given twice: on line 4, and on line 5",
        ),
        (SHORT.format("Rank these: cost, risk"), "4:25: YAML takes this `: `"),
        (SHORT.format("Review incident #4412 in depth"), "4:30: YAML would drop the rest"),
        (SHORT.format("Go\n\trounds: 1"), "5:1: a tab is used"),
        (SHORT.format('"Go'), "4:15: this quotation mark is never closed"),
        (SHORT.format("{topic}"), "4:15: `prompt` must be text, and YAML read a map"),
        (SHORT.format("!!python/object:os.system x"), "4:15: the tag"),
        (
            SHORT.format("Go\n      rounds: 17"),
            "5:15: `rounds` is `17`, and must be less than or equal to 16",
        ),
        (
            SHORT.format("Go\n      provider.max_tokens: lots"),
            "5:28: `max_tokens` must be a whole number",
        ),
        (
            SHORT.format("Go\n    rounds: 1"),
            "5:5: `rounds` is not a key here\n  Put it under `config`.",
        ),
        (SHORT.format("Go\n      model: gpt4"), "5:14: `gpt4` does not name a model"),
        (SHORT.format("Go\njudge: {model: [noop, 'openai:']}"), "`openai:` does not name a model"),
        (
            MACHINE.format("{from: A, to: B, when: visits.A-1 < 3}", "").replace("A,", "A-1,"),
            "Write visits['A-1'].",
        ),
        (SHORT.format("Go\n      quorum: 2"), "a quorum of 2 can never be met"),
        (SHORT.format("Go\n      executor: x"), "means nothing in a step of kind `deliberate`"),
        (SHORT.format("Go\n      validators: [jsn]"), "Did you mean `json`?"),
        (SHORT.format("Go\n      validators: [max_words]"), "missing a required argument: 'limit'"),
        (
            SHORT.format(
                "Go\n      output_contract: {json_schema: {$ref: 'http://127.0.0.1:1/s'}}"
            ),
            "never fetched",
        ),
        (SHORT.format("Go\n      output_contract: {json_schema: '```json {}```'}"), "not valid"),
        (SHORT.format("Go\nroles: [{id: R}]"), "2:9: no role owns `a`"),
        (SHORT.format("Go\n---\nname: b"), "5:1: a second document"),
        (SHORT.format("G\x07o"), "4:16: the control character U+0007"),
        ("", "the file is empty"),
        ("name:\xa0a\n" + SHORT.format("Go"), "line 1 has a no-break space"),
        ("```yaml\n" + SHORT.format("Go"), "1:1: this is a Markdown fence"),
        (
            MACHINE.format("{from: A, to: b}", ""),
            "7:19: this transition leads to `b`, which is not under `states`\n  Did you mean `B`?",
        ),
        (MACHINE.format("{from: A, to: END}", ""), "no run can reach `B`"),
        (MACHINE.format("{from: A, to: A}", ""), "`A` is a dead end"),
        (
            MACHINE.format("{from: A, to: B, guards: g}", "g: {check: 'step_status:b:COMPLETED'}"),
            "`b` cannot have run by then",
        ),
        (
            MACHINE.format("{from: A, to: B, guards: g}", "g: {check: all_steps_completed}"),
            "can never open",
        ),
        (
            MACHINE.format(
                "{from: A, to: B, guards: g}", "g: {check: 'step_status:a:IN_PROGRESS'}"
            ),
            "never IN_PROGRESS",
        ),
        (MACHINE.format("{from: A, to: B}", "g: {type: human}"), "nobody would ever be asked"),
        (
            MACHINE.format(
                "{from: A, to: B, guards: g}\n  - {from: A, to: END}", "g: {type: human}"
            ),
            "nobody would be asked",
        ),
        (MACHINE.format("{from: A, to: B}\n  - {from: A, to: END}", ""), "is never taken"),
        (
            MACHINE.format("{from: A, to: B, when: steps.a.outcome == 'claer'}", ""),
            "Did you mean `clear`?",
        ),
        (
            MACHINE.format("{from: A, to: B, when: steps.a.outcome == 'no_quorum'}", ""),
            "step_status:a:FAILED",
        ),
        (
            MACHINE.format("{from: A, to: B, when: steps.a.text == 'yes'}", ""),
            "a step has no field `text`",
        ),
        (MACHINE.format("{from: A, to: B, when: a.robust}", ""), "Write steps.a."),
        (MACHINE.format("{from: A, to: B, when: 1 > 2}", ""), "this can never hold"),
        (MACHINE.format("{from: A, to: B, when: visits.A = 1}", ""), "not a CEL expression"),
        (MACHINE.format(f"{{from: A, to: B, when: {'(' * 400}true{')' * 400}}}", ""), "12 levels"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_with_its_place(text, said):
    assert said in problems(text)


def test_every_mistake_is_reported_at_once():
    text = (
        DRONE.read_text()
        .replace("see_prior: false", "see_pror: false")
        .replace("to: DESIGN,", "to: DESING,")
    )
    lines = [
        line
        for line in problems(text.replace("num_agents: 3", "num_agents: 0", 1)).splitlines()
        if line[0] != " "
    ]

    assert [line.split(":")[1] for line in lines] == ["19", "30", "31"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_ceremony(tmp_path, encoding):
    text = SHORT.format("|\n        ¿Qué batería?\n        어떤 배터리?")
    (path := tmp_path / "ceremony.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))

    assert load(path) == parse(text)


def test_a_file_in_another_encoding_is_not_guessed_at(tmp_path):
    (path := tmp_path / "c.yaml").write_bytes(SHORT.format("¿Qué?").encode("cp1252"))

    with pytest.raises(UsageError, match=r"c\.yaml:4: this is not UTF-8"):
        load(path)


LAUGHS = "x-0: &a0 [a, a]\n" + "".join(
    f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)
LADDER = "x-0: &a0 [a]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 400))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (LAUGHS, "aliases written out"),
        (LADDER, "aliases written out"),
        (f"x-a: &a {'a' * 500_000}\nx-b: [{'*a,' * 999}]", "aliases written out"),
        ("a: &a [*a]", "no finished value"),
        ("[" * 500_000, "nested more than 50"),
        ("[" + "1," * 400_000 + "]", "100,000 values"),
        ("#" * 2**21, "limit of 1 MiB"),
    ],
    ids=["laughs", "ladder", "long", "cycle", "deep", "wide", "large"],
)
def test_a_file_past_the_limits_is_refused_under_a_cap_on_memory(tmp_path, text, said):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (256 * 2**20,) * 2)

    (path := tmp_path / "c.yaml").write_text(text)
    command = [sys.executable, "-m", "concilio", "check", path]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=capped)

    assert done.returncode == 2 and said in done.stderr


SAMPLES = [
    CHOREOGRAPHER_STYLE,
    SUNDAY.read_text(),
    MACHINE.format("{from: A, to: B, guards: g, when: steps.a.robust}", "g: {type: human}"),
]
SCRAPS = st.sampled_from(
    [*":-[]{}#&*!|>'\"\n\t,.?%", ": ", "- ", "  ", "null", "<<", "*shared", "\ud800", "1e999"]
)


@settings(max_examples=400)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), SCRAPS), max_size=3),
)
def test_a_damaged_file_loads_or_is_refused_with_a_place(text, edits):
    for place, length, scrap in edits:
        at = int(place * len(text))
        text = text[:at] + scrap + text[at + length :]
    try:
        ceremony = parse(text)
    except BadCeremony as refusal:
        assert refusal.problems and all(
            problem.line and problem.column for problem in refusal.problems
        )
    else:
        assert type(ceremony).model_validate_json(ceremony.model_dump_json(exclude_none=True)).steps


def test_the_schema_for_editors_takes_real_files_and_catches_a_wrong_key():
    published = json.loads((ROOT / "docs/schemas/ceremony.json").read_text())
    validator = jsonschema_rs.validator_for(published)

    assert published == ceremony_schema(), "run: concilio schema > docs/schemas/ceremony.json"
    for path in [DRONE, SUNDAY, *catalog().values()]:
        validator.validate(yaml.safe_load(path.read_text()))
    validator.validate(
        yaml.safe_load(
            SHORT.format("Go\n      judge: false\n      provider.model: m\n      x-a: 1")
        )
    )
    assert not validator.is_valid(yaml.safe_load(SHORT.format("Go\n      num_agent: 3")))


@pytest.mark.parametrize("when", ["!(steps.a.status == 'FAILED')", "type(steps.a.output.n) == int"])
def test_a_guard_that_can_hold_is_taken(when):
    assert (
        parse(MACHINE.format(f'{{from: A, to: B, when: "{when}"}}', "")).transitions[1].when == when
    )


def test_json_with_an_emoji_an_alias_and_a_list_of_one_load_as_they_were_meant():
    config = {"prompt": "Launch 🚀", "participants": "critic", "validators": "json"}
    step = SHORT.format("Go\n      output_contract: {allowed_values: {n: [*v]}}")
    aliased = parse(f"x-v: &v 1.10\nversion: *v\n{step}")

    assert (
        parse(json.dumps({"steps": [{"id": "a", "config": config}]})).steps[0].config.prompt
        == "Launch 🚀"
    )
    assert (aliased.version, aliased.steps[0].config.output_contract.allowed_values) == (
        "1.10",
        {"n": (1.1,)},
    )
