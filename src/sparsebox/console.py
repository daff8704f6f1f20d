"""Messages and progress bars. Both go to standard error, which leaves standard output to results."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("sparsebox")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: object) -> str:
    """Return users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))


class _Printer(logging.Handler):
    """Prints above a running progress bar, unless the program has set up logging of its own."""

    def emit(self, record: logging.LogRecord) -> None:
        if not logging.getLogger().handlers:
            stderr.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


log.addHandler(_Printer())
log.setLevel(logging.INFO)


@contextmanager
def quiet() -> Iterator[None]:
    """Drop all messages, for work that will say them again later."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def progress() -> Progress:
    """Return a bar with the time left. It shows only on a terminal, and leaves no trace."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        disable=not (stderr.is_terminal and log.isEnabledFor(logging.INFO)),
    )
