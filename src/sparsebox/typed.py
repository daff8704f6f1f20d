"""Dataclasses of settings whose fields check themselves, whether given as values or as text."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Any, Literal, Self, get_args, get_origin

from sparsebox.errors import InputError, unknown

NOTHING = ("none", "null", "~", "")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def within(default: Any, low: float, high: float = math.inf) -> Any:
    """Declare a field whose number, or each of whose numbers, lies in a closed range."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Typed:
    """Converts each field to its annotated type, and refuses a value that does not fit."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            given = getattr(self, spec.name)
            try:
                value = _convert(given, spec.type, *spec.metadata.get("range", (-math.inf, math.inf)))
            except ValueError as wanted:
                raise InputError(f"{spec.name} is {given!r}, but must be {wanted}.") from None
            object.__setattr__(self, spec.name, value)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Build from names and values."""
        cls.check_names(values)
        return cls(**values)

    @classmethod
    def check_names(cls, given: Iterable[str]) -> None:
        """Refuse a name that is no field, with its nearest match."""
        names = [spec.name for spec in fields(cls)]
        for name in given:
            if name not in names:
                raise InputError(unknown("setting", name, names))


def spelled(values: Mapping[str, Any]) -> dict[str, Any]:
    """Accept names in any case, and spelled as flags."""
    return {name.strip().lower().replace("-", "_"): value for name, value in values.items()}


def _convert(value: Any, kind: Any, low: float, high: float) -> Any:
    """Return `value` as a `kind`, or raise a ValueError that says what is wanted."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    text = str(value).strip()
    if origin is UnionType:
        return None if text.lower() in NOTHING else _convert(value, arguments[0], low, high)
    if origin is Literal:
        if text.lower() not in arguments:
            raise ValueError(f"one of {', '.join(arguments)}")
        return text.lower()
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else text.strip("[]()").split(",")
        if not items or (arguments[-1] is not ... and len(items) != len(arguments)):
            raise ValueError("a list" if arguments[-1] is ... else f"a list of {len(arguments)} numbers")
        return tuple(_convert(item, arguments[0], low, high) for item in items)
    try:
        converted = _TRUTH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise ValueError(_WORDS[kind]) from None
    if kind in (int, float) and not (low <= converted <= high and abs(converted) != math.inf):
        raise ValueError(f"at least {low}" if high == math.inf else f"between {low} and {high}")
    return converted
