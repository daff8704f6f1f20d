"""The names in a run's folder, for code that must find them without importing torch."""

from pathlib import Path

MODEL, SETTINGS, RECORD, LOG = "model.safetensors", "settings.yaml", "run.json", "log.jsonl"
PSEUDO_LABELS, REPORT = "pseudo-labels.json", "report.html"
# The validation images' labels as a dataset, and the finished model's detections in them. A run may have neither.
VALIDATION_LABELS, VALIDATION_DETECTIONS = "validation-labels", "validation.json"
TRAINING_LABELS = "checkpoint-labels"  # until the run is finished
# The file that marks a folder of `compare`, and the format version of the results in it.
EXPERIMENT_MARK, RESULTS_VERSION = ".sparsebox-experiments", 1


def is_run(path: Path) -> bool:
    """Return whether a path names a run or its model, rather than detections."""
    return path.suffix == ".safetensors" or (path / MODEL).exists() or (path / RECORD).exists()


def run_folder(path: Path) -> Path:
    """Return the folder of a run that is named by its folder or by its model."""
    return path.parent if path.suffix == ".safetensors" else path
