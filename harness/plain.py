"""Turns the models of a run into the plain lists and dicts that results.json holds."""

import functools

from ctexp.harness.findings import Frame
from ctexp.harness.record import Record
from ctexp.harness.results import Cell, is_block_key

_ALWAYS_WRITTEN = {"reason", "breaks_claim", "findings", "function", "file", "line"}


def to_plain(record: object) -> object:
    """Returns JSON-ready data, without the optional keys that hold nothing."""
    frames: dict[int, object] = {}  # Thousands of stacks may share one.

    def plain(value: object) -> object:
        if type(value) is Frame:
            return frames.get(id(value)) or frames.setdefault(id(value), keys_of(value))
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        return keys_of(value) if isinstance(value, Record) else value

    def keys_of(record: Record) -> dict[str, object]:
        written, always = _written_names(type(record))
        own = {
            written[name]: plain(value)
            for name, value in vars(record).items()
            if value is not None or name in always
        }
        for name, value in (record.model_extra or {}).items():
            if value is not None or not (isinstance(record, Cell) and is_block_key(name)):
                own[name] = plain(value)
        return own

    return plain(record)


@functools.cache
def _written_names(model: type[Record]) -> tuple[dict[str, str], set[str]]:
    """Returns each field's key in the file, and the fields that are written even if null."""
    fields = model.model_fields
    required = {name for name, field in fields.items() if field.is_required()}
    return {name: field.alias or name for name, field in fields.items()}, required | _ALWAYS_WRITTEN
