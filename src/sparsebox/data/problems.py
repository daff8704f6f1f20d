"""What a reader found wrong with its input."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """One fault, or `count` faults of one kind in one file, of which `record` is the first.

    An `error` stops every command but `inspect`. A `repair` changed what was read. A `warning` changed nothing.
    """

    severity: Literal["error", "repair", "warning"]
    kind: str
    file: str
    record: str
    message: str
    count: int = 1

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, self.record]))
        more = f" ({self.count:,} like this)" if self.count > 1 else ""
        return f"{place}: {self.message}{more}"
