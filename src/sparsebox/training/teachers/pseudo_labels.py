"""Teachers, which supply boxes that the labels lack. One flagged `ignore` is only ignored; the rest are positive."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparsebox.boxes import iou
from sparsebox.console import log
from sparsebox.data import Boxes, Dataset, State
from sparsebox.data.detections import ScoredBoxes
from sparsebox.distributed import group
from sparsebox.errors import InputError, listing
from sparsebox.evaluation import Scores
from sparsebox.evaluation.found import aligned, matched, named
from sparsebox.files import read_text, write_json
from sparsebox.formats.detection_files import write_detections
from sparsebox.inference.predictor import MIN_SCORE
from sparsebox.run_files import PSEUDO_LABELS, is_run, run_folder
from sparsebox.training.classes import known_before
from sparsebox.training.settings import MACHINE_SETTINGS, Settings
from sparsebox.training.stages import Stage, detections_of, hold_out
from sparsebox.training.storage import Run
from sparsebox.training.teachers.thresholds import Threshold, fit_thresholds

_THRESHOLDS = "thresholds.json"
SAME_OBJECT_IOU = 0.8  # Algorithm 2, line 6


def extra_boxes(dataset: Dataset, settings: Settings, folder: Path, stage: Stage) -> Boxes | None:
    """Return the boxes of the method's teacher, if it has one. Pseudo labels are made unless the run has them."""
    if "pseudo-label" in settings.methods and not group.first((folder / PSEUDO_LABELS).exists):
        _make_pseudo_labels(dataset, settings, folder, stage)
    return known_extra_boxes(dataset, settings, folder)


def known_extra_boxes(dataset: Dataset, settings: Settings, folder: Path) -> Boxes | None:
    """Return the teacher's boxes without training. The oracles here are all that learn from `Dataset.withheld`."""
    if "pseudo-label" in settings.methods:
        return _read_pseudo_labels(dataset, folder)
    if "oracle-ignore" in settings.methods:
        return replace(dataset.withheld, ignore=np.ones(len(dataset.withheld), bool))
    if "oracle-positive" in settings.methods:
        return replace(dataset.withheld, ignore=dataset.withheld.regions)
    return None


def check_teacher(dataset: Dataset, settings: Settings) -> None:
    """Refuse a teacher that has nothing to give, before any training."""
    if settings.methods & {"oracle-ignore", "oracle-positive"} and not len(dataset.withheld):
        raise InputError("An oracle needs the boxes that `sparsebox sparsify` deleted, and this data has none.")
    if "pseudo-label" not in settings.methods:
        if settings.teacher:
            raise InputError("Only pseudo labels use a teacher. Add --method pseudo-label, or leave out --teacher.")
        return
    if not (dataset.gaps() & ~known_before(dataset.classes, settings)).any():
        kind = "new class" if settings.from_run else "class"
        raise InputError(
            f"Pseudo labels can never fire: every {kind} is verified in every training image. If the labels have gaps, "
            "say so with --incomplete or --partial."
        )
    if settings.teacher:
        teacher = Path(settings.teacher)
        if not teacher.exists():
            raise InputError(f"The teacher {teacher} does not exist. Give a finished run or a detections file.")
        if is_run(teacher):
            _found_by(teacher, dataset.select(np.arange(1)), settings)
            return
        try:
            aligned(dataset, teacher)
        except InputError as error:
            advice = (
                "A teacher's file takes no options: `sparsebox.read_detections` and `write_detections` convert one."
            )
            raise InputError(f"{error} {advice}") from None


def filter_pseudo_labels(dataset: Dataset, found: ScoredBoxes, thresholds: np.ndarray) -> ScoredBoxes:
    """Algorithm 2, lines 1 to 7: keep the sure detections of unverified classes that are no boxed object."""
    found = found[found.score >= thresholds[found.label]]
    found = found[dataset.states_at(found.image, found.label) < State.ABSENT]
    found = found[np.argsort(found.image, kind="stable")]
    images, starts, counts = np.unique(found.image, return_index=True, return_counts=True)
    fresh = np.ones(len(found), bool)
    for image, rows in zip(images, map(slice, starts, starts + counts), strict=True):
        fresh[rows] = ~(iou(found.xyxy[rows], dataset.boxes_of(image).xyxy) > SAME_OBJECT_IOU).any(1)
    return found[fresh]


