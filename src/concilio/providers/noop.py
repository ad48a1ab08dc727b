"""`noop`: a deterministic echo, for trying a ceremony's flow without a model."""

import json
import re
from typing import Any

from concilio.ports import OnProgress, Reply
from concilio.prompts.prompt import Prompt
from concilio.text.json_schema import Schema
from concilio.text.strings import excerpt
from concilio.values import Tokens

_ECHOED = re.compile(r"<(task|perspective|question)\b[^>]*>\n\Z")


class Noop:
    """It raises no objections and always names the first answer, so every contest is a tie."""

    async def ask(self, prompt: Prompt, heard: OnProgress | None = None) -> Reply:
        quoted = zip(prompt.own, prompt.own[1:], strict=False)
        echo = " / ".join(excerpt(text, 200) for tag, text in quoted if _ECHOED.search(tag))
        text = f"[noop] {echo}"
        if prompt.schema:
            text = json.dumps(_instance(prompt.schema, prompt.schema, text), ensure_ascii=False)
        return Reply(text, served_by="noop", tokens=Tokens(input=0, output=0, cached=0))


def _instance(schema: Any, root: Schema, text: str, depth: int = 0) -> Any:
    """The least value that fits the schema."""
    match schema:
        case _ if depth > 8:
            return None
        case {"$ref": str(pointer)}:
            target: Any = root
            for part in pointer.split("/")[1:]:
                target = target.get(part, {})
            return _instance(target, root, text, depth + 1)
        case {"const": value} | {"enum": [value, *_]}:
            return value
        case {"anyOf": [option, *_]} | {"oneOf": [option, *_]}:
            return _instance(option, root, text, depth + 1)
        case {"type": "object"} | {"properties": _}:
            fields = schema.get("properties", {})
            names = schema.get("required", fields)
            return {name: _instance(fields.get(name), root, text, depth + 1) for name in names}
        case {"type": "array"}:
            items = range(min(schema.get("minItems", 0), 16))
            return [_instance(schema.get("items"), root, text, depth + 1) for _ in items]
        case {"type": "integer" | "number"}:
            return schema.get("maximum", schema.get("minimum", 0))
        case {"type": "null"}:
            return None
        case {"type": "boolean"}:
            return True
    return text
