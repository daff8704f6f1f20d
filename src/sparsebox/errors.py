"""The exceptions that users see, and help with wording them."""

import difflib
from collections.abc import Iterable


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


def unknown(kind: str, name: object, choices: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with its nearest match or else the choices."""
    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[near[0]]!r}?" if near else f"Choose from: {listing(folded.values(), 20)}."
    return f"There is no {kind} {name!r}. {hint}"
