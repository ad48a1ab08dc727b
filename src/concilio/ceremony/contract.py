"""An output contract: what the model is told about it, and the checks that need no model."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

lazy import jsonschema_rs

from concilio.ceremony.steps import Contract, Evidence
from concilio.errors import UsageError
from concilio.text.json_schema import STRING, Schema, one_of
from concilio.text.json_values import Unreadable, read_json, read_object
from concilio.text.strings import excerpt

Faults = Callable[[dict[str, Any]], Iterator[str]]
MAX_CLAIMS = 200


def _show(value: Any) -> str:
    return excerpt(json.dumps(value, ensure_ascii=False), 120)


def contract_rules(contract: Contract, refs: Sequence[str]) -> Iterator[str]:
    yield "The answer is one JSON object."
    if contract.required_fields:
        yield f"It has the fields {', '.join(contract.required_fields)}."
    for name, allowed in contract.allowed_values.items():
        yield f"{name} is one of {json.dumps(allowed, ensure_ascii=False)}."
    if contract.json_schema:
        yield f"It fits this JSON Schema: {json.dumps(contract.json_schema, ensure_ascii=False)}"
    if evidence := contract.evidence:
        yield (
            f'{evidence.claims_field} is a list of {{"text": "...", "{evidence.refs_field}": '
            f"[...]}}. Each claim cites at least one of {', '.join(refs)}, and nothing else."
        )


def contract_schema(contract: Contract, refs: Sequence[str]) -> Schema:
    """The schema to constrain a reply with. The checks below decide whether it passes."""
    if contract.json_schema:
        return contract.json_schema
    anything = {"type": ["string", "number", "boolean", "array", "object"]}
    fields: dict[str, Schema] = dict.fromkeys(contract.required_fields, anything)
    fields |= {name: {"enum": list(allowed)} for name, allowed in contract.allowed_values.items()}
    required = list(fields)
    if evidence := contract.evidence:
        cited = {"type": "array", "minItems": 1, "items": one_of(refs)}
        claim = {"text": STRING, evidence.refs_field: cited}
        item = {"type": "object", "properties": claim, "required": list(claim)}
        fields[evidence.claims_field] = {"type": "array", "minItems": 1, "items": item}
        required.append(evidence.claims_field)
    return {"type": "object", "properties": fields, "required": list(dict.fromkeys(required))}


def compile_schema(schema: Schema) -> Any:
    """Raises ValueError for a schema that is invalid or points outside itself."""

    def refuse(uri: str) -> Any:
        raise ValueError(f"{uri} is outside the schema, and is never fetched")

    # The default engine backtracks; this one takes linear time whatever the pattern.
    linear = jsonschema_rs.RegexOptions()
    return jsonschema_rs.validator_for(schema, retriever=refuse, pattern_options=linear)


def contract_checks(contract: Contract, refs: Collection[str]) -> dict[str, Faults]:
    """Each check's name, and a function that lists its faults with an object."""

    def required_fields(fields: dict[str, Any]) -> Iterator[str]:
        yield from (f"`{n}` is missing" for n in contract.required_fields if fields.get(n) is None)

    def allowed_values(fields: dict[str, Any]) -> Iterator[str]:
        for name, allowed in contract.allowed_values.items():
            value = fields.get(name)
            same = (value == a and isinstance(value, bool) == isinstance(a, bool) for a in allowed)
            if name not in fields:
                yield f"`{name}` is missing"
            elif not any(same):
                yield f"`{name}` is {_show(value)}, not one of {_show(allowed)}"

    def json_schema(fields: dict[str, Any]) -> Iterator[str]:
        for error in islice(compile_schema(contract.json_schema or {}).iter_errors(fields), 10):
            yield f"/{'/'.join(map(str, error.instance_path))}: {excerpt(error.message, 200)}"

    def evidence(fields: dict[str, Any]) -> Iterator[str]:
        assert contract.evidence
        yield from _ungrounded(contract.evidence, fields, refs)

    checks = (required_fields, allowed_values, json_schema, evidence)
    return {check.__name__: check for check in checks if getattr(contract, check.__name__)}


def _ungrounded(evidence: Evidence, fields: dict[str, Any], refs: Collection[str]) -> Iterator[str]:
    claims = fields.get(evidence.claims_field)
    if not isinstance(claims, list) or not 0 < len(claims) <= MAX_CLAIMS:
        yield f"`{evidence.claims_field}` must list from 1 to {MAX_CLAIMS} claims"
        return
    for number, claim in enumerate(claims, 1):
        cited = claim.get(evidence.refs_field) if isinstance(claim, dict) else None
        if not isinstance(cited, list) or not cited:
            yield f"claim {number} cites nothing in `{evidence.refs_field}`"
            continue
        for ref in cited:
            if not isinstance(ref, str) or ref not in refs:
                yield f"claim {number} cites unknown evidence {_show(ref)}"


def claims_of(evidence: Evidence, text: str) -> list[tuple[str, list[str]]]:
    """Each claim of a grounded proposal, without its references, and those references."""
    claims = []
    for claim in read_object(text)[evidence.claims_field]:
        rest = {key: value for key, value in claim.items() if key != evidence.refs_field}
        claims.append((json.dumps(rest, ensure_ascii=False), claim[evidence.refs_field]))
    return claims


def evidence_of(
    evidence: Evidence, inputs: Mapping[str, str], sources: Mapping[str, str]
) -> dict[str, str | None]:
    """The references that claims may cite, each with its text where one was given."""
    allowed: dict[str, str | None] = dict.fromkeys(evidence.allowed_refs)
    if name := evidence.allowed_refs_from_context:
        allowed |= _references(name, inputs)
    elif not allowed:
        allowed = dict.fromkeys(sources)
    support = evidence.semantic_support
    named = support.bodies_from_context if support else None
    bodies = _references(named, inputs) if named else {}
    allowed = {ref: bodies.get(ref) or text or sources.get(ref) for ref, text in allowed.items()}
    if not allowed:
        fix = "Set `allowed_refs` or `allowed_refs_from_context`, or give a source."
        raise UsageError("the contract asks for evidence, but there is none to cite", fix)
    if support and (bare := [ref for ref, text in allowed.items() if not text]):
        raise UsageError(
            f"`semantic_support` needs the text of {', '.join(bare)}",
            'Give the references as [{"id": "...", "text": "..."}], or as sources with those ids.',
        )
    return allowed


def _references(name: str, inputs: Mapping[str, str]) -> dict[str, str | None]:
    fix = 'Give a JSON list of ids, or of {"id": "...", "text": "..."}.'
    try:
        items = read_json(inputs.get(name, ""))
    except Unreadable as error:
        raise UsageError(f"the input `{name}` lists the evidence, but {error}", fix) from None
    references: dict[str, str | None] = {}
    for item in items if isinstance(items, list) else [None]:
        match item:
            case str():
                references[item] = None
            case {"id": str(ref), "text": str(text)}:
                references[ref] = text
            case {"id": str(ref)}:
                references[ref] = None
            case _:
                raise UsageError(f"the input `{name}` is not a list of references", fix)
    return references
