"""A simulated model server, for timing an engine and for testing it under faults.

It speaks OpenAI chat completions and Anthropic messages, plain and streamed, on loopback.
It models a server's slots, prefill, cache and decoding, and the time and tokens of thinking.

  /v1/chat/completions          as vLLM: any prefix that it has seen is cached
  /openai/v1/chat/completions   with OpenAI's rules for caches, schemas and parameters
  /v1/messages                  with Anthropic's

Replies
  Free text opens with a mark, `[[q=0.62 n=17]]`: a planted quality and the call's number.
  A request with a JSON schema gets an instance of that schema, about as long as free text:
  its last top-level string, else its last string, carries the mark and most of the length.
  A request is a comparison when its schema has an enum holding "A" and "B", when it asks for
  log probabilities, or when it caps the reply at 16 tokens. The last marks in its prompt are
  then candidates A, B, ..., and the verdict follows their quality, --bias and --noise.
  A draft that is asked for its position states one. With --positions aab the first two drafts
  of each three take one position and the third another; by default all differ. A revision keeps
  the position of its draft, two lines are the same course only if they name the same number, and
  the check of a revision finds nothing wrong.
  --script overrides all this: a JSON list of {"when": TEXT, "reply": TEXT}, first match wins.

GET /stats sums up the calls, GET /calls lists them, POST /reset forgets them and the cache.
The first line printed is the base URL.
"""

import argparse
import asyncio
import json
import math
import random
import re
import socket
import string
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from aiohttp import web

from tests.support import hosted

Json = dict[str, Any]

CHARS_PER_TOKEN = 4
CACHE_BLOCK_CHARS = 16 * CHARS_PER_TOKEN
TOKENS_PER_CHUNK = 8
MARK = re.compile(r"\[\[q=([01]\.\d+) n=\d+\]\]")
WORDS = ["plan", "cost", "risk", "load", "part", "test", "team", "goal", "rate", "path", "unit"]
POSITION = "My position:"
BLANK = "<blank>"
SHORT_FIELD_TOKENS = 12
HTTP_FAULTS = {"429": "rate_limit_error", "500": "api_error", "529": "overloaded_error"}
PAID_FAULTS = ["504", "error"]
"""The reply is written and billed, and then a gateway gives up or the stream ends in an error."""
FAULTS = [
    *HTTP_FAULTS,
    *PAID_FAULTS,
    "stall",
    "cut",
    "garbage",
    "empty",
    "length",
    "think",
    "fence",
]


@dataclass
class Call:
    number: int
    model: str
    prompt: str
    started: float
    prompt_tokens: int
    kind: str = "text"
    fault: str | None = None
    reply: str = ""
    cached_tokens: int = 0
    written_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    billed: bool = False
    ended: float | None = None
    capped: bool = False
    delivered: bool = False
    logprobs: dict[str, float] = field(default_factory=dict)
    position: int | None = None


def count_tokens(text: str) -> int:
    return math.ceil(len(text) / CHARS_PER_TOKEN)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def schema_of(body: Json, prompt: str) -> Json | None:
    if in_words := re.search(r"<reply-schema>\n(.*)\n</reply-schema>", prompt):
        return dict(json.loads(in_words[1]))
    wanted: Json = body.get("response_format") or body.get("output_config", {}).get("format") or {}
    if wanted.get("type") == "json_object":
        return {"type": "object", "properties": {"answer": {"type": "string"}}}
    schema: Json | None = wanted.get("json_schema", wanted).get("schema")
    return schema


