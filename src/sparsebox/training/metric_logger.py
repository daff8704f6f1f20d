"""What a run reports: lines in the terminal, `log.jsonl` and TensorBoard."""

import json
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from sparsebox.console import log
from sparsebox.errors import counted
from sparsebox.evaluation import Scores
from sparsebox.evaluation.notes import unjudged_note
from sparsebox.run_files import LOG


class MetricLogger:
    """Sums the figures of steps into entries, each for the steps since the one before.

    Args:
        folder: Where to write; `None` in all processes but the first.
        earlier: The `state_dict` of a run that resumes. What it logged after that is dropped.
    """

    def __init__(self, folder: Path | None, steps: int, earlier: dict[str, Any] | None = None) -> None:
        earlier = earlier or {"step": 0, "entries": [], "skips": 0}
        self.steps, self.step, self.entries = steps, earlier["step"], earlier["entries"]
        self._losses: list[dict[str, float]] = []
        self._terms: Counter[str] = Counter()
        self.unreadable: dict[int, str] = {}  # since the run last resumed, as they may have been repaired
        self._skips = earlier["skips"]
        self._board = self._file = None
        if folder is not None:
            self._board = SummaryWriter(folder / "tensorboard", purge_step=self.step + 1)
            self._file = (folder / LOG).open("w", encoding="utf-8", buffering=1)
            self._file.writelines(json.dumps(entry) + "\n" for entry in self.entries)

    def skipped(self, unreadable: dict[int, str]) -> None:
        """Count the images that the next step had to skip, and name each once."""
        self._skips += len(unreadable)
        for image, cause in unreadable.items():
            if image not in self.unreadable:
                log.warning(f"Skipped an image: {cause}")
                self.unreadable[image] = cause
                self._write({"unreadable": cause})

    def add(self, losses: dict[str, float], terms: dict[str, int]) -> None:
        """Count one step."""
        self.step += 1
        self._losses.append(losses)
        self._terms.update(terms)

    def report(self, learning_rate: float, epoch: float, seconds_left: float) -> None:
        """Write an entry for the steps since the last."""
        count, terms = len(self._losses), dict(self._terms)
        losses = {name: sum(step[name] for step in self._losses) / count for name in self._losses[0]}
        total, everything = sum(losses.values()), terms.pop("all")
        self._write(
            {"learning_rate": learning_rate, "loss": {"total": total, **losses}, "terms": everything, "ignored": terms}
        )
        log.info(
            f"step {self.step:,}/{self.steps:,}  epoch {epoch:.1f}  loss {total:.3f}  {duration(seconds_left)} left"
        )
        self._losses, self._terms = [], Counter()

    def validated(self, scores: Scores, old: Collection[str]) -> None:
        """Write the scores on the validation images, and those of the `old` classes and the new ones apart."""
        groups = {"old": [name for name in scores.classes if name in old]}
        groups["new"] = [name for name in scores.classes if name not in old]
        apart = {kind: scores.mean(names)["ap50"] for kind, names in groups.items() if all(groups.values())}
        entry = {"validation": {"map": scores.map, "ap50": scores.ap50} | {f"{k}_ap50": apart[k] for k in apart}}
        if scores.left_out:
            entry["validation"]["strict_map"] = scores.strict_map
            entry["unjudged"] = {name: own.unjudged for name, own in scores.unjudged().items()}
        self._write(entry)
        words = ", ".join(f"{kind} classes {100 * ap50:.1f}" for kind, ap50 in apart.items())
        words = words and f" ({words})"
        log.info(f"validation ({scores.protocol})  mAP {100 * scores.map:.1f}  AP50 {100 * scores.ap50:.1f}{words}")
        if note := unjudged_note(scores):
            log.info(f"  {note}")

    def note(self, figures: dict[str, Any]) -> None:
        """Write other figures, such as what a review of the training images found."""
        self._write(figures)

    def summary(self) -> str:
        """Say how long the run was."""
        skips = f"; skipped an unreadable image {self._skips:,} times" if self._skips else ""
        return f"Trained for {counted(self.step, 'step')}{skips}."

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed run needs."""
        return {"step": self.step, "entries": self.entries, "skips": self._skips}

    def close(self) -> None:
        """Finish the files."""
        if self._board and self._file:
            self._board.close()
            self._file.close()

    def _write(self, figures: dict[str, Any]) -> None:
        self.entries.append({"step": self.step, **figures})
        if not (self._board and self._file):
            return
        self._file.write(json.dumps(self.entries[-1]) + "\n")
        for name, value in figures.items():
            for part, number in value.items() if isinstance(value, dict) else [("", value)]:
                if not isinstance(number, str):
                    self._board.add_scalar(f"{name}/{part}".rstrip("/"), number, self.step)


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it."""
    if seconds > 3 * 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"
