"""Reading what a proposal chooses, and keeping that apart from its text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from concilio.ceremony.choice import ChoiceForm
from concilio.journal.values import Stance
from concilio.text.json_values import Unreadable, comparable, read_json, read_object, spelt
from concilio.text.strings import excerpt
lazy from concilio.journal.citations import without_citations

POSITION_LABEL = "My position:"
NO_CHOICE = "none"
LONGEST_LINE = 300

_LINE = re.compile(r"(?:\A|\n|(?<=[.!?]) ?)[^\w\n]{0,8}my position[*_ ]{0,4}:(.*)\Z", re.IGNORECASE)
_AMOUNT = re.compile(r"[-$€£¥ ]{0,3}\d[\d,. ]*(?:[%$€£]|[A-Z]{3})?")
_OPENING = re.compile(r"[.:;,!]\s|\n| [-–—] ")


def split_position(reply: str, form: ChoiceForm, contract: bool) -> tuple[str, str | None]:
    """A draft's text, and the position that it states apart from that, if it was asked for one."""
    if not (form.line or form.options):
        return reply, None
    with suppress(Unreadable):
        fields = read_json(reply)
        if isinstance(fields, dict) and fields.keys() == {"answer", "position"}:
            answer, stated = fields["answer"], spelt(fields["position"])
            if contract and isinstance(answer, dict):
                return json.dumps(answer, ensure_ascii=False), stated
            if form.options and not contract:
                return spelt(answer).strip() or stated, stated
    if found := _LINE.search(reply[-4 * LONGEST_LINE :]):
        stated = found[1].strip(' *_`"')
        return reply[: -len(found[0])].strip() or stated, stated or None
    first, _, rest = reply.partition("\n")
    if found := _LINE.match(first):  # Some models put it first.
        return rest.strip(), found[1].strip(' *_`"') or None
    return reply, None


def stance_of(text: str, stated: str | None, form: ChoiceForm) -> Stance | None:
    """None if it states no line, or takes no choice that the step allows."""
    values: dict[str, Any] = {}
    if form.options:
        # A person, a function or a script may simply open with the option.
        taken = (stated,) if stated else (text, text.partition("\n")[0], _OPENING.split(text)[0])
        options = {comparable(option): option for option in form.options}
        values[""] = next(filter(None, (options.get(comparable(it)) for it in taken)), None)
    numbers: dict[str, Any] = {}
    if form.fields or form.numbers:
        with suppress(Unreadable):
            fields = read_object(text)
            values |= {path: _as_declared(fields, path, form) for path in form.fields}
            numbers = dict(sorted(_numbers("", fields))) if form.numbers else {}
    spellings = {comparable(spelt(value)) for value in values.values() if value is not None}
    veto = next((n for n, it in enumerate(form.veto) if comparable(it) in spellings), None)
    if form.by_value and veto is None and _missing(values, form):
        return None
    choice = spelt(*values.values()) if len(values) == 1 and numbers else None
    if values := values | numbers:
        value = json.dumps({path: comparable(spelt(it)) for path, it in values.items()})
        named = [f"{path}: {spelt(it)}".removeprefix(": ") for path, it in values.items()]
        bare = len(values) == 1 and form.by_value
        said = spelt(*values.values()) if bare else ", ".join(named)
        return Stance(text=excerpt(said, LONGEST_LINE), value=value, choice=choice, veto=veto)
    if stated is None and not form.numbers:
        return None
    return Stance(
        text=excerpt(
            without_citations(line) if "[" in (line := stated or text) else line, LONGEST_LINE
        ),
        value="" if form.numbers else None,
        no_choice=comparable(stated or "") in (NO_CHOICE, "no choice", "n/a"),
    )


def _missing(values: dict[str, Any], form: ChoiceForm) -> bool:
    """Whether these values are no position: one is absent that must be there, or is not allowed."""
    if (form.options and values[""] is None) or not values.keys() >= set(form.fields):
        return True
    for path in form.fields:
        allowed = [comparable(spelt(it)) for it in form.allowed.get(path, ())]
        if values[path] is None:
            if form.required:
                return True
        elif allowed and comparable(spelt(values[path])) not in allowed:
            return True
    return False


def _as_declared(fields: Any, path: str, form: ChoiceForm) -> Any:
    """A field's value, in the file's spelling of it: "Block" is the veto `block`."""
    value, declared = _at(fields, path), (*form.allowed.get(path, ()), *form.veto)
    alike = (it for it in declared if comparable(spelt(it)) == comparable(spelt(value)))
    return next(alike, value) if isinstance(value, str) else value


def _at(fields: Any, path: str) -> Any:
    if path in fields:
        return fields[path]
    for name in path.split("."):
        fields = fields.get(name) if isinstance(fields, dict) else None
    return fields


def _numbers(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each number, boolean and amount written as text in a JSON value, by its path."""
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(f"{path}.{name}".lstrip("."), inner)
    elif isinstance(value, int | float) or (isinstance(value, str) and _AMOUNT.fullmatch(value)):
        yield path, value
