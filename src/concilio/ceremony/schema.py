"""JSON Schemas, generated from the models that do the reading and writing."""

from typing import Any

from concilio.ceremony.model import Ceremony

Schema = dict[str, Any]
DIALECT = "https://json-schema.org/draft/2020-12/schema"
SHORT_FORMS = {"Participant": "string", "Validator": "string", "Judge": "boolean"}


def ceremony_schema() -> Schema:
    """The models describe the long spelling of everything. An editor must accept the others."""
    schema = Ceremony.model_json_schema()
    parts = schema["$defs"]
    dotted = {f"provider.{name}": it for name, it in parts["Provider"]["properties"].items()}
    for config in (part["properties"] for part in parts.values()):
        if "provider" in config:
            config |= {"agent.kind": config["agent_kind"], **dotted}
    parts["Contract"]["properties"]["json_schema"]["anyOf"].append({"type": "string"})
    schema["properties"]["version"]["anyOf"].append({"type": "number"})
    for name in ("guards", "outputs"):
        entries = schema["properties"][name]
        [entry] = entries.pop(
            "patternProperties", {"": entries.get("additionalProperties")}
        ).values()
        entries |= {
            "properties": {"description": {}},
            "patternProperties": {"^x-": {}},
            "additionalProperties": {"anyOf": [entry, {"type": "null"}]},
        }
    for name, part in [("Ceremony", schema), *parts.items()]:
        part["patternProperties"] = {"^x-": {}}
        if name in SHORT_FORMS:
            part["type"] = ["object", SHORT_FORMS[name]]
        for field in part["properties"].values():
            field.pop("title", None)
            if field.get("items", {}).get("type") == "string":
                field["type"] = ["array", "string"]
    return {"$schema": DIALECT, **schema}
