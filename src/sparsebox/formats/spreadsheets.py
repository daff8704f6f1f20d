"""Users' text in CSV files. A spreadsheet would run a cell that starts like a formula, unless an apostrophe leads."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from sparsebox.files import new_file

_ACTIVE = r"(?='|\s*[=+@-]|[\t\r])"


def escaped(text: str) -> str:
    """Return text that stays text in a spreadsheet."""
    return re.sub(f"^{_ACTIVE}", "'", text)


def unescaped(cell: str) -> str:
    """Undo `escaped`."""
    return re.sub(f"^'{_ACTIVE}", "", cell)


def write_sheet(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write a new CSV file for people to open. The BOM makes Excel read names as UTF-8."""
    with new_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([escaped(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
