"""The fields of the record in each version of the export. A released version never changes.

Each entry names the fields of one kind of object. `field:kind` holds such an object or a list of
them, and `field:{kind}` a map of them. Any other field is written whole, and `*` keeps those
that are not named.
"""

from functools import cache
from typing import Any

_V1 = {
    "record": "id ceremony status reason started ended requested_by:person rejudges inputs "
    "sources:source skipped:skipped state visits steps:step transitions:move questions:question "
    "stops:stop redactions:redaction usage:usage calls:call texts definition:ceremony setup:setup "
    "cast:{council} calibrations:calibration rules versions events text outputs",
    "person": "name roles authenticated",
    "source": "id text sha256 origin",
    "skipped": "path reason",
    "step": "id kind visit state specialty role task council:council started ended status outcome"
    " reason text winner ranking:ranking chosen:choice proposals:proposal comparisons:comparison "
    "baselines:baseline briefs:brief cited executions:execution gaps:gap usage:usage reopened "
    "attendance judge_is_a_seat",
    "move": "index source target trigger at",
    "question": "key kind subject state visit prompt shown options options_of asked "
    "decision:decision digest",
    "stop": "status reason by:person at",
    "redaction": "by:person reason texts at",
    "usage": "calls input_tokens cached_tokens output_tokens cost",
    "call": "key attempt phase model prompt started ended reply reasoning failure:failure "
    "served_by sent odds tokens:tokens cost reserved",
    "setup": "models judges fallbacks default_model budget max_calls step_timeout fast",
    "council": "seats:seat judges method orchestrator fallbacks",
    "calibration": "judge method exam pairs accuracy low high ties at",
    "ranking": "outcome winner rival preference tied scores same_as follows_order "
    "robustness:robustness",
    "choice": "proposal by reason override",
    "proposal": "id author persona model versions critiques:critique objections:objection "
    "verdicts:verdict ratings:rating skipped valid score",
    "comparison": "first second panel judge preference basis reason",
    "baseline": "against text model outcome preference",
    "brief": "id question sources accepted answer cited quotes:quote reasons reports:report",
    "execution": "executor idempotency_key input ok output",
    "gap": "key who model failure:failure",
    "decision": "by:person at approved text choice",
    "failure": "kind cause remedy status",
    "tokens": "input output cached cache_written",
    "seat": "id name persona model",
    "robustness": "shown_first shown_second without_judge holds",
    "critique": "round by model objections",
    "objection": "id by model round severity text version revised answer note",
    "verdict": "validator passed reason version",
    "rating": "panel judge rating basis reason version",
    "quote": "source text",
    "report": "model reply reasons",
}
_ADDED_IN_V2 = {
    "record": "resumptions:resumption adoptions:adoption masked follows supersedes revisit:revisit",
    "revisit": "position changes before",
    "source": "unit unread path in_repository folder",
    "usage": "reserved",
    "call": "prompt:prompt",
    "prompt": "kept kept_from rest",
    "setup": "ceiling usual_council usual_judges",
    "resumption": "by:person at changed",
    "adoption": "by:person at since through",
    "step": "agreement position grouping positions:position pairings:pairing "
    "citations:citation reading:reading lookups:lookup findings:finding",
    "finding": "id severity text also seats quote file line last_line deleted place status "
    "challenges:challenge",
    "challenge": "by model refuted reason",
    "citation": "source quote found place",
    "reading": "context passages:span share unread",
    "lookup": "key by kind request id passages:span result failed",
    "span": "source start end place",
    "brief": "passages:span",
    "position": "text seats proposal drafts vetoed_by",
    "pairing": "first second same",
    "ranking": "ground",
    "proposal": "position confirmations:confirmation draws_on copy_of unreviewed "
    "citations:citation",
    "confirmation": "by model version worse left contradicted_by reason",
    "objection": "confirmed open",
    "question": "repeats",
    "decision": "attributed",
}
_V2 = {kind: f"{_V1.get(kind, '')} {_ADDED_IN_V2.get(kind, '')}" for kind in _V1 | _ADDED_IN_V2}

# Version 1 wrote the ceremony with a null for each key that the stored one leaves out.
_V1_CEREMONY = {
    "ceremony": "description model judge:judge quorum on_tie baseline version inputs:inputs "
    "outputs:{output} states:state transitions:transition steps:declared_step guards:{guard} "
    "roles:role timeouts:timeouts retry_policies:retry_policies *",
    "judge": "description method threshold *",
    "inputs": "description *",
    "output": "description step *",
    "state": "description *",
    "transition": "description trigger when *",
    "declared_step": "description state handler config:config *",
    "guard": "description check when role *",
    "role": "description *",
    "timeouts": "description *",
    "retry_policies": "description default:retry_policy *",
    "config": "description model judge:judge quorum on_tie baseline prompt num_agents "
    "participants:participant specialty agent_kind provider:provider output_contract:contract "
    "validators:validator briefs:declared_brief executor input *",
    "retry_policy": "description *",
    "participant": "description name persona model *",
    "provider": "description model endpoint max_tokens timeout_secs *",
    "contract": "description contract_id json_schema evidence:evidence *",
    "validator": "description check question *",
    "declared_brief": "description shape *",
    "evidence": "description allowed_refs_from_context semantic_support:semantic_support *",
    "semantic_support": "description bodies_from_context *",
}

EXPORTS = {"concilio-export-1": _V1 | _V1_CEREMONY, "concilio-export-2": _V2}
FORMAT = list(EXPORTS)[-1]


def with_fields(value: Any, kind: str, fields: dict[str, str]) -> Any:
    """A JSON value with just the fields that its kind has in one version. A missing one is null."""
    if isinstance(value, list):
        return [with_fields(item, kind, fields) for item in value]
    if isinstance(value, dict) and kind.startswith("{"):
        return {name: with_fields(item, kind[1:-1], fields) for name, item in value.items()}
    if not isinstance(value, dict) or kind not in fields:
        return value
    others = value if fields[kind].endswith("*") else {}
    return others | {
        name: with_fields(value.get(name), inner, fields) if inner else value.get(name)
        for name, inner in _named(fields[kind])
    }


@cache
def _named(entry: str) -> list[tuple[str, str]]:
    """Each field's name, and its kind if it has one."""
    return [field.partition(":")[::2] for field in entry.split() if field != "*"]
