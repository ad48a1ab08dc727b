"""The record as a web page. The export is one file; a server puts its parts in its own frame."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from concilio.audit.explanation import decided, explain
from concilio.audit.history import checked, duels_in
from concilio.audit.passages import linked, passages
from concilio.audit.prose import as_html, gist
from concilio.audit.route import route
from concilio.audit.timeline import timeline, usage_by
from concilio.audit.transcript import transcript
from concilio.journal import phrases
from concilio.journal.citations import Evidence
from concilio.journal.record import Record
from concilio.rules.v1.ranking import CLEAR, LEAN
from concilio.text.strings import count, escape_controls, excerpt

STYLE = (files(__package__) / "templates/page.css").read_text(encoding="utf-8")
SCRIPT = (files(__package__) / "templates/page.js").read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_hash(STYLE)}; script-src {_hash(SCRIPT)}; "
    "base-uri 'none'; form-action 'none'"
)


def _visible(value: Any) -> Any:
    return escape_controls(value) if type(value) is str else value


def _sentence(text: str) -> str:
    """With a capital, unless it opens with a name such as `offer.pdf`."""
    return text if re.match(r"[\w-]+[._/:]\w", text) else text[:1].upper() + text[1:]


def environment(*loaders: BaseLoader) -> Environment:
    """These loaders' templates come before ours, and may extend or include them."""
    templates = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("concilio.audit")]),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "prose": as_html,
        "weighed": phrases.is_weighed,
        "answered": phrases.answer_to,
        "excerpt": excerpt,
        "gist": gist,
        "counted": count,
        "duration": phrases.duration,
        "money": phrases.money,
        "spending": phrases.spending,
        "checked": checked,
        "decided": decided,
        "duels": duels_in,
        "sentence": _sentence,
        "moment": lambda at: f"{at:%Y-%m-%d %H:%M} UTC",
        "percent": lambda part: f"{min(1, max(0, part)):.3%}",
    }
    templates.globals |= {
        "STYLE": Markup(STYLE),
        "SCRIPT": Markup(SCRIPT),
        "POLICY": POLICY,
        "LEAN": LEAN,
        "CLEAR": CLEAR,
    }
    return templates


def record_context(record: Record, *, prompts: bool = True) -> dict[str, Any]:
    """What `record.html` needs. Without `prompts` it leaves out the largest part of the page."""
    why, evidence = explain(record), Evidence(record)
    return {
        "passages": lambda number: passages(record.steps[number], evidence, number),
        "linked": lambda number: linked(record.steps[number], number),
        "record": record,
        "why": why,
        "route": route(record),
        "timeline": timeline(record, {account.key: account.name for account in why.steps}),
        "costs": {
            "Step": {account.name: account.usage for account in why.steps},
            "Phase": usage_by(record, lambda call: call.phase),
            "Model": usage_by(record, lambda call: call.model),
        },
        "transcript": transcript(record) if prompts else None,
    }


@cache
def _own() -> Environment:
    return environment()


def page(record: Record) -> str:
    """One file that opens offline."""
    return _own().get_template("export.html").render(record_context(record))
