"""Stopping at a moment of our own choosing."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def kept_handlers() -> Iterator[Callable[[], None]]:
    """Put back the handlers of signals afterwards, or as soon as the yielded function is called."""
    numbers = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]
    usual = {number: signal.getsignal(number) for number in numbers if _may_handle()}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    try:
        yield restore
    finally:
        restore()


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into an event, so that the caller can save. A second acts as usual."""
    stop = threading.Event()
    with kept_handlers() as restore:

        def request(*_: object) -> None:
            stop.set()
            restore()

        for number in _STOPS if _may_handle() else ():
            signal.signal(number, request)
        yield stop


def follow_parent() -> None:
    """Ask this process to stop when the one that started it is killed, so that it does not hold its run forever."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def leave_stopping_to_parent() -> None:
    """In a loader worker, ignore the Ctrl-C or SIGTERM that a whole job gets, since the parent needs it to save.

    The parent's own SIGTERM still ends it. Only some systems, Linux among them, say who sent a signal.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not hasattr(signal, "sigwaitinfo"):
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    signal.signal(signal.SIGTERM, lambda *_: None)  # for a thread that some library started earlier

    def watch() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _may_handle() -> bool:
    return threading.current_thread() is threading.main_thread()
