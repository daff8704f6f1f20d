"""One run of an experiment. As a program, this module does the job that it reads from standard input."""

import json
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from sparsebox.data.load import load
from sparsebox.data.results import write_detections
from sparsebox.distributed.interrupts import follow_parent
from sparsebox.errors import InputError, TrainingError
from sparsebox.training import DetectionDataset
from sparsebox.training.procedure import train_stage
from sparsebox.training.run import Run
from sparsebox.training.settings import Settings
from sparsebox.training.stages import detections_of, hold_out


@dataclass(frozen=True)
class Job:
    """Train on a saved dataset, and predict on another.

    Attributes:
        truth: The dataset to predict on, unless the run only serves others.
        held_out: Train without the held-out share, as the calibration of pseudo labels does.
        needs: The runs that must finish first, by the setting that names each.
    """

    data: Path
    run: Path
    settings: Settings
    truth: Path | None
    held_out: bool
    needs: dict[str, Path]

    @property
    def result(self) -> Path:
        """The last file that the job writes."""
        return Run(self.run).model if self.truth is None else self.run / f"detections-{self.truth.name}.json"

    def do(self) -> None:
        """Do what is left of the job."""
        settings = replace(self.settings, **{name: str(run.resolve()) for name, run in self.needs.items()})  # type: ignore[arg-type]
        if not Run(self.run).model.exists():
            if settings.device != "cpu":
                torch.compiler.reset()  # The graphs of earlier jobs would count against the limit on recompiling.
            dataset = load(self.data)
            if self.held_out:
                dataset, settings = hold_out(DetectionDataset(dataset).data, settings).split("train"), settings.plain()
            train_stage(dataset, self.run, settings)
        if self.truth is not None:
            write_detections(detections_of(self.run, load(self.truth), settings), self.result)

    def as_json(self) -> str:
        """Return the text that this module reads as a program."""
        return json.dumps(asdict(self), default=str)


if __name__ == "__main__":
    follow_parent()
    given = json.load(sys.stdin)
    paths = {name: given[name] and Path(given[name]) for name in ("data", "run", "truth")}
    needs = {name: Path(run) for name, run in given["needs"].items()}
    try:
        Job(**given | paths | {"settings": Settings.of(given["settings"]), "needs": needs}).do()
    except (InputError, OSError, TrainingError) as error:
        sys.exit(str(error))
