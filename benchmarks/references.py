"""The official evaluators, called on plain data. The tests compare with them too.

`lvis` and the Open Images evaluator name dependencies that they do not need here, so install them alone:

    pip install --no-deps lvis==0.5.3 tf-models-research-object-detection==2.8.0.post1
"""

import contextlib
import copy
import importlib
import io
import logging
import sys
import types
import warnings
from collections import defaultdict
from unittest import mock

import numpy as np

INSTALL = "pip install --no-deps lvis==0.5.3 tf-models-research-object-detection==2.8.0.post1"


@contextlib.contextmanager
def _old_numpy():
    """Restore the NumPy names that the references use, and silence them."""
    with (
        mock.patch.multiple(np, create=True, float=float, NAN=np.nan),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(logging.root, "handlers", [logging.NullHandler()]),
    ):
        yield


def _per_class(ids, precision):
    return {id: precision[:, :, at].mean() for at, id in enumerate(ids) if precision[0, 0, at] > -1}


def coco(truth, results):
    """Return pycocotools' twelve figures, and the AP of each category id."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with _old_numpy():
        known = COCO()
        known.dataset = {"info": {}, **copy.deepcopy(truth)}
        known.createIndex()
        evaluation = COCOeval(known, known.loadRes(copy.deepcopy(results)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats.tolist(), _per_class(evaluation.params.catIds, evaluation.eval["precision"][..., 0, -1])


def lvis(truth_file, results_file):
    """Return the thirteen figures of `lvis`, and the AP of each category id."""
    from lvis import LVISEval

    with _old_numpy():
        evaluation = LVISEval(str(truth_file), str(results_file), "bbox")
        evaluation.run()
    return list(evaluation.results.values()), _per_class(
        evaluation.params.cat_ids, evaluation.eval["precision"][..., 0]
    )


def _without_tensorflow(name):
    """Import a module of the Object Detection API, which needs TensorFlow only for what we do not call."""
    labels = types.ModuleType("label_map_util")
    labels.create_category_index = lambda categories: {category["id"]: category for category in categories}
    stubs = {module: mock.MagicMock() for module in ("tensorflow", "tensorflow.compat", "tensorflow.compat.v1")}
    stubs["object_detection.utils.label_map_util"] = labels
    sys.modules.update(stubs)
    try:
        return importlib.import_module(name)
    finally:
        for module in stubs:
            del sys.modules[module]


def expand(hierarchy, boxes, labels):
    """Return rows of boxes and of labels, as `open_images` takes them, expanded by the Challenge's own tool."""
    tool = _without_tensorflow("object_detection.dataset_tools.oid_hierarchical_labels_expansion")
    expander = tool.OIDHierarchicalLabelsExpansion(hierarchy)

    def rows(table, grow):
        lines = (line for row in table for line in grow(",".join(map(str, row))))
        return [(image, name, *map(float, rest)) for image, name, *rest in (line.split(",") for line in lines)]

    return (
        rows(boxes, lambda line: expander.expand_boxes_or_segments_from_csv(line, 1)),
        rows(labels, lambda line: expander.expand_labels_from_csv(line, 1, 2)),
    )


def open_images(boxes, labels, detections):
    """Return the Challenge's mAP, and the AP of each class that has boxes.

    Args:
        boxes: Rows of image, class, XMin, XMax, YMin, YMax and IsGroupOf.
        labels: Rows of image, class and Confidence.
        detections: Rows of image, class, Score, XMin, XMax, YMin and YMax.
    """
    module = _without_tensorflow("object_detection.utils.object_detection_evaluation")
    # Its time grows with images x classes, so it gets only the classes that have a score.
    ids = {name: id for id, name in enumerate(sorted({row[1] for row in boxes}), 1)}
    tables = [defaultdict(list) for _ in range(3)]
    for table, rows in zip(tables, (boxes, labels, detections), strict=True):
        for image, name, *numbers in rows:
            if name in ids:
                table[image].append([ids[name], *numbers])
    with _old_numpy():
        evaluator = module.OpenImagesDetectionChallengeEvaluator([{"id": id, "name": name} for name, id in ids.items()])
        for image in sorted(tables[0].keys() | tables[1].keys()):
            true, verified, found = (
                np.array(table[image], float).reshape(-1, width) for table, width in zip(tables, (6, 2, 6), strict=True)
            )
            evaluator.add_single_ground_truth_image_info(
                image,
                {
                    "groundtruth_boxes": true[:, [3, 1, 4, 2]],
                    "groundtruth_classes": true[:, 0].astype(int),
                    "groundtruth_group_of": true[:, 5].astype(bool),
                    "groundtruth_image_classes": verified[:, 0].astype(int),
                },
            )
            evaluator.add_single_detected_image_info(
                image,
                {
                    "detection_boxes": found[:, [4, 2, 5, 3]],
                    "detection_scores": found[:, 1],
                    "detection_classes": found[:, 0].astype(int),
                },
            )
        mean, *each = evaluator.evaluate().values()
    return mean, dict(zip(ids, each, strict=True))
