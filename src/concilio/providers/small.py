"""Grammars that hold a small local model to a length and a format.

A grammar lets the model stop only at the end of a sentence, and makes it stop after a few. Unlike
a cap on tokens or characters, that never leaves a reply cut off.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

import xllamacpp

from concilio.prompts.evidence import CITE, source_ids
from concilio.prompts.prompt import Prompt, Quoted
from concilio.prompts.stances import POSITION_LABEL
from concilio.providers.chat import Chat
from concilio.providers.http import Json
from concilio.text.json_schema import Schema, one_of

ROOM = 640
SENTENCES = 5
ITEMS = 3
OBJECTIONS = 2
JUDGING = ("compare", "rate", "validate", "group", "confirm", "merge", "refute")
ABBREVIATIONS = ("vs", "etc", "approx", "cf", "incl", "Inc", "Ltd", "Dr", "Mr", "Ms", "Mrs", "No")


def _words(unwanted: str, quote: str, brackets: str | None = None) -> str:
    """A sentence without its closing mark: in GBNF if `quote` is `"`, else as a pattern.

    A full stop need not end one inside a word ("3.5", "Node.js") or after an abbreviation, and
    cannot end one inside brackets.
    """
    ways = [
        rf"[^.!?({unwanted}\x00-\x1f\x7f]",
        brackets or rf"[\x5b][^\x5d{unwanted}\x00-\x1f]*[\x5d]",
        rf"[(][^){unwanted}\x00-\x1f]*[)]",
        "[.][a-z0-9]",
        "[.][a-zSK][.]",  # The end of "e.g." or "U.S."
        *(f"{quote}{word}{quote}[.]" for word in ABBREVIATIONS),
    ]
    return f"({'|'.join(ways)})"


_FIRST = r"[^\x00-\x40\x5b-\x7f]"
_WORD = _words("", '"')
_PROSE = f"""\
root ::= sentence (" " sentence){{0,{SENTENCES - 1}}}
sentence ::= {_FIRST} {_WORD}+ [.!?]"""
# No sentence starts as the closing line does, or the model opens with that line and never reasons.
# It has a few sentences to spare, so that a sum is not closed before its last step.
_CLOSED_PROSE = rf"""
root ::= sentence (gap sentence){{0,{SENTENCES + 2}}} gap "{POSITION_LABEL} " line
sentence ::= (start [^.!?\x00-\x1f]* ":" "\n"? "\n")? start word+ [.!?] "**"?
start ::= ([0-9] [.)] " " | "- ")? "**"? ([^\x00-\x40M\x5b-\x7f] | "M" [^y] | [0-9] [0-9 ] | "$")
gap ::= " " | "\n" | "\n\n"
line ::= [^\x00-\x20] word* [.!?]?
word ::= {_WORD}"""

# Left to itself it indents its JSON, and every indent is a token to wait for.
_ONE_LINE = {
    "x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
}
_REST = _words(r'"\\', "") + "+[.!?]"
_SENTENCE = f"({_FIRST}|[0-9]){_REST}"
_MORE_SENTENCES = {"rewritten": f"1,{SENTENCES - 1}", "answer": f"0,{SENTENCES - 1}"}
"""How many may follow the first, by field. A one-sentence proposal is nearly always a stub."""


class Small(Chat):
    """A model too small to keep to a length or a format unless it is made to."""

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        if prompt.schema:
            schema = _bounded(prompt.schema, "", prompt.strict)
            prompt = replace(
                prompt,
                schema=_quoting(schema, prompt.subject) if prompt.phase == "find" else schema,
            )
        settings = super().settings(prompt, stream)
        if prompt.schema and prompt.strict:
            del settings["response_format"]
            settings["grammar"] = xllamacpp.json_schema_to_grammar(prompt.schema | _ONE_LINE)
        elif not prompt.schema:
            settings["grammar"] = _citing(_CLOSED_PROSE if prompt.closing else _PROSE, prompt)
        # A verdict should be the likeliest one, but a second try must not repeat a rambling first.
        greedy = prompt.phase in JUDGING and (prompt.max_tokens or 0) <= ROOM
        return settings | {"temperature": 0 if greedy else 0.6}


class Tiny(Small):
    """One so small that it also repeats itself. The penalty would spoil a larger one's sums."""

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        return super().settings(prompt, stream) | {"dry_multiplier": 0.8, "dry_penalty_last_n": 96}


def _quoting(schema: Schema, part: Sequence[Quoted]) -> Schema:
    """A finding can only quote a line that is there, since a slip in copying would lose it."""
    lines = [line.strip()[:200] for it in part for line in it.text.split("\n") if line.strip(" +-")]
    if lines:
        fields = schema["properties"]["findings"]["items"]["properties"]
        fields["source"] = one_of(dict.fromkeys(it.attributes["id"] for it in part))
        fields["quote"] = one_of(dict.fromkeys(lines))
    return schema


def _citing(grammar: str, prompt: Prompt) -> str:
    """Where it is to cite, brackets can only hold a citation. Else it invents a page's number."""
    if not (CITE in prompt.text and (ids := source_ids(prompt))):
        return grammar
    names = " | ".join(json.dumps(name, ensure_ascii=False) for name in ids)
    citation = rf'"[" (({names}) ": \"" [^"\x5d\x00-\x1f]{{3,160}} "\"" | "assumed") "]"'
    return grammar.replace(_WORD, _words(r"\x5b", '"', citation))


def _bounded(schema: Schema, name: str, ours: bool) -> Schema:
    match schema:
        case {"properties": dict(fields)}:
            proposal = {"answer": "rewritten"} if "position" in fields else {}
            bounded = {k: _bounded(it, proposal.get(k) or k, ours) for k, it in fields.items()}
            return {"additionalProperties": False, **schema, "properties": bounded}
        case _ if ours and name == "quotes":
            return {"type": "null"}  # It would invent them, and one false quote loses the reply.
        case {"type": "array", "items": dict(item)}:
            few = OBJECTIONS if ours and name == "objections" else ITEMS
            most = min(schema.get("maxItems", few), max(schema.get("minItems", 0), few))
            return {**schema, "items": _bounded(item, name, ours), "maxItems": most}
        case {"type": "string"} if name == "position" and "enum" not in schema:
            return {**schema, "pattern": f"^{_REST}?$"}
        case {"type": "string"} if ours and "enum" not in schema:
            more = f"( {_SENTENCE}){{{_MORE_SENTENCES[name]}}}" if name in _MORE_SENTENCES else ""
            return {**schema, "pattern": f"^{_SENTENCE}{more}$"}
        case {"type": "string"} if schema.keys() <= {"type", "description", "title"}:
            return {**schema, "pattern": f"^{_REST}?$"}  # A name, or at most a sentence.
    return schema