class Author:
    """Writes the reply to one call."""

    def __init__(self, call: Call, server: Server, rng: random.Random) -> None:
        self.call, self.server, self.options, self.rng = call, server, server.options, rng

    def write(self, body: Json) -> str:
        for rule in self.options.script:
            if rule["when"] in self.call.prompt:
                return str(rule["reply"])
        cap = body.get("max_completion_tokens") or body.get("max_tokens") or math.inf
        stretch = self.rng.lognormvariate(-(self.options.spread**2) / 2, self.options.spread)
        tokens = round(self.options.tokens * stretch)
        if self.call.prompt.startswith("Reply with the word: "):
            return self.call.prompt.split()[-1]
        if schema := schema_of(body, self.call.prompt):
            self.call.kind = "json"
            return self.fill(self.about_positions(self.instance(schema, schema), schema), tokens)
        if body.get("logprobs") or cap <= 16:
            return f"{self.rank(['A', 'B'])[0]}\n\n\n\n{self.words(self.options.reason_tokens)}"
        if f'"{POSITION}"' in self.call.prompt[-400:]:
            return f"{self.marked(tokens)}\n{POSITION} {self.position()}"
        return self.marked(tokens)

    def position(self, options: list[str] | None = None) -> str:
        """That of the draft which is being revised, or else the next in turn for this task."""
        shared, _, own = self.call.prompt.rpartition("<task")
        if earlier := re.search(r" n=(\d+)\]\]", own):
            self.call.position = self.server.calls[
                int(earlier[1]) % len(self.server.calls)
            ].position
        if self.call.position is None:
            turn = next(self.server.turns[shared, own.partition("</task")[0]])
            pattern = self.options.positions
            self.call.position = ord(pattern[turn % len(pattern)]) - ord("a") if pattern else turn
        taken = self.call.position
        return options[taken % len(options)] if options else f"course {taken + 1}"

    def about_positions(self, value: Any, schema: Json) -> Any:
        fields = schema.get("properties", {})
        if "position" in fields and fields.keys() & {"answer", "rewritten"}:
            self.call.kind = "json"
            value["position"] = self.position(fields["position"].get("enum"))
        elif fields.keys() == {"agree"}:
            courses = re.findall(r"course \d+", self.call.prompt)
            value["agree"] = "yes" if len(courses) > 1 and courses[-1] == courses[-2] else "no"
        elif "as_good" in fields:
            value["reason"] = self.words(SHORT_FIELD_TOKENS)
        return value

    def words(self, tokens: int) -> str:
        return " ".join(self.rng.choices(WORDS, k=max(1, tokens * CHARS_PER_TOKEN // 5)))

    def marked(self, tokens: int) -> str:
        mark = f"[[q={self.rng.random():.2f} n={self.call.number}]] "
        return mark + self.words(tokens - count_tokens(mark))

    def fill(self, value: Any, tokens: int) -> str:
        """Write out a JSON value, with words in place of its blanks."""
        text = json.dumps(value)
        if self.call.kind == "comparison":
            return re.sub(BLANK, lambda _: self.words(self.options.reason_tokens), text)
        top = [key for key in value if value[key] == BLANK] if isinstance(value, dict) else []
        if top:
            text = json.dumps({**value, top[-1]: "<main>"})
        else:
            text = "<main>".join(text.rsplit(BLANK, 1))
        text = re.sub(BLANK, lambda _: self.words(SHORT_FIELD_TOKENS), text)
        return text.replace("<main>", self.marked(tokens - count_tokens(text)))

    def rank(self, labels: list[str]) -> list[str]:
        self.call.kind = "comparison"
        qualities = [float(q) for q in MARK.findall(self.call.prompt)][-len(labels) :]
        qualities += [0.5] * (len(labels) - len(qualities))
        qualities[0] += self.options.bias
        logits = [10 * (q + self.rng.gauss(0, self.options.noise)) for q in qualities]
        total = math.log(sum(map(math.exp, logits)))
        self.call.logprobs = {label: x - total for label, x in zip(labels, logits, strict=True)}
        return sorted(labels, key=self.call.logprobs.__getitem__, reverse=True)

    def instance(self, schema: Json, root: Json) -> Any:
        while "$ref" in schema:
            schema = root["$defs"][schema["$ref"].rsplit("/", 1)[-1]]
        if "const" in schema:
            return schema["const"]
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return self.instance(options[0], root)
        if labels := self.labels(schema):
            return self.rank(labels)[0]
        if "enum" in schema:
            return schema["enum"][0]
        kind = schema.get("type", "object")
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                fields = schema.get("properties", {})
                return {name: self.instance(part, root) for name, part in fields.items()}
            case "array":
                item = schema.get("items", {"type": "string"})
                if labels := self.labels(item):
                    return self.rank(labels)
                return [self.instance(item, root) for _ in range(schema.get("minItems") or 1)]
            case "integer" | "number":
                return schema.get("maximum", schema.get("minimum", 1))
            case "boolean":
                return True
            case "null":
                return None
        limit = schema.get("maxLength")
        return self.words(SHORT_FIELD_TOKENS)[:limit] if limit else BLANK

    @staticmethod
    def labels(schema: Json) -> list[str]:
        letters = [x for x in string.ascii_uppercase if x in schema.get("enum", [])]
        return letters if letters[:2] == ["A", "B"] else []


def token_logprobs(call: Call) -> list[Json]:
    """Every token of the reply, certain of itself but for the one that gives a verdict."""
    entries = []
    for token in re.findall(r" ?\w+|\W+?", call.reply):
        odds = call.logprobs if token in call.logprobs else {token: 0.0}
        likeliest = sorted(odds, key=odds.__getitem__, reverse=True)
        top = [{"token": t, "logprob": odds[t], "bytes": None} for t in likeliest]
        entries.append({**top[likeliest.index(token)], "top_logprobs": top})
    return entries


class OpenAI:
    """The chat completions wire format."""

    ping = ""
    error = 'data: {"error": {"type": "server_error", "message": "The server had an error"}}\n\n'

    @staticmethod
    def usage(call: Call) -> Json:
        return {
            "prompt_tokens": call.prompt_tokens,
            "completion_tokens": call.output_tokens,
            "total_tokens": call.prompt_tokens + call.output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": call.cached_tokens,
                "cache_write_tokens": call.written_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": call.thinking_tokens},
        }

    @staticmethod
    def envelope(call: Call, kind: str, choices: list[Json], **rest: Any) -> Json:
        head = {"id": f"chatcmpl-{call.number}", "object": kind, "created": int(call.started)}
        return {**head, "model": call.model, "choices": choices, **rest}

    @staticmethod
    def ending(call: Call, body: Json) -> Json:
        logprobs = {"content": token_logprobs(call)} if body.get("logprobs") else None
        reason = "length" if call.capped else "stop"
        return {"index": 0, "finish_reason": reason, "logprobs": logprobs}

    def whole(self, call: Call, body: Json) -> Json:
        message = {"role": "assistant", "content": call.reply or None}
        choice = {**self.ending(call, body), "message": message}
        return self.envelope(call, "chat.completion", [choice], usage=self.usage(call))

    def frame(self, call: Call, choices: list[Json], **rest: Any) -> str:
        chunk = self.envelope(call, "chat.completion.chunk", choices, **rest)
        return f"data: {json.dumps(chunk)}\n\n"

    def opening(self, call: Call) -> str:
        return self.frame(call, [{"index": 0, "delta": {"role": "assistant", "content": ""}}])

    def piece(self, call: Call, text: str) -> str:
        return self.frame(call, [{"index": 0, "delta": {"content": text}}])

    def closing(self, call: Call, body: Json) -> str:
        frames = self.frame(call, [{**self.ending(call, body), "delta": {}}])
        if (body.get("stream_options") or {}).get("include_usage"):
            frames += self.frame(call, [], usage=self.usage(call))
        return frames + "data: [DONE]\n\n"


class Anthropic:
    """The messages wire format."""

    ping = 'event: ping\ndata: {"type": "ping"}\n\n'
    error = 'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'

    @staticmethod
    def frame(kind: str, **rest: Any) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n"

    def whole(self, call: Call, body: Json) -> Json:
        return {
            "id": f"msg_{call.number}",
            "type": "message",
            "role": "assistant",
            "model": call.model,
            "content": [{"type": "text", "text": call.reply}] if call.reply else [],
            "stop_reason": "max_tokens" if call.capped else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": call.prompt_tokens - call.cached_tokens - call.written_tokens,
                "cache_creation_input_tokens": call.written_tokens,
                "cache_read_input_tokens": call.cached_tokens,
                "output_tokens": call.output_tokens,
            },
        }

    def opening(self, call: Call) -> str:
        message: Json = {**self.whole(call, {}), "content": [], "stop_reason": None}
        block = {"type": "text", "text": ""}
        return self.frame("message_start", message=message) + self.frame(
            "content_block_start", index=0, content_block=block
        )

    def piece(self, call: Call, text: str) -> str:
        delta = {"type": "text_delta", "text": text}
        return self.frame("content_block_delta", index=0, delta=delta)

    def closing(self, call: Call, body: Json) -> str:
        whole = self.whole(call, body)
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        return (
            self.frame("content_block_stop", index=0)
            + self.frame("message_delta", delta=delta, usage=whole["usage"])
            + self.frame("message_stop")
        )


def refusal(status: int, kind: str, message: str, **headers: str) -> web.Response:
    error = {"type": kind, "code": kind, "message": message}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


SERVICES = {
    "/v1/messages": hosted.anthropic_objection,
    "/openai/v1/chat/completions": hosted.openai_objection,
}


class Server:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.slots = asyncio.Semaphore(options.slots)
        self.forget()

    def forget(self) -> None:
        self.calls: list[Call] = []
        self.cache: set[int] = set()
        self.marked_cache = hosted.MarkedCache()
        self.turns: dict[tuple[str, str], Iterator[int]] = defaultdict(count)
        self.in_flight = self.peak_in_flight = 0

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        turns = [text_of(body.get("system")), *(text_of(m["content"]) for m in body["messages"])]
        prompt = "\n".join(filter(None, turns))
        if self.options.window:
            prompt = prompt[-self.options.window * CHARS_PER_TOKEN :]
        call = Call(len(self.calls), body["model"], prompt, time.time(), count_tokens(prompt))
        self.calls.append(call)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            self.compose(call, body)
            if (refused := self.refuse(request, call, body)) is not None:
                return refused
            return await self.answer(request, call, body)
        finally:
            self.in_flight -= 1
            call.ended = time.time()

    def compose(self, call: Call, body: Json) -> None:
        rng = random.Random(f"{self.options.seed}/{call.number}")
        reply = Author(call, self, rng).write(body)
        roll = rng.random()
        for name, rate in self.options.faults.items():
            if 0 <= roll < rate:
                call.fault = name
            roll -= rate
        cap = body.get("max_completion_tokens") or body.get("max_tokens")
        if reply != "ready" and call.number >= self.options.think_from:
            call.thinking_tokens = min(self.options.thinking, cap or math.inf)
        if cap and count_tokens(reply) > (room := cap - call.thinking_tokens):
            reply, call.capped = reply[: room * CHARS_PER_TOKEN].rstrip(), True
        if call.fault == "length":
            reply, call.capped = reply[: len(reply) // 2], True
        elif call.fault == "empty":
            reply = ""
        elif call.fault == "think":
            reply = f"<think>scratch work: {{maybe}} B, or A</think>\n{reply}"
        elif call.fault == "fence" and reply.startswith("{"):
            reply = f"Here it is:\n```json\n{reply}\n```"
        call.reply, call.output_tokens = reply, count_tokens(reply) + call.thinking_tokens

    def refuse(self, request: web.Request, call: Call, body: Json) -> web.Response | None:
        options = self.options
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "")
        if options.key and key.removeprefix("Bearer ") != options.key:
            return refusal(401, "authentication_error", f"Incorrect API key: {key}")
        if (rules := SERVICES.get(request.path)) and (objection := rules(body)):
            call.fault = "400"
            return refusal(400, "invalid_request_error", objection)
        if call.model in options.dead:
            return refusal(500, "api_error", f"The model {call.model} is down")
        if call.prompt_tokens > options.context:
            limit = f"This model's maximum context length is {options.context} tokens"
            return refusal(400, "context_length_exceeded", limit)
        if self.in_flight > options.limit:
            call.fault = "429"
        if call.fault in HTTP_FAULTS:
            wait = {"retry-after": "1"} if call.fault == "429" else {}
            return refusal(int(call.fault), HTTP_FAULTS[call.fault], "Try again", **wait)
        if call.fault == "garbage":
            return web.Response(text="<html>Bad gateway</html>", content_type="text/html")
        return None

    async def answer(self, request: web.Request, call: Call, body: Json) -> web.StreamResponse:
        wire = Anthropic() if request.path.endswith("messages") else OpenAI()
        streamed = bool(body.get("stream"))
        kind = "text/event-stream" if streamed else "application/json"
        response = web.StreamResponse(headers={"content-type": kind})
        if call.fault == "stall":
            await asyncio.sleep(self.options.stall)
        async with self.slots:
            call.billed = True
            await self.prefill(call, body if request.path in SERVICES else None)
            if call.fault == "504" or (call.fault == "error" and not streamed):
                return refusal(504, "timeout_error", "The gateway gave up")
            if streamed:
                await response.prepare(request)
                await response.write(wire.opening(call).encode())
                for pause in self.thinking(call):
                    await asyncio.sleep(pause)
                    await response.write(wire.ping.encode())
                async for text in self.decode(call):
                    await response.write(wire.piece(call, text).encode())
                rest = wire.error if call.fault == "error" else wire.closing(call, body)
            else:
                writing = count_tokens(call.reply) * self.options.decode_ms / 1000
                await asyncio.sleep(sum(self.thinking(call)) + writing)
                await response.prepare(request)
                rest = json.dumps(wire.whole(call, body))
        if call.fault == "cut" and request.transport:
            request.transport.close()
            return response
        await response.write_eof(rest.encode())
        call.delivered = call.fault != "error"
        return response

    def thinking(self, call: Call) -> list[float]:
        """The silences between its pings, in seconds."""
        seconds = call.thinking_tokens * self.options.think_ms / 1000
        return [min(seconds - passed, 1) for passed in range(math.ceil(seconds))]

    async def prefill(self, call: Call, marked: Json | None) -> None:
        """`marked` is the request, where only what that marks is cached."""
        written: Any = ()
        if marked:
            read = self.marked_cache.look_up(marked, lambda text: len(text) // CHARS_PER_TOKEN)
            call.cached_tokens, call.written_tokens, written = read
        else:
            blocks, chain = [], hash(call.model)
            for end in range(CACHE_BLOCK_CHARS, len(call.prompt), CACHE_BLOCK_CHARS):
                chain = hash((chain, call.prompt[end - CACHE_BLOCK_CHARS : end]))
                blocks.append(chain)
            call.cached_tokens = 16 * sum(block in self.cache for block in blocks)
            self.cache.update(blocks)
        fresh = call.prompt_tokens - call.cached_tokens
        await asyncio.sleep((self.options.latency_ms + fresh * self.options.prefill_ms) / 1000)
        self.marked_cache.readable.update(written)

    async def decode(self, call: Call) -> AsyncIterator[str]:
        began, step = time.monotonic(), TOKENS_PER_CHUNK * CHARS_PER_TOKEN
        end = len(call.reply) // 2 if call.fault == "cut" else len(call.reply)
        for start in range(0, end, step):
            due = count_tokens(call.reply[: start + step]) * self.options.decode_ms / 1000
            if (wait := began + due - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            yield call.reply[start : start + step]

    async def stats(self, _: web.Request) -> web.Response:
        done = [call for call in self.calls if call.delivered]
        return web.json_response(
            {
                "calls": len(self.calls),
                "delivered": len(done),
                "comparisons": sum(call.kind == "comparison" for call in done),
                "faults": sum(call.fault is not None for call in self.calls),
                "peak_in_flight": self.peak_in_flight,
                "prompt_tokens": sum(call.prompt_tokens for call in done),
                "cached_tokens": sum(call.cached_tokens for call in done),
                "output_tokens": sum(call.output_tokens for call in done),
                "span_s": max(c.ended or 0 for c in done) - self.calls[0].started if done else 0,
                "serial_s": sum((call.ended or call.started) - call.started for call in done),
            }
        )

    async def list_calls(self, _: web.Request) -> web.Response:
        return web.json_response([vars(call) for call in self.calls])

    async def reset(self, _: web.Request) -> web.Response:
        self.forget()
        return web.json_response({})

    async def models(self, _: web.Request) -> web.Response:
        model = {"id": "sim", "object": "model", "max_model_len": self.options.context}
        return web.json_response({"object": "list", "data": [model]})


def fault_rates(text: str) -> dict[str, float]:
    rates = {name: float(rate) for name, rate in (p.split("=") for p in text.split(",") if p)}
    if unknown := rates.keys() - set(FAULTS):
        raise argparse.ArgumentTypeError(f"unknown faults {sorted(unknown)}; known: {FAULTS}")
    return rates


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--port", type=int, default=0, help="0 takes a free one")
    add("--seed", type=int, default=0)
    add("--slots", type=int, default=4096, help="calls served at once; the rest queue")
    add("--limit", type=int, default=10**9, help="calls in flight above which it answers 429")
    add("--context", type=int, default=131072, help="longest prompt, in tokens")
    add("--latency-ms", type=float, default=0, help="fixed cost of a call")
    add("--prefill-ms", type=float, default=0, help="per prompt token not in the cache")
    add("--decode-ms", type=float, default=0, help="per reply token")
    add("--tokens", type=int, default=400, help="mean length of a free-text reply")
    add("--thinking", type=int, default=0, help="hidden tokens before a reply, within its cap")
    add("--think-ms", type=float, default=0, help="per hidden token")
    add("--think-from", type=int, default=0, help="the number of the first call that thinks")
    add("--reason-tokens", type=int, default=60, help="length of a string in a comparison")
    add("--script", type=lambda path: json.loads(Path(path).read_bytes()), default=[])
    add("--positions", default="", help="as aab: which drafts of a task agree; by default none")
    add("--spread", type=float, default=0, help="log-normal sigma of a reply's length")
    add("--bias", type=float, default=0, help="quality that a judge adds to candidate A")
    add("--noise", type=float, default=0, help="sigma of a judge's error in quality")
    add("--faults", type=fault_rates, default={}, help=f"as 429=0.05,cut=0.02; of {FAULTS}")
    add("--stall", type=float, default=600, help="seconds that a stalled call hangs")
    add("--window", type=int, help="tokens of a prompt kept, silently, as Ollama does")
    add("--dead", action="append", default=[], help="a model that always answers 500")
    add("--key", help="the one API key accepted; a wrong one is echoed in the error")
    return parser.parse_args(arguments)


def main() -> None:
    options = parse_options()
    server = Server(options)
    app = web.Application(client_max_size=64 * 2**20)
    app.add_routes(
        [
            web.post("/v1/chat/completions", server.complete),
            *(web.post(path, server.complete) for path in SERVICES),
            web.get("/v1/models", server.models),
            web.get("/stats", server.stats),
            web.get("/calls", server.list_calls),
            web.post("/reset", server.reset),
        ]
    )
    listener = socket.create_server(("127.0.0.1", options.port), backlog=4096)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(
        app,
        sock=listener,
        print=None,
        access_log=None,
        backlog=4096,
        handler_cancellation=True,
        shutdown_timeout=0.1,
    )


if __name__ == "__main__":
    main()
