"""A network and a dataset small enough to train in a test."""

import json

from sparsebox.experiments.demo import SETTINGS

TINY = SETTINGS | {
    "channels": 16,
    "head_width": 32,
    "short_edge": 64,
    "train_short_edge": [48, 64],
    "proposals": 20,
    "train_proposals": 20,
    "anchors": 32,
    "rois": 16,
    "max_detections": 20,
    "batch_size": 2,
    "steps": 4,
    "precision": "float32",
    "device": "cpu",
}


def entries(run):
    """Return the lines of a run's log."""
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
