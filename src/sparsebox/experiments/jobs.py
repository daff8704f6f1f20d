"""One run of an experiment. As a program, this module does the job that it reads from standard input."""

import json
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from sparsebox.distributed.interrupts import follow_parent
from sparsebox.errors import InputError, TrainingError
from sparsebox.formats.load import load
from sparsebox.inference.predict import predict
from sparsebox.training import DetectionDataset
from sparsebox.training.settings import Settings
from sparsebox.training.stages import hold_out
from sparsebox.training.storage import Run
from sparsebox.training.train import train_stage


class Prediction(NamedTuple):
    """A saved dataset to predict on, and whether to augment it."""

    truth: Path
    tta: bool = False

    def file(self, run: Path) -> Path:
        """Return where a run's detections go."""
        return run / f"{'tta' if self.tta else 'detections'}-{self.truth.name}.json"


@dataclass(frozen=True)
class Job:
    """Train on a saved dataset, and predict on others.

    Attributes:
        held_out: Train without the held-out share, as the calibration of pseudo labels does.
        needs: The runs that must finish first, by the setting that names each.
    """

    data: Path
    run: Path
    settings: Settings
    predictions: tuple[Prediction, ...]
    held_out: bool
    needs: dict[str, Path]

    @property
    def done(self) -> bool:
        """Whether all that the job writes is there."""
        files = [wanted.file(self.run) for wanted in self.predictions] or [Run(self.run).model]
        return all(map(Path.exists, files))

    def do(self) -> None:
        """Do what is left of the job."""
        settings = replace(self.settings, **{name: str(run.resolve()) for name, run in self.needs.items()})  # type: ignore[arg-type]
        if not Run(self.run).model.exists():
            if settings.device != "cpu":
                torch.compiler.reset()  # The graphs of earlier jobs would count against the limit on recompiling.
            dataset = load(self.data)
            if self.held_out:
                dataset = hold_out(DetectionDataset(dataset).data, settings, self.run).split("train")
                settings = settings.plain()
            train_stage(dataset, self.run, settings)
        for wanted in self.predictions:
            if not (file := wanted.file(self.run)).exists():
                predict(
                    self.run, wanted.truth, file, tta=wanted.tta, device=settings.device, precision=settings.precision
                )

    def as_json(self) -> str:
        """Return the text that this module reads as a program."""
        return json.dumps(asdict(self), default=str)


if __name__ == "__main__":
    follow_parent()
    given = json.load(sys.stdin)
    paths = {name: Path(given[name]) for name in ("data", "run")}
    given["predictions"] = tuple(Prediction(Path(truth), tta) for truth, tta in given["predictions"])
    needs = {name: Path(run) for name, run in given["needs"].items()}
    try:
        Job(**given | paths | {"settings": Settings.of(given["settings"]), "needs": needs}).do()
    except (InputError, OSError, TrainingError) as error:
        sys.exit(str(error))
