"""Writes `runstream/events.py` from docs/openapi.json, which is itself made from the Rust types.

Run it after an event has changed. A test fails until you do.
"""

import json
import textwrap
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent
SCHEMAS = PACKAGE.parents[1] / "docs/openapi.json"
OUTPUT = PACKAGE / "python/runstream/events.py"

Schema = dict[str, Any]

ENVELOPE = ("seq", "run_id", "time", "type")
"""The fields that every event has. The others are its payload."""
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
HEADER = '''"""The types of events. To compare `event.type` tells a type checker what `event.payload` holds.

generate_events.py writes this file. Do not edit it.
"""

# fmt: off
from typing import Any, Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

from ._typed_event import TypedEvent
'''


class Module:
    """Definitions in an order in which each follows all that it uses."""

    def __init__(self, schemas: dict[str, Schema]) -> None:
        self.schemas = schemas
        self.definitions: dict[str, str] = {}

    def annotation(self, schema: Schema) -> str:
        if "$ref" in schema:
            return self.reference(schema["$ref"].rsplit("/", 1)[1])
        if "const" in schema or "enum" in schema:
            values = schema.get("enum") or [schema["const"]]
            return f"Literal[{', '.join(map(json.dumps, values))}]"
        if variants := schema.get("oneOf") or schema.get("anyOf"):
            names = [self.annotation(variant) for variant in variants]
            literals = [name[len("Literal[") : -1] for name in names if name.startswith("Literal[")]
            others = [name for name in names if not name.startswith("Literal[")]
            return " | ".join([f"Literal[{', '.join(literals)}]"] * bool(literals) + others)
        kind = schema.get("type")
        if isinstance(kind, list):
            return " | ".join(self.annotation({**schema, "type": one}) for one in kind)
        if kind == "array":
            return f"list[{self.annotation(schema['items'])}]"
        if kind == "object":
            return "dict[str, Any]"
        return "Any" if kind is None else SCALARS[kind]

    def reference(self, name: str) -> str:
        if name == "Event":  # A sub-agent's event, as `Event(…)` takes it.
            return "dict[str, Any]"
        if name not in self.definitions:
            schema = self.schemas[name]
            if "properties" in schema:
                self.record(name, schema)
            else:
                self.definitions[name] = f"{name}: TypeAlias = {self.annotation(schema)}"
        return name

    def record(self, name: str, schema: Schema, without: tuple[str, ...] = ()) -> None:
        """A `TypedDict`, or if some of its fields depend on a tag, a union of one for each tag."""
        if variants := schema.get("oneOf"):
            names = []
            for variant in variants:
                fields = {**schema["properties"], **variant["properties"]}
                [tag] = [it["const"] for it in variant["properties"].values() if "const" in it]
                names.append(tag.title() + name)
                required = schema["required"] + variant["required"]
                self.record(names[-1], {"properties": fields, "required": required}, without)
            self.definitions[name] = f"{name}: TypeAlias = {' | '.join(names)}"
            return
        lines = []
        for field, inner in schema["properties"].items():
            if field not in without:
                kind = self.annotation(inner)
                kind = kind if field in schema.get("required", ()) else f"NotRequired[{kind}]"
                lines += [f"    {field}: {kind}", *docstring(inner)]
        self.definitions[name] = "\n".join([f"class {name}(TypedDict):", *(lines or ["    pass"])])

    def event(self, kind: str, name: str) -> None:
        schema, payload = self.schemas[name], name.removesuffix("Event") + "Payload"
        self.record(payload, schema, ENVELOPE)
        lines = [f'class {name}(TypedEvent, type="{kind}"):', *docstring(schema)]
        lines += [f'    type: Literal["{kind}"]', f"    payload: {payload}"]
        self.definitions[name] = "\n".join(lines)


def docstring(schema: Schema) -> list[str]:
    text = schema.get("description", "").replace("\\", "\\\\").replace('"', "'")
    lines = textwrap.wrap(f'"""{text}"""', 96) if text else []
    return [f"    {line}" for line in lines]


def generate() -> str:
    module = Module(json.loads(SCHEMAS.read_text())["components"]["schemas"])
    mapping = module.schemas["Event"]["discriminator"]["mapping"]
    names = {kind: reference.rsplit("/", 1)[1] for kind, reference in mapping.items()}
    for kind, name in names.items():
        module.event(kind, name)
    union = "AnyEvent: TypeAlias = (\n    " + "\n    | ".join(names.values()) + "\n)\n"
    return HEADER + "\n" + "\n\n\n".join([*module.definitions.values(), union])


if __name__ == "__main__":
    OUTPUT.write_text(generate())
