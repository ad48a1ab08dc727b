"""`local:` models: llama.cpp's own server, in this process, on a loopback port behind a key."""

import json
import os
import secrets
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import xllamacpp

from concilio.errors import UsageError
from concilio.prompts.prompt import Prompt
from concilio.prompts.stances import POSITION_LABEL
from concilio.providers.chat import Chat
from concilio.providers.http import Json
from concilio.text.json_schema import Schema

SLOTS = 3
SMALL_PARAMETERS = 3_000_000_000
TINY_PARAMETERS = 1_000_000_000
SMALL_ROOM = 640
SENTENCES = 5
ITEMS = 3
OBJECTIONS = 2
JUDGING = ("compare", "rate", "validate", "group", "confirm")

# A grammar lets a small model stop only at the end of a sentence, and makes it stop after a few.
# Unlike a cap on tokens or characters, that never leaves a reply cut off.
_FIRST = r"[^\x00-\x40\x5b-\x7f]"
_REST = r'([^.!?"\\\x00-\x1f]|[0-9][.][0-9]|e[.]g[.]|i[.]e[.])+[.!?]'
_WORDS = r'([^.!?\x00-\x1f] | [0-9] [.] [0-9] | "e.g." | "i.e.")+ [.!?]'
_PROSE = f"""\
root ::= sentence (" " sentence){{0,{SENTENCES - 1}}}
sentence ::= {_FIRST} {_WORDS}"""
# No sentence starts as the closing line does, or the model opens with that line and never reasons.
# It has a few sentences to spare, so that a sum is not closed before its last step.
_CLOSED_PROSE = rf"""
root ::= sentence (gap sentence){{0,{SENTENCES + 2}}} gap "{POSITION_LABEL} " line
sentence ::= (start [^.!?\x00-\x1f]* ":" "\n"? "\n")? start {_WORDS} "**"?
start ::= ([0-9] [.)] " " | "- ")? "**"? ([^\x00-\x40M\x5b-\x7f] | "M" [^y] | [0-9] [0-9 ] | "$")
gap ::= " " | "\n" | "\n\n"
line ::= [^\x00-\x20] ([^.!?\x00-\x1f] | [0-9] [.] [0-9]){{0,159}} [.!?]?"""
# Left to itself it indents its JSON, and every indent is a token to wait for.
_ONE_LINE = {
    "x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
}
_SENTENCE = f"({_FIRST}|[0-9]){_REST}"
_MORE_SENTENCES = {"rewritten": f"1,{SENTENCES - 1}", "answer": f"0,{SENTENCES - 1}"}
"""How many may follow the first, by field. A one-sentence rewrite is nearly always a stub."""


@dataclass(frozen=True)
class Embedded:
    url: str
    key: str
    parameters: int
    server: Any

    @property
    def small(self) -> bool:
        return self.parameters < SMALL_PARAMETERS

    @property
    def adapter(self) -> type[Chat]:
        return Tiny if self.parameters < TINY_PARAMETERS else Small if self.small else Chat


_running: dict[Path, Embedded] = {}
_starting = threading.Lock()


def embedded(gguf: Path, context: int = 8192, threads: int | None = None) -> Embedded:
    """The server for this file. It is started once and lasts as long as the process.

    `context` is the most tokens in one call. Memory for every slot's is set aside at the start.
    """
    with _starting:
        if gguf not in _running:
            _running[gguf] = _start(gguf, context, threads or _cores())
        return _running[gguf]


def is_loaded(gguf: Path) -> bool:
    return gguf in _running


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)


def _start(gguf: Path, context: int, threads: int) -> Embedded:
    with gguf.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError("it is not a GGUF file", "For safetensors, name the model's folder.")
    key = secrets.token_urlsafe(24)
    params = xllamacpp.CommonParams()
    params.model.path, params.model_alias = str(gguf), {gguf.name}
    params.hostnames, params.api_keys, params.ui = ["127.0.0.1"], [key], False
    params.n_parallel, params.n_ctx = SLOTS, SLOTS * context
    params.cache_ram_mib, params.verbosity, params.warmup = 1024, -1, False
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        fix = "Check that the file is whole and that there is memory for it."
        raise UsageError(f"llama.cpp could not load it: {error}", fix) from error
    url = server.listening_address
    request = Request(f"{url}/v1/models", headers={"authorization": f"Bearer {key}"})
    with build_opener(ProxyHandler({})).open(request) as response:
        parameters = json.load(response)["data"][0]["meta"]["n_params"]
    return Embedded(url, key, parameters, server)


class Small(Chat):
    """A model too small to keep to a length or a format unless it is made to."""

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        if prompt.schema:
            prompt = replace(prompt, schema=_bounded(prompt.schema, "", prompt.strict))
        settings = super().settings(prompt, stream)
        if prompt.schema and prompt.strict:
            del settings["response_format"]
            settings["grammar"] = xllamacpp.json_schema_to_grammar(prompt.schema | _ONE_LINE)
        elif not prompt.schema:
            settings["grammar"] = _CLOSED_PROSE if prompt.closing else _PROSE
        # A verdict should be the likeliest one, but a second try must not repeat a rambling first.
        greedy = prompt.phase in JUDGING and (prompt.max_tokens or 0) <= SMALL_ROOM
        sampling = {"temperature": 0 if greedy else 0.6}
        return settings | sampling


class Tiny(Small):
    """One so small that it also repeats itself. The penalty would spoil a larger one's sums."""

    def settings(self, prompt: Prompt, stream: bool) -> Json:
        return super().settings(prompt, stream) | {"dry_multiplier": 0.8, "dry_penalty_last_n": 96}


def _bounded(schema: Schema, name: str, ours: bool) -> Schema:
    match schema:
        case {"properties": dict(fields)}:
            bounded = {key: _bounded(field, key, ours) for key, field in fields.items()}
            return {"additionalProperties": False, **schema, "properties": bounded}
        case _ if ours and name == "quotes":
            return {"type": "null"}  # It would invent them, and one false quote loses the reply.
        case {"type": "array", "items": dict(item)}:
            few = OBJECTIONS if ours and name == "objections" else ITEMS
            most = min(schema.get("maxItems", few), max(schema.get("minItems", 0), few))
            return {**schema, "items": _bounded(item, name, ours), "maxItems": most}
        case {"type": "string"} if name == "position" and "enum" not in schema:
            return {**schema, "maxLength": 120}
        case {"type": "string"} if ours and "enum" not in schema:
            more = f"( {_SENTENCE}){{{_MORE_SENTENCES[name]}}}" if name in _MORE_SENTENCES else ""
            return {**schema, "pattern": f"^{_SENTENCE}{more}$"}
        case {"type": "string"} if schema.keys() <= {"type", "description", "title"}:
            return {**schema, "pattern": f"^{_REST}?$"}  # A name, or at most a sentence.
    return schema
