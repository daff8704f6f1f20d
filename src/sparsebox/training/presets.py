"""Named recipes. Each lists where it departs from the defaults of `Settings`, which are the paper's for sparse COCO."""

from typing import Any

_OURS = {"optimizer": "adamw", "weight_decay": 0.05, "clip_norm": 5, "schedule": "cosine", "colour_jitter": 0.3}

PRESETS: dict[str, dict[str, Any]] = {
    "small": _OURS
    | {
        "backbone": "resnet18.a1_in1k",
        "channels": 64,
        "head_width": 256,
        "anchor_scales": [4],
        "short_edge": 288,
        "long_edge": 480,
        "train_short_edge": [224, 352],
        "proposals": 300,
        "train_proposals": 300,
        "rois": 128,
        "batch_size": 4,
        "epochs": 4,
        "min_steps": 1000,
        "learning_rate": 8e-4,
        "backbone_rate": 0.1,
        "warmup_steps": 100,
        "repeat_below": 0.5,
        "validations": 4,
    },
    "standard": _OURS
    | {
        "backbone": "resnet50.a1_in1k",
        "train_short_edge": [480, 800],
        "batch_size": 8,
        "epochs": 24,
        "min_steps": 3000,
        "learning_rate": 2e-4,
        "backbone_rate": 0.25,
    },
    "paper-coco": {"backbone": "resnet50.tv_in1k", "steps": 90_000},
    "paper-oid": {"backbone": "seresnext50_32x4d", "epochs": 12, "schedule": "cosine"},
    "competition": {
        "backbone": "senet154",
        "context": True,
        "anchor_scales": [8, 11.3],
        "anchor_ratios": [0.33, 0.5, 1, 2, 3],
        "epochs": 16,
        "schedule": "cosine",
    },
}
