"""A run's findings as a verdict on a change: as data, as a comment in Markdown, and as SARIF."""

from typing import Any, Literal, Self
from urllib.parse import quote

from concilio import __version__
from concilio.audit.prose import document, fenced, literal
from concilio.journal import phrases
from concilio.journal.findings import SEVERITIES
from concilio.journal.record import Record, UnitedFinding, Usage
from concilio.journal.values import RunStatus
from concilio.text.strings import count, escape_controls, excerpt
from concilio.values import CompactModel

FailOn = Literal["blocker", "major", "minor", "never"]
LONGEST_COMMENT = 60_000
"""Characters. GitHub takes 65,536."""
LEVELS = {"blocker": "error", "major": "warning", "minor": "note"}
RULES = {
    "blocker": "The change must not go ahead as it is.",
    "major": "This should be dealt with.",
    "minor": "A small fault.",
}


class Review(CompactModel):
    verdict: Literal["passed", "blocked", "unfinished"] = "passed"
    scope: str
    run: str | None = None
    """None where nothing had changed."""
    status: RunStatus = "completed"
    reason: str | None = None
    findings: list[UnitedFinding] = []
    dropped: list[UnitedFinding] = []
    caveats: list[str] = []
    usage: Usage = Usage()

    @classmethod
    def of(cls, record: Record, scope: str, fail_on: FailOn) -> Self:
        found = [it for step in record.standing_steps for it in step.findings]
        standing = [it for it in found if it.status == "open"]
        failing = () if fail_on == "never" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]
        blocked = any(it.severity in failing for it in standing)
        told = phrases.unread(record.sources)  # Each of those is a finding.
        unmade = _unmade(record)
        made = record.status == "completed" and not unmade
        return cls(
            verdict=("blocked" if blocked else "passed") if made else "unfinished",
            scope=scope,
            run=record.id,
            status=record.status,
            reason=record.reason or (unmade if record.status == "completed" else None),
            findings=standing,
            dropped=[it for it in found if it.status != "open"],
            caveats=[
                *(it for it in phrases.caveats(record) if it not in told),
                *(
                    f"A blocker was dropped, as the code that it quotes is not there: {it.text}"
                    for it in found
                    if (it.status, it.severity) == ("unfounded", "blocker")
                ),
                *(f"Not searched in {it.path}: {it.reason}." for it in record.skipped),
            ],
            usage=record.usage,
        )

    @property
    def summary(self) -> str:
        if self.verdict == "unfinished":
            how = "" if self.status == "completed" else f" (the run is {self.status})"
            return f"the review was not made{how}"
        return phrases.tally(self.findings + self.dropped) if self.run else "nothing has changed"


def _unmade(record: Record) -> str | None:
    """A team's own ceremony may come to its end past a failed search for faults, or without any."""
    steps = [step for step in record.standing_steps if step.kind == "unite"]
    failed = (f"step `{step.id}`: {step.reason}" for step in steps if step.status != "COMPLETED")
    return next(failed, None) if steps else "the run ended without coming to a `unite` step"


def standing_of(finding: UnitedFinding) -> str:
    """Who raised it, and what the other seats made of it."""
    upheld = [it.by for it in finding.challenges if not it.refuted]
    said = [
        *([f"Raised by {phrases.listed(finding.seats)}."] if finding.seats else []),
        *([f"Checked by {phrases.listed(upheld)}."] if upheld else []),
        *(f"Disputed by {doubt}" for doubt in phrases.doubts(finding)),
    ]
    return " ".join(said)


def markdown(review: Review) -> str:
    parts = [f"## Review {review.verdict}: {literal(review.summary)}", literal(review.scope)]
    parts += [fenced(excerpt(review.reason, 4000))] if review.reason else []
    parts += [f"> {literal(it)}" for it in review.caveats]
    entries = [
        *map(_entry, review.findings),
        *(f"- {literal(phrases.dropped(it))}" for it in review.dropped),
    ]
    room, shown = LONGEST_COMMENT - sum(map(len, parts)), []
    for entry in entries:
        if (room := room - len(entry) - 2) < 0:
            break
        shown.append(entry)
    parts += shown[: len(review.findings)]
    if dropped := shown[len(review.findings) :]:
        parts += [f"<details><summary>{len(dropped)} dropped</summary>", *dropped, "</details>"]
    if left := len(entries) - len(shown):
        parts.append(f"**{count(left, 'more finding')} would not fit in a comment.**")
    if review.run:
        parts.append(f"Run `{review.run}` · {literal(phrases.spending(review.usage))}")
    return document(parts)


def _entry(finding: UnitedFinding) -> str:
    parts = [
        f"### {finding.severity}{f': {literal(finding.place)}' if finding.place else ''}",
        literal(finding.text),
        fenced(finding.quote) if finding.quote else "",
        *(f"Also: {literal(text)}" for text in finding.also),
        literal(standing_of(finding)),
    ]
    return "\n\n".join(filter(None, parts))


def sarif(review: Review) -> dict[str, Any]:
    """Version 2.1.0. An unfinished review has no `results`, as an empty list would be a pass."""
    rules = [
        {
            "id": it,
            "shortDescription": {"text": text},
            "defaultConfiguration": {"level": LEVELS[it]},
        }
        for it, text in RULES.items()
    ]
    made = review.verdict != "unfinished"
    notes = [("warning", it) for it in review.caveats]
    notes += [] if made else [("error", review.reason or review.summary)]
    told = [{"level": level, "message": _message(text)} for level, text in notes]
    run = {
        "tool": {"driver": {"name": "Concilio", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": made, "toolExecutionNotifications": told}],
        "properties": {"run": review.run, "verdict": review.verdict},
    }
    results = {"results": list(map(_result, review.findings))} if made else {}
    return {"version": "2.1.0", "runs": [run | results]}


def _message(text: str) -> dict[str, str]:
    """Brackets would make a link, and braces a placeholder."""
    escapes = {"[": "\\[", "]": "\\]", "\\": "\\\\", "{": "{{", "}": "}}"}
    return {"text": escape_controls(text).translate(str.maketrans(escapes))}


def _result(finding: UnitedFinding) -> dict[str, Any]:
    deleted = f"This is about a deleted line: {finding.quote}" * finding.deleted
    said = [finding.text, *finding.also, deleted, standing_of(finding)]
    place: dict[str, Any] = {
        "artifactLocation": {"uri": quote(finding.file or ""), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": finding.line or 1, "endLine": finding.last_line or 1},
    }
    return {
        "ruleId": finding.severity,
        "level": LEVELS[finding.severity],
        "message": _message("\n".join(filter(None, said))),
        "locations": [{"physicalLocation": place}] if finding.file else [],
        "properties": {"seats": finding.seats},
    }
