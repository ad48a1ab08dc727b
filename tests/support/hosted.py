"""The rules by which OpenAI and Anthropic refuse a request, and cache its prompt."""

import json
from dataclasses import dataclass, field

LEAST_CACHED_TOKENS = 1024
MOST_MARKS = 4
UNENFORCEABLE = {"minimum", "maximum", "minLength", "maxLength", "maxItems", "oneOf"}


def blocks_of(body):
    """Each piece of the prompt, and whether the request marks its end for the cache."""
    for content in (body.get("system") or [], *(turn["content"] for turn in body["messages"])):
        for block in [{"text": content}] if isinstance(content, str) else content:
            yield block["text"], bool({"cache_control", "prompt_cache_breakpoint"} & block.keys())


def parts_of(schema):
    if isinstance(schema, dict):
        yield schema
        inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
        for part in (*inner, *schema.get("anyOf", ()), schema.get("items")):
            yield from parts_of(part)


def is_open(part):
    kinds = part.get("type", ())
    return "object" in kinds and part.get("additionalProperties") is not False


def anthropic_objection(body):
    """Why it would answer 400, if it would."""
    if "max_tokens" not in body:
        return "max_tokens: Field required"
    if unknown := {"temperature", "top_p", "top_k", "logprobs", "response_format"} & body.keys():
        return f"{unknown.pop()}: Extra inputs are not permitted"
    if body.get("thinking", {}).get("budget_tokens", 0) >= body["max_tokens"]:
        return "`max_tokens` must be greater than `thinking.budget_tokens`"
    if sum(marked for _, marked in blocks_of(body)) > MOST_MARKS:
        return "A maximum of 4 blocks with cache_control may be provided"
    for part in parts_of(body.get("output_config", {}).get("format", {}).get("schema")):
        if is_open(part):
            return "output_config.format.schema: 'additionalProperties' must be set to false"
        if bounds := UNENFORCEABLE & part.keys():
            return f"output_config.format.schema: '{bounds.pop()}' is not supported"
    return None


def openai_objection(body):
    if "max_tokens" in body:
        return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    wanted = body.get("response_format", {}).get("json_schema", {})
    for part in parts_of(wanted.get("strict") and wanted["schema"]):
        if is_open(part) or part.get("properties", {}).keys() - set(part.get("required", ())):
            return "Invalid schema for response_format: objects must be closed, and all required"
    return None


@dataclass
class MarkedCache:
    """It holds whole prefixes that end at a mark. Another model or schema finds none of them."""

    readable: set = field(default_factory=set)

    def look_up(self, body, count_tokens):
        """The tokens read and written, and what is readable once the reply has begun."""
        form = body.get("response_format") or body.get("output_config"), body.get("thinking")
        blocks, key, size = list(blocks_of(body)), hash(json.dumps([body["model"], form])), 0
        # OpenAI marks the end of the prompt itself, unless it is told not to.
        if "max_tokens" not in body and "prompt_cache_options" not in body:
            blocks[-1] = blocks[-1][0], True
        read, marks = 0, {}
        for text, marked in blocks:
            key, size = hash((key, text)), size + count_tokens(text)
            if marked and size >= LEAST_CACHED_TOKENS:
                marks[key] = size
                read = size if key in self.readable else read
        return read, max(marks.values(), default=0) - read, marks.keys()
