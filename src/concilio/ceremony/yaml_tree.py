"""YAML as plain values with their positions. Scalars stay the text that was written."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from yaml import CBaseLoader, MarkedYAMLError, events, parse
from yaml.reader import ReaderError

from concilio.errors import Location, Problem

MAX_DEPTH = 50
MAX_VALUES = 100_000
MAX_CHARACTERS = 8 * 2**20
"""Values and characters are counted with every alias expanded."""

TYPED_UNDER = ("json_schema", "allowed_values", "options")
"""Under these keys nothing else says what type a value has, so `3` is a number."""

NAMED_BY_USERS = ("inputs", "sources")

_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?(e[-+]?[0-9]{1,2})?", re.I)
_SURROGATE_PAIRS = re.compile(r"(\\\\)|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.I)
_NULLS = ("", "~", "null", "Null", "NULL")
_ACCIDENTAL_COMMENT = re.compile(r"[ \t]+#[^\s#]")


class _Stop(Exception):
    """Stops parsing at an error from which it cannot recover."""


class _Plain(str):
    """A scalar without quotes."""


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_typed(part) for part in value]
    if isinstance(value, _Plain) and _LITERAL.fullmatch(value):
        return json.loads(value.lower())
    return str(value) if isinstance(value, _Plain) else value


def _without_surrogates(text: str) -> str:
    """Rewrite JSON's escaped surrogate pairs, which YAML rejects, as single escapes."""

    def one(pair: re.Match[str]) -> str:
        return pair[1] or ascii(json.loads(f'"{pair[0]}"'))[1:-1]

    return _SURROGATE_PAIRS.sub(one, text) if text.lstrip().startswith("{") else text


