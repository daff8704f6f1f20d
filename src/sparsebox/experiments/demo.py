"""`demo`: withhold most part labels, train with and without part-aware sampling, and compare."""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from PIL import Image

from sparsebox.console import log
from sparsebox.data import Dataset
from sparsebox.data.images import read_image
from sparsebox.evaluation import Scores, evaluate
from sparsebox.experiments.scenes import PARTS, generate
from sparsebox.files import PathLike, free_name, refuse_existing
from sparsebox.formats.convert import save
from sparsebox.inference.model import Model, load_model
from sparsebox.inference.predict import predict
from sparsebox.reports.chart_data import Entry
from sparsebox.reports.compose import View, compose
from sparsebox.reports.draw import draw_boxes, side_by_side
from sparsebox.reports.history import read_history
from sparsebox.reports.pages import save_page
from sparsebox.run_files import REPORT
from sparsebox.tools.sparsify import sparsify
from sparsebox.training.train import train

ALPHA = 0.85
CONFIDENT = 0.5
METHODS = ("baseline", "part-aware")
PART_NAMES = list(chain(*PARTS.values()))
COUNTS = {"train": 400, "test": 60}
# A network small enough to learn these scenes from random weights in about a minute.
SETTINGS: dict[str, Any] = {
    "preset": "small",
    "backbone": "test_resnet",
    "weights": "random",
    "channels": 32,
    "head_width": 128,
    "short_edge": 128,
    "train_short_edge": [128, 128],
    "proposals": 100,
    "train_proposals": 100,
    "anchors": 128,
    "rois": 64,
    "batch_size": 8,
    "steps": 400,
    "learning_rate": 3e-3,
    "warmup_steps": 30,
    "repeat_below": 0,
    "validations": 0,
}


@dataclass(frozen=True)
class Demo:
    """What the demo made: each method's VOC scores on the test scenes, side-by-side pictures, and a report."""

    folder: Path
    scores: dict[str, Scores]
    pictures: list[Path]
    report: Path


def demo(out: PathLike | None = None) -> Demo:
    """Run the demo in a new folder: by default `sparsebox-demo`, or the next free name like it."""
    folder = Path(out) if out is not None else free_name(Path("sparsebox-demo"))
    refuse_existing(folder)

    log.info(
        f"Drawing {sum(COUNTS.values())} scenes, and withholding {ALPHA:.0%} of the part labels of those to train on."
    )
    complete = generate(folder / "images", COUNTS)
    save(complete, folder / "complete")
    sparse = sparsify(complete, ALPHA, classes=PART_NAMES, out=folder / "sparse")
    (folder / "parts.yaml").write_text(yaml.safe_dump(PARTS, default_flow_style=None), encoding="utf-8")

    test, models, scores = complete.split("test"), {}, {}
    for method in METHODS:
        parts = PARTS if method == "part-aware" else None
        models[method] = load_model(train(sparse, folder / method, method=method, parts=parts, **SETTINGS))
        scores[method] = evaluate(test, predict(models[method], test, folder / f"{method}.json"), protocol="voc")
    pictures = [
        _compare(test, image, models, folder / f"comparison-{image + 1}.png") for image in range(min(4, len(test)))
    ]
    entries = [Entry(method, scores[method], read_history(folder / method)) for method in METHODS]
    page = compose(f"Demo, with {ALPHA:.0%} of the part labels withheld", entries, View(CONFIDENT, PART_NAMES))
    return Demo(folder, scores, pictures, save_page(page, folder / REPORT))


def _compare(test: Dataset, image: int, models: dict[str, Model], path: Path) -> Path:
    """Save what each model finds in one scene."""
    pixels, panels = read_image(test.path(image)), []
    for model in models.values():
        found = model(pixels, min_score=CONFIDENT)
        panels.append(draw_boxes(pixels, found.boxes, found.labels, model.class_names, found.scores))
    Image.fromarray(side_by_side(panels, [f"{method}, scores above {CONFIDENT}" for method in models])).save(path)
    return path
