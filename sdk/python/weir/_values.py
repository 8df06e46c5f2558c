"""A tool's arguments and results as JSON.

Text such as repr's would slip past a rule that compares with the real value. So whatever has no
faithful form becomes a mark, on which any rule that reads it fails, and so refuses.
"""

from __future__ import annotations

import dataclasses
import enum
import math
import os
from collections.abc import Mapping
from typing import Any

MOST_DEPTH = 32


def unreadable(what: str) -> dict[str, str]:
    return {"weir:unreadable": what}


def _is_text(text: str) -> bool:
    try:
        return text.isascii() or bool(str.encode(text))
    except UnicodeEncodeError:
        return False


def _is_key(key: object) -> bool:
    return isinstance(key, str) and "\0" not in key and _is_text(key)


def _plain(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_fields"):  # Pydantic's. Its model_dump can leave fields out
        return dict(value)
    return value


def to_json(given: object, within: tuple[int, ...] = ()) -> object:
    value = _plain(given)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value if _is_text(value) else unreadable("a string that is not Unicode")
    if isinstance(value, int):
        return value if -2**63 <= value < 2**63 else unreadable("an integer beyond 64 bits")
    if isinstance(value, float):
        return value if math.isfinite(value) else unreadable("a number that is not finite")
    if id(given) in within or len(within) >= MOST_DEPTH:
        return unreadable("a value that is nested too deeply")
    within += (id(given),)
    if isinstance(value, (list, tuple, set, frozenset)):
        return [to_json(item, within) for item in value]
    if isinstance(value, dict) and all(map(_is_key, value)):
        return {key: to_json(item, within) for key, item in value.items()}
    return unreadable(f"a Python {type(value).__name__}")


def args_to_json(args: Mapping[str, object]) -> dict[str, object]:
    return {name: to_json(value) for name, value in args.items()}
