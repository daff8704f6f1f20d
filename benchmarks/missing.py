"""How many of the best candidates are deleted boxes: `python benchmarks/missing.py RUN SPARSIFIED_DATA`.

The peer is cleanlab's score for overlooked boxes (`pip install cleanlab`), on the same detections. It scores only those
above a threshold, so it is tried at its own default and at lower ones.
"""

import json
import sys
from dataclasses import replace

import numpy as np
from cleanlab.object_detection.rank import compute_overlooked_box_scores

import sparsebox
from sparsebox.data import Boxes, Labels
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.found import aligned, matched, named

TOPS = (100, 250, 500)


def cleanlab_ranking(dataset, found, threshold):
    found = found[np.lexsort((found.label, found.image))]
    labels, predictions = [], []
    for image in range(len(dataset)):
        true, own = dataset.boxes_of(image), found[found.image == image]
        labels.append({"bboxes": true.xyxy, "labels": true.label})
        predictions.append(np.empty(len(dataset.classes), object))
        predictions[-1][:] = [np.c_[own.xyxy, own.score][own.label == k] for k in range(len(dataset.classes))]
    quality = compute_overlooked_box_scores(
        labels=labels, predictions=predictions, high_probability_threshold=threshold
    )
    quality = np.concatenate(quality)
    return found[np.argsort(quality, kind="stable")[: np.isfinite(quality).sum()]]


def real_among_best(dataset, ranked):
    """Count the candidates that match a deleted box of their class at IoU 0.5, each box once."""
    lost = dataset.withheld
    deleted = replace(dataset, boxes=Boxes(lost.image, lost.label, lost.xyxy), labels=Labels.empty())
    in_order = ScoredBoxes(ranked.image, ranked.label, ranked.xyxy, np.linspace(1, 0.5, len(ranked)))
    hits = (int((matched(deleted, named(in_order[:top], dataset)).matches.hit & 1).sum()) for top in TOPS)
    return {"candidates": len(ranked)} | {f"top {top}": count for top, count in zip(TOPS, hits, strict=True)}


def main(run, data):
    whole = sparsebox.load(data)
    dataset = whole.select(whole.training_rows())
    detections = sparsebox.predict(run, dataset, min_score=0.01)
    ours = sparsebox.missing(detections, dataset, min_score=0.01)
    results = {"deleted": len(dataset.withheld), "ours": real_among_best(dataset, ours.detections.boxes)}
    for threshold in (0.95, 0.5, 0.1):
        ranked = cleanlab_ranking(dataset, aligned(dataset, detections), threshold)
        results[f"cleanlab above {threshold}"] = real_among_best(dataset, ranked)
    lost, kept = (
        np.bincount(boxes.label, minlength=len(dataset.classes)) for boxes in (dataset.withheld, dataset.boxes)
    )
    results["missing share"] = {
        name: {"true": lost[k] / max(lost[k] + kept[k], 1), "estimate": ours.classes[name]["missing_share"]}
        for k, name in enumerate(dataset.classes.names)
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
