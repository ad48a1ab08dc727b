"""Builders for the JSON Schemas that constrain replies."""

from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]


def record_schema(**fields: Schema) -> Schema:
    """An object in the subset of JSON Schema that every provider can enforce."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def one_of(labels: Iterable[str]) -> Schema:
    return {"type": "string", "enum": list(labels)}


STRING: Schema = {"type": "string"}