def _make_pseudo_labels(dataset: Dataset, settings: Settings, folder: Path, stage: Stage) -> None:
    teacher = Path(settings.teacher or folder / "teacher")
    if not group.first((folder / _THRESHOLDS).exists):
        fitted = _thresholds(dataset, settings, folder, stage)
        group.first(lambda: write_json(folder / _THRESHOLDS, fitted))
    if not settings.teacher:
        log.info("Training the teacher on all images.")
        stage(dataset, teacher, settings.plain())
    lowest = np.minimum(_saved(folder, "ignore", dataset), _saved(folder, "positive", dataset))
    kept = filter_pseudo_labels(dataset, _found_by(teacher, dataset, settings, min(1, lowest.min())), lowest)
    group.first(lambda: write_detections(named(kept, dataset), folder / PSEUDO_LABELS))


def _read_pseudo_labels(dataset: Dataset, folder: Path) -> Boxes:
    found = aligned(dataset, folder / PSEUDO_LABELS, trust_ids=True)  # By design, none of them hits a box.
    sure = found.score >= _saved(folder, "positive", dataset)[found.label]
    counts = f"{len(found):,} in {len(np.unique(found.image)):,} images, {sure.sum():,} of them positive"
    log.info(f"Pseudo labels: {counts}. They are in {folder / PSEUDO_LABELS}")
    if not len(found):
        log.warning(f"No detection passed the thresholds in {folder / _THRESHOLDS}, so the teacher changes nothing.")
    return Boxes(found.image, found.label, found.xyxy, ignore=~sure)


def _thresholds(dataset: Dataset, settings: Settings, folder: Path, stage: Stage) -> dict[str, dict[str, dict]]:
    """Return, for ignoring and for positives, each class's threshold."""
    fitted = {}
    if settings.pseudo_threshold is not None:
        fitted["ignore"] = dict.fromkeys(dataset.classes.names, Threshold(settings.pseudo_threshold, "uniform"))
    if precisions := settings.fitted_precisions():
        scores = _held_out_scores(dataset, settings, folder, stage)
        fitted |= {use: fit_thresholds(scores, precision) for use, precision in precisions.items()}
    for use, thresholds in fitted.items():
        for basis in dict.fromkeys(threshold.basis for threshold in thresholds.values()):
            own = {name: threshold.score for name, threshold in thresholds.items() if threshold.basis == basis}
            words = (f"{name} {'none' if score is None else f'{score:.2g}'}" for name, score in own.items())
            log.info(f"Thresholds ({use}; {basis}): {listing(words)}")
    return {use: {name: value._asdict() for name, value in thresholds.items()} for use, thresholds in fitted.items()}


def _held_out_scores(dataset: Dataset, settings: Settings, folder: Path, stage: Stage) -> Scores:
    """Score a model that has not seen the held-out images: the teacher if it is a stranger, else a run on the rest."""
    calibration = Path(settings.calibration or folder / "calibration")
    divided, judged = hold_out(dataset, settings, calibration), Path(settings.teacher or folder / "teacher")
    held_out, run = divided.split("val"), Run(run_folder(judged))
    if not settings.teacher or run.has_seen(held_out):
        # Thresholds carry over only between models of one recipe.
        machine = {name: getattr(settings, name) for name in MACHINE_SETTINGS}
        recipe = replace(run.saved_settings(), **machine) if settings.teacher else settings
        judged = calibration
        log.info(f"Training on {1 - settings.holdout:.0%} of the images, to fit thresholds on the others.")
        stage(divided.split("train"), judged, recipe.plain())
    if is_run(judged):
        return matched(held_out, detections_of(judged, held_out, settings))
    found, rows = _found_by(judged, dataset, settings), divided.rows("val")
    found = found[np.isin(found.image, rows)]
    return matched(held_out, named(replace(found, image=np.searchsorted(rows, found.image)), held_out))


def _found_by(source: Path, dataset: Dataset, settings: Settings, min_score: float = MIN_SCORE) -> ScoredBoxes:
    return aligned(dataset, detections_of(source, dataset, settings, min_score) if is_run(source) else source)


def _saved(folder: Path, use: str, dataset: Dataset) -> np.ndarray:
    """Return each class's threshold for one use, which is infinite where it has none."""
    thresholds = json.loads(read_text(folder / _THRESHOLDS)).get(use, {})
    scores = (thresholds.get(name, {}).get("score") for name in dataset.classes.names)
    return np.array([np.inf if score is None else score for score in scores])
