"""Writes the JSON Schemas in ortdiff/schemas, from the code that reads each kind of file."""

import json
from pathlib import Path
from typing import Any

import msgspec

from ortdiff.results.result import Result
from ortdiff.targets import matrix_file
from ortdiff.targets.limits import PARSERS

FOLDER = Path(__file__).resolve().parent.parent / "ortdiff" / "schemas"
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def _one_or_many(*kinds: str) -> dict[str, Any]:
    return {"type": [*kinds, "array"], "items": {"type": list(kinds)}}


def schemas() -> dict[str, dict[str, Any]]:
    setting = _one_or_many("boolean", "integer", "string")
    properties = {
        **{key: _one_or_many("string") for key in matrix_file.LISTS},
        **{key: {"type": "string"} for key in matrix_file.TEXTS},
        **{key: {"type": ["number", "string"]} for key in PARSERS},
        "exit_check": {"type": "boolean"},
        "settings": {"type": "object", "additionalProperties": {"anyOf": [setting, {"type": "object"}]}},
    }
    matrix = {
        "title": "ortdiff matrix",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "anyOf": [{"required": ["scenarios"]}, {"required": ["command"]}],
    }
    return {"matrix": _DIALECT | matrix, "result": _DIALECT | msgspec.json.schema(Result)}


if __name__ == "__main__":
    for name, schema in schemas().items():
        (FOLDER / f"{name}.schema.json").write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
