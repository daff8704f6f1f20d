"""Doing jobs in order: in this process, or side by side in processes of their own."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sparsebox.console import log
from sparsebox.distributed import group
from sparsebox.distributed.interrupts import stop_requests
from sparsebox.errors import InputError, TrainingError
from sparsebox.experiments.jobs import Job


class _Queue:
    """The jobs that are left. One that fails takes only those that need it with it."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.waiting = [job for job in jobs if not job.done]
        self.unfinished, self.total = {job.run for job in self.waiting}, len(jobs)
        self.failures: dict[Path, str] = {}
        if len(self.waiting) < len(jobs):
            log.info(f"{len(jobs) - len(self.waiting):,} of {len(jobs):,} runs have finished already.")

    def ready(self) -> Iterator[Job]:
        for job in list(self.waiting):
            if failed := self.failures.keys() & job.needs.values():
                self.waiting.remove(job)
                self.finish(job, f"It needs {min(failed).name}, which failed.")
            elif self.unfinished.isdisjoint(job.needs.values()):
                self.waiting.remove(job)
                log.info(f"Run {self.total - len(self.waiting):,} of {self.total:,}: {job.run}")
                yield job

    def finish(self, job: Job, failure: str | None = None) -> None:
        self.unfinished.remove(job.run)
        if failure is not None:
            self.failures[job.run] = failure
            log.warning(f"{job.run.name} failed. {failure}")


def do_jobs(jobs: Sequence[Job], devices: Sequence[str], logs: Path) -> dict[Path, str]:
    """Run one job at a time for each entry of `devices`, and return why any failed."""
    queue = _Queue(jobs)
    if len(devices) > 1:
        _side_by_side(queue, list(devices), logs)
    for job in queue.ready():
        try:
            replace(job, settings=replace(job.settings, device=devices[0])).do()
            queue.finish(job)
        except (InputError, TrainingError) as error:
            queue.finish(job, str(error))
    return queue.failures


def _side_by_side(queue: _Queue, free: list[str], logs: Path) -> None:
    cores = max(1, group.cores() // len(free))
    running: dict[subprocess.Popen[bytes], tuple[Job, str, Path]] = {}
    logs.mkdir(exist_ok=True)
    with stop_requests() as stop:
        try:
            while queue.unfinished:
                while free and (job := next(queue.ready(), None)):
                    device, file = free.pop(0), logs / f"{job.run.name}.log"
                    running[_start(job, device, cores, file)] = job, device, file
                if stop.wait(0.2):
                    log.warning("Stopping the runs. The same command continues them.")
                    raise KeyboardInterrupt
                for process in [process for process in running if process.poll() is not None]:
                    job, device, file = running.pop(process)
                    last = file.read_text("utf-8", "replace").strip().rpartition("\n")[2]
                    queue.finish(
                        job, f"{last} (status {process.returncode}; see {file})" if process.returncode else None
                    )
                    free.append(device)
        finally:
            for process in running:
                process.terminate()
            for process in running:
                process.wait()


def _start(job: Job, device: str, cores: int, file: Path) -> subprocess.Popen[bytes]:
    """Start a job in a session of its own, so that Ctrl-C reaches it once, through this process, and it can save."""
    workers = job.settings.workers if job.settings.workers is not None or device == "cpu" else min(cores - 1, 12)
    job = replace(job, settings=replace(job.settings, device=device, workers=workers))
    environment = {"OMP_NUM_THREADS": str(cores)} | dict(os.environ) | {"PYTHONIOENCODING": "utf-8"}
    with file.open("ab") as output:
        command = [sys.executable, "-P", "-m", Job.__module__]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment, start_new_session=True
        )
    assert process.stdin
    with process.stdin:
        process.stdin.write(job.as_json().encode())
    return process
