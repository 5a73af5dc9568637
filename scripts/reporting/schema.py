"""The JSON Schema of results.json, generated from the model."""

from typing import Any

from pydantic.json_schema import models_json_schema

from ctexp.harness import plugins
from ctexp.harness.record import Record
from ctexp.harness.results import SCHEMA, Block, Cell
from ctexp.scripts.papers.stored import PaperResults


def json_schema() -> dict[str, Any]:
    """Returns the schema. It admits unlisted keys, since a later release may add some."""
    blocks = {each.name: each.block for each in plugins.engines() if each.block is not Block}
    models: list[type[Record]] = [PaperResults, Cell, *dict.fromkeys(blocks.values())]
    references, schema = models_json_schema([(model, "validation") for model in models])
    schema["$defs"][Cell.__name__]["allOf"] = [
        {"if": {"properties": {"engine": {"const": name}}}, "then": references[block, "validation"]}
        for name, block in blocks.items()
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"ctexp's results.json, schema {SCHEMA}",
        **references[PaperResults, "validation"],
        **schema,
    }
