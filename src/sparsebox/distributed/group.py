"""The processes that `torchrun` started. A process that has joined none is a group of one."""

import atexit
import gc
import logging
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from sparsebox.console import log
from sparsebox.errors import InputError, TrainingError

T = TypeVar("T")

# The others wait while the first scores a large validation set or filters pseudo labels.
_PATIENCE = timedelta(hours=2)
_messages: Any = None  # a gloo group, so that agreeing on plain values never waits for a GPU


def join(share_callers: bool = True) -> None:
    """Join the other processes, if `torchrun` started any. From then on only the first one logs.

    Args:
        share_callers: Join even if the calling program has set up a process group for its own ends.
    """
    global _messages
    if _messages is not None or int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ:
        return
    if not distributed.is_initialized():
        on_gpu = torch.cuda.is_available()
        if on_gpu:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        backend = "cpu:gloo,cuda:nccl" if on_gpu and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)
    elif not share_callers:
        return
    _messages = distributed.new_group(backend="gloo", timeout=_PATIENCE)
    atexit.register(_leave)
    if rank():
        log.setLevel(logging.ERROR)


def _leave() -> None:
    """Let go of the groups while Python still runs. A gloo thread that outlives it aborts the process."""
    global _messages
    _messages = None
    gc.collect()


def rank() -> int:
    """Return this process's number, from 0."""
    return 0 if _messages is None else distributed.get_rank()


def size() -> int:
    """Return the number of processes."""
    return 1 if _messages is None else distributed.get_world_size()


def cores() -> int:
    """Return this process's share of the cores that it may use on this machine."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, usable // (1 if _messages is None else int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def everyone(value: T) -> list[T]:
    """Return each process's value, in order. All must call this."""
    if _messages is None:
        return [value]
    values: list[Any] = [None] * size()
    distributed.all_gather_object(values, value, _messages)
    return values


def first(action: Callable[[], T]) -> T:
    """Act in the first process alone, and give all of them its result or its error. All must call this.

    Whatever writes a file, or decides by one that is about to change, goes through here.
    """
    if _messages is None:
        return action()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = action()
        except (InputError, OSError, TrainingError) as error:
            outcome[1] = error
    distributed.broadcast_object_list(outcome, 0, _messages)
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]
