"""Compiling kernels, and running them on several cores.

Kernels release the interpreter lock and run on threads that end with the call. numba's own `parallel=True`
would start a threading layer that is not safe beside torch's, nor in a process that forks loader workers.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import TypeVar

import numba
import numpy as np

Job = TypeVar("Job")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable)

# About as many detections as fit a core's cache, and enough to be worth a thread.
BLOCK = 32_768


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the machine code on disk."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache can be written
        compiled.enable_caching()
    return compiled


def in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Return the result of each job. `NUMBA_NUM_THREADS` limits the threads."""
    threads = min(len(jobs), numba.config.NUMBA_NUM_THREADS)
    if threads <= 1:
        return [work(job) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, jobs))


def blocks(starts: np.ndarray) -> list[tuple[int, int]]:
    """Cut the groups that begin at `starts` into runs of about `BLOCK` rows, as (first, last + 1), largest first."""
    edges = [0, *(np.flatnonzero(np.diff(starts[:-1] // BLOCK)) + 1).tolist(), len(starts) - 1]
    return sorted(pairwise(edges), key=lambda run: starts[run[0]] - starts[run[1]])
