"""The exceptions that users see, and help with wording them."""

import difflib
import math
from collections.abc import Iterable
from typing import SupportsInt


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the file, the record and the remedy."""


class TrainingError(RuntimeError):
    """A run cannot go on. Its last checkpoint is whole."""


class DivergedError(TrainingError):
    """A loss or a weight is no longer finite."""


def listing(items: Iterable[object], most: int = 10) -> str:
    """Join the first few items with commas, and count the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(count: SupportsInt, noun: str) -> str:
    """Write a count with its noun: 1 box, 1,200 boxes."""
    ending = "" if int(count) == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{int(count):,} {noun}{ending}"


def percent(fraction: float | None, sign: str = "", missing: str = "-") -> str:
    """Return a fraction in per cent, to one decimal, or `missing` for None and NaN. `sign` is a format's, as `+`."""
    return missing if fraction is None or math.isnan(fraction) else f"{100 * fraction:{sign}.1f}"


def unknown(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with its nearest match or else the choices."""
    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[near[0]]!r}?" if near else f"Choose from: {listing(folded.values(), 20)}."
    return f"There is no {kind} {name!r}. {hint}"