class YamlTree:
    def __init__(self, text: str) -> None:
        self.value: Any = None
        self.problems: list[Problem] = []
        self.readable = False
        self._text = _without_surrogates(text)
        self._lines = self._text.split("\n")
        self._keys: dict[Location, Any] = {}
        self._values: dict[Location, Any] = {}
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._count = self._characters = self._deepest = 0
        with suppress(_Stop):
            self._read()
            self.readable = True

    def position(self, at: Location, *, key: bool = False) -> tuple[int, int]:
        """The line and column of a value, or else of its nearest ancestor."""
        for length in range(len(at), -1, -1):
            marks = self._keys if key or length < len(at) else self._values
            if mark := marks.get(at[:length]) or self._values.get(at[:length]):
                return mark.line + 1, mark.column + 1
        return 1, 1

    def _report(self, mark: Any, message: str, fix: str = "") -> _Stop:
        self.problems.append(Problem((), message, fix, mark.line + 1, mark.column + 1))
        return _Stop()

    def _read(self) -> None:
        try:
            stream = parse(self._text, CBaseLoader)
            documents = 0
            for event in stream:
                if isinstance(event, events.DocumentStartEvent):
                    value = self._node(next(stream), stream, ())
                    if value is not None and (documents := documents + 1) > 1:
                        raise self._report(
                            event.start_mark, "a second document starts here", "Keep one to a file."
                        )
                    self.value = self.value if value is None else value
        except MarkedYAMLError as error:
            raise self._syntax(error) from None
        except ReaderError as error:
            before = self._text.encode()[: error.position].decode(errors="ignore").split("\n")
            message = f"the control character U+{error.character:04X} is not allowed"
            self.problems.append(
                Problem((), message, "Delete it.", len(before), len(before[-1]) + 1)
            )
            raise _Stop from None
        except UnicodeDecodeError:  # From a tag with escapes in it.
            self.problems.append(Problem((), "a tag is not valid UTF-8", "Remove it.", 1, 1))
            raise _Stop from None

    def _syntax(self, error: MarkedYAMLError) -> _Stop:
        mark: Any = error.problem_mark or error.context_mark
        line = self._lines[min(mark.line, len(self._lines) - 1)]
        cause = str(error.problem or error.context)
        if "tab" in cause or re.match(r" *\t", line):
            return self._report(mark, "a tab is used for spacing", "Indent with spaces.")
        if odd := re.search(r"^( *|[ -]*[\w.]+:)\xa0", self._text, re.MULTILINE):
            number = self._text.count("\n", 0, odd.start()) + 1
            message = f"line {number} has a no-break space where YAML needs a plain one"
            return self._report(mark, message, "Retype it. Text copied from a page often has them.")
        if line.startswith("```"):
            return self._report(mark, "this is a Markdown fence", "Delete the lines of backticks.")
        if "nesting depth" in cause:
            return self._report(mark, f"this is nested more than {MAX_DEPTH} deep")
        if "mapping values are not allowed" in cause:
            fix = "If it is part of a text, put the text in quotes. If not, check the indentation."
            return self._report(mark, "YAML takes this `: ` for the start of another value", fix)
        if "quoted scalar" in str(error.context) and "end of stream" in cause:
            return self._report(
                error.context_mark, "this quotation mark is never closed", "Close it."
            )
        fix = "Check the indentation, and quote any text that holds or starts with a symbol."
        return self._report(mark, f"this is not valid YAML: {cause}", fix)

    def _node(self, event: Any, stream: Iterator[Any], at: Location) -> Any:
        self._values[at] = event.start_mark
        before = self._count, self._characters
        deepest, self._deepest = self._deepest, len(at)
        if isinstance(event, events.AliasEvent):
            value = self._alias(event, at)
        elif event.tag and not re.fullmatch(
            r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", str(event.tag)
        ):
            raise self._report(
                event.start_mark, f"the tag {event.tag} is not allowed", "Quote the text."
            )
        elif len(at) > MAX_DEPTH:
            raise self._report(event.start_mark, f"this is nested more than {MAX_DEPTH} deep")
        elif isinstance(event, events.ScalarEvent):
            value = self._scalar(event, at)
        elif isinstance(event, events.SequenceStartEvent):
            value = []
            while not isinstance(item := next(stream), events.SequenceEndEvent):
                value.append(self._node(item, stream, (*at, len(value))))
        else:
            value = self._mapping(stream, at)
        self._count += 1
        if (
            self._count > MAX_VALUES
            or self._characters > MAX_CHARACTERS
            or self._deepest > MAX_DEPTH
        ):
            limits = f"{MAX_VALUES:,} values, {MAX_CHARACTERS >> 20} MiB or {MAX_DEPTH} levels"
            raise self._report(
                event.start_mark, f"with its aliases written out, the file passes {limits}"
            )
        if event.anchor and not isinstance(event, events.AliasEvent):
            grown = self._count - before[0], self._characters - before[1]
            self._anchors[event.anchor] = (value, *grown, self._deepest - len(at))
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, at: Location) -> Any:
        if event.anchor not in self._anchors:
            message = f"no finished value above is marked &{event.anchor}"
            raise self._report(event.start_mark, message, "If this is a text, put it in quotes.")
        value, count, characters, depth = self._anchors[event.anchor]
        self._count += count
        self._characters += characters
        self._deepest = len(at) + depth
        return value

    def _scalar(self, event: Any, at: Location) -> Any:
        text = event.value
        self._characters += len(text)
        if event.style or event.tag:
            return text
        end = event.end_mark
        if text and _ACCIDENTAL_COMMENT.match(self._text, end.index):
            message = "YAML would drop the rest of this line, from the `#`, as a comment"
            self._report(end, message, "Put the text in quotes, or a space after the `#`.")
        return None if text in _NULLS else _Plain(text)

    def _mapping(self, stream: Iterator[Any], at: Location) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(stream), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                fix = "A text that starts with `{` or `[` needs quotes."
                raise self._report(event.start_mark, "a key must be plain text", fix)
            key: str = event.value
            mark: Any = event.start_mark
            if key in fields:
                first, again = (m.line + 1 for m in (self._keys[(*at, key)], mark))
                message = f"`{key}` is given twice: on line {first}, and on line {again}"
                self._report(event.start_mark, message, "Keep one of the two.")
            self._keys[(*at, key)] = event.start_mark
            value = self._node(next(stream), stream, (*at, key))
            choices = key == "options" and not isinstance(value, dict)  # Not a check's options.
            if key in TYPED_UNDER and not choices and not set(at[:1]) & set(NAMED_BY_USERS):
                value = _typed(value)
            if key != "<<" or event.style:
                fields[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self._report(event.start_mark, "`<<` can only merge maps")
                merged = source | merged
        return merged | fields
