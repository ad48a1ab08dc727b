"""Reading the citations in a text, and looking each one up. `verify` runs the same code again."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from concilio.journal.record import Record
from concilio.journal.values import Citation, Source, Span
from concilio.text.json_values import Unreadable, read_json
from concilio.text.passages import around, place_in
from concilio.text.quotes import find_quote, folded

_ID = r"""(?:[^\[\]"“”«„\n]|\[[^\[\]"\n]{1,40}\]){1,200}?"""
_OPENS, _CLOSES = r"""\*{0,2}\\?["“'‘«„`]""", r"""\\?["”'’»“`]\*{0,2}"""
_PLACE_AFTER = r"""(?:[.,; (][^\[\]"“”'’\n]{0,40})?"""
_QUOTED = re.compile(
    rf"""\[(?:(?i:id|source): )?(?P<id>{_ID})(?P<mark>[:,]\s*| ){_OPENS}"""
    rf"""(?P<words>(?:(?!\[{_ID}: ?["“]).){{1,2000}}?){_CLOSES}{_PLACE_AFTER}\]"""
    rf"""|["“](?P<before>[^"“”\n]{{1,2000}})["”][.,]? ?\[(?P<after>{_ID})\](?!\()"""
    rf"""|\[(?P<loose>{_ID}):\s+(?P<unmarked>[^\[\]]{{1,2000}})\](?!\()"""
    rf"""|(?<=[ \t\]])(?<![=:] )\[(?P<bare>{_ID})\](?![(\[\w:]|[ \t]*=)""",
    re.DOTALL,
)
_NEXT = re.compile(rf"""["”](?:[;,]| and) (?:({_ID}): ?)?["“]""")
"""Between two quotations in one pair of brackets."""
_CODE = re.compile(r"(?s:```.*?```)|`[^`\n]*`")
_WITHIN = re.compile(r"(?:[,:#] ?| \(?)(?:lines?|pages?|pp?\.|slide|sheet|section|L?\d).*")
_A_PLACE = re.compile(r"(?:lines?|pages?|pp?\.|slides?|sheet|section) ?.{1,40}|L?[\d ,–-]+")
_LIKE_AN_ID = re.compile(r"[a-z][a-z\d_./-]+(?<!ed)(?:,? \d{4})?|[\w./-]+\.[a-z]{2,4}")
"""As a file is named. "[Recipient]" and "[calculated]" are not."""
_NO_SOURCE = re.compile(
    r"assum.*|infer.*|unknown|uncertain|estimate|opinion|sic|key|noop|sources?|todo|tbd|optional"
    r"|name|date|link|company|customer|team|blocker|major|minor|high|medium|low|yes|no|done|ok",
    re.IGNORECASE,
)
"""What writers put in brackets for other ends."""


class Claim(NamedTuple):
    """A citation as it is written."""

    source: str
    quote: str | None
    written: str
    doubtful: bool = False
    """In that form or that place it is a citation only if there is such a source."""


def claims_in(text: str) -> Iterator[Claim]:
    """`[ID: "words"]`, `"words" [ID]` and `[ID]`, in prose or in the strings of a JSON value."""
    if "[" not in text:
        return
    for prose in _prose_in(text):
        code = [it.span() for it in _CODE.finditer(prose)]
        for it in _QUOTED.finditer(prose):
            whole = int(bool(it["id"]))  # A citation may itself be set as code.
            in_code = any(start < it.start() and it.end() + whole < end for start, end in code)
            if name := it["id"]:
                pieces = [name, *_NEXT.split(it["words"])]
                for other, words in zip(pieces[::2], pieces[1::2], strict=True):
                    name = (other or name).strip()
                    yield Claim(name, words, it[0], in_code or it["mark"][0] != ":")
            elif it["loose"]:
                only_a_place = _A_PLACE.fullmatch(it["unmarked"])
                name, quote = it["loose"], None if only_a_place else it["unmarked"]
                if name.lower() == "source" and quote:  # As in "[Source: survey]".
                    name, quote = quote, None
                yield Claim(name, quote, it[0], in_code or it["loose"].lower() != "source")
            elif not in_code:
                yield Claim(it["after"] or it["bare"], it["before"], it[0])


def _prose_in(text: str) -> list[str]:
    def strings(value: Any) -> list[str]:
        if isinstance(value, dict | list):
            parts = value.values() if isinstance(value, dict) else value
            return [string for part in parts for string in strings(part)]
        return [value] if isinstance(value, str) else []

    with suppress(Unreadable):
        return strings(read_json(text))
    return [text]


def without_citations(line: str) -> str:
    return (
        _QUOTED.sub(lambda it: "" if (it["mark"] or "").startswith(":") else it[0], line).strip()
        or line
    )


class Evidence:
    """All that a run's seats may cite: its sources, its inputs, and what its tools returned."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._folded: dict[str, str] = {}
        self._found: dict[tuple[str, str], tuple[int, int] | None] = {}

    @cached_property
    def _given(self) -> dict[str, Source]:
        inputs = (Source(id=n, text=text, sha256="") for n, text in self._record.inputs.items())
        return {it.id: it for it in (*inputs, *self._record.sources)}

    @property
    def results(self) -> dict[str, Source]:
        return {
            it.id: Source(id=it.id, text=it.result, sha256="")
            for step in self._record.steps
            for it in step.lookups
            if it.id and it.result and not it.failed
        }

    @cached_property
    def _aliases(self) -> Mapping[str, Source | None]:
        """A source's name in any case, its file, or the end of its path, if no other has it."""
        aliases: dict[str, Source | None] = {}
        for source in self._given.values():
            parts = source.id.lower().split("/")
            ends = {"/".join(parts[n:]) for n in range(len(parts))}
            for alias in ends | {(source.origin or source.id).lower()}:
                aliases[alias] = None if alias in aliases else source
        return aliases

    def source(self, name: str) -> Source | None:
        for spelling in (name, _WITHIN.sub("", name)):
            found = self._given.get(spelling) or self._aliases.get(spelling.lower().strip(" `*"))
            if found := found or self.results.get(spelling):
                return found
        return None

    def named_in(self, claim: Claim) -> list[str]:
        """The ids in its brackets, where they are ids at all."""
        names = [claim.source] if self.source(claim.source) else re.split(r"[,;] ", claim.source)
        known = [self.source(name) for name in names]
        if any(known):
            return [it.id if it else name for it, name in zip(known, names, strict=True)]
        if claim.doubtful:
            return []
        if claim.written.startswith("[") and (
            claim.quote or claim.written[:8].lower() == "[source:"
        ):
            return [] if claim.source.lower().startswith("assum") else [claim.source]
        like_one = _LIKE_AN_ID.fullmatch(claim.source.lower() if claim.quote else claim.source)
        for_other_ends = _NO_SOURCE.fullmatch(claim.source) or self._is_theirs(claim.source)
        return [claim.source] if like_one and not for_other_ends else []

    def _is_theirs(self, name: str) -> bool:
        """The brackets are the user's own, as a template's or a section's name are."""
        tasks = (step.task or "" for step in self._record.steps)
        texts = (*tasks, *(source.text for source in self._given.values()))
        return any(f"[{name}]" in text for text in texts)

    def find(self, source: Source, quote: str) -> tuple[int, int] | None:
        if (source.id, quote) not in self._found:
            if source.id not in self._folded:
                self._folded[source.id] = folded(source.text)
            self._found[source.id, quote] = find_quote(self._folded[source.id], quote)
        return self._found[source.id, quote]

    def checked(self, name: str, quote: str | None) -> Citation:
        source = self.source(name)
        if not (source and quote and (found := self.find(source, quote))):
            return Citation(source=source.id if source else name, quote=quote, found=False)
        place = [source.origin or source.id, place_in(source.text, source.unit, found[0])]
        return Citation(
            source=source.id, quote=quote, found=True, place=", ".join(filter(None, place))
        )

    def citations(self, text: str) -> tuple[Citation, ...]:
        """Each quotation, and each source that is named and does not exist, once and in order."""
        found: list[Citation] = []
        for claim in claims_in(text):
            names = self.named_in(claim)
            tried = [self.checked(name, claim.quote) for name in names if claim.quote]
            found += [it for it in tried if it.found][:1] or tried[:1]
            unknown = (name for name in names[bool(tried) :] if not self.source(name))
            found += [Citation(source=name, found=False) for name in unknown]
        return tuple(dict.fromkeys(found))

    def passage(self, citation: Citation) -> tuple[Span, tuple[int, int]] | None:
        """The passage around a citation's words, and where in the source those are."""
        source = self.source(citation.source)
        if not (source and citation.quote and (words := self.find(source, citation.quote))):
            return None
        start, end = around(source.text, *words)
        place = place_in(source.text, source.unit, start if source.unit == "line" else words[0])
        return Span(source=source.id, start=start, end=end, place=place), words
