"""Finding the question among a task and its inputs, to head a run with."""

import re
from collections.abc import Mapping

from concilio.text.strings import excerpt, one_line, word_count

LONGEST_TITLE = 120
LOOKED_AT = 2000
"""Characters at each end of a text in which its question is looked for."""
LONGEST_NAME = 3
"""Words. An input this short, such as a team's name, does not say what a run is about."""

_ASKING = re.compile(r"(?i)(^|[\W_])(question|motion|ask|request|query)$")
_SETTING = re.compile(r"(?i)(^|[\W_])(context|background|team|owner|author|requester)(_name)?$")
_OPENERS = "Should|Shall|Which|What|How|Why|When|Where|Who|Can|Do|Does|Is|Are|Would|Question"
_ORDERS = "Decide|Choose|Pick|Recommend"
_BETWEEN_SENTENCES = re.compile(
    r"(?<=[.!?])(?<!\bvs\.)(?<!\b[a-z]\.[a-z]\.)(?<!\b[DM]r\.)\s+(?![a-z\s])"
    rf"|(?<=[。\uff01\uff1f])|\n\s*\n|\n(?=[-*#] |(?:{_OPENERS}|{_ORDERS})\b)"
)


def question_among(task: str, inputs: Mapping[str, str]) -> str:
    """An input's question, else an input that is more than a name or context, else the task."""
    subjects = [text for name, text in inputs.items() if not _SETTING.search(name)]
    candidates = [
        *(text for name, text in inputs.items() if _ASKING.search(name)),
        *(text for text in subjects if _is_question(text[-LOOKED_AT:])),
        *(text for text in subjects if not _is_name(text)),
        *(text for text in inputs.values() if _is_question(text[-LOOKED_AT:])),
    ]
    if candidates:
        return _question_in(candidates[0])
    # Every run of a ceremony has the same task, so its inputs are kept to tell them apart.
    given, asked = excerpt(", ".join(subjects or inputs.values()), 50), _question_in(task)
    if not (given and asked):
        return asked or given
    room = LONGEST_TITLE - len(f" ({given})")
    return f"{asked if _is_question(asked) else excerpt(_opening(asked), room)} ({given})"


def _is_name(text: str) -> bool:
    return word_count(text[:LOOKED_AT]) <= LONGEST_NAME and not text.rstrip().endswith(".")


def _is_question(text: str) -> bool:
    return text.rstrip("*_ \r\n").endswith(("?", "\uff1f", "\u061f"))


def _sentences(text: str) -> list[str]:
    return list(filter(None, map(one_line, _BETWEEN_SENTENCES.split(text))))


def _opening(text: str) -> str:
    return next(iter(_sentences(text[:LOOKED_AT])), "")


def _question_in(text: str) -> str:
    """The question that opens a text, or else its last one. Failing that, all of it."""
    opening, closing = _sentences(text[:LOOKED_AT]), _sentences(text[-LOOKED_AT:])
    asked = [
        *filter(_is_question, opening[:1]),
        *filter(_is_question, reversed(closing)),
        *(it for it in closing[-1:] if re.match(rf"({_ORDERS})\b", it)),
    ]
    # "Why?" and "Any thoughts?" say nothing by themselves.
    return next((it for it in asked if word_count(it) > 2), text)
