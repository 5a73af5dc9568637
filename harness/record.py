"""The bases of everything that ctexp reads as JSON or TOML, and of what it stores."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError

from ctexp.harness.errors import InputError


@contextlib.contextmanager
def validating(opening: str = "", advice: str = "") -> Iterator[None]:
    """Raises InputError with the first problem that Pydantic finds, as `key.path: cause`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))
        cause = ": ".join(filter(None, (opening, where, first["msg"])))
        raise InputError(f"{cause}. {advice}".rstrip()) from None


def _fail_fast(schema: object) -> None:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = [value for key, value in schema.items() if key != "default"]
    for part in schema if isinstance(schema, list) else ():
        _fail_fast(part)


class Parsed(BaseModel):
    """A model whose validation stops at the first bad item of each list or table.

    Pydantic would describe every one, which takes gigabytes for a malformed file of a megabyte.
    """

    model_config = ConfigDict(defer_build=True)  # Most commands use only a few of the models.

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        _fail_fast(schema := handler(source))
        return schema


class Record(Parsed):
    """A stored model. It keeps unknown keys, so that a later release's keys survive a rewrite."""

    model_config = ConfigDict(extra="allow", populate_by_name=True, serialize_by_alias=True)
