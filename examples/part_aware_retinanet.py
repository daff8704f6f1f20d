"""Part-aware sampling in torchvision's RetinaNet.

Each target gets one more entry, `states`: `(K,)` values of `sparsebox.State`, as `DetectionDataset` gives them.
"""

import torch
from torchvision.models.detection import RetinaNet
from torchvision.ops import box_iou

from sparsebox.sampling import PartAware, Targets


class PartAwareRetinaNet(RetinaNet):
    """`parts` is `(K, K)` booleans: `[s, p]` says that class `p` is a part of class `s`."""

    def __init__(self, backbone, parts, **options):
        super().__init__(backbone, len(parts), **options)
        self.register_buffer("parts", parts)

    def compute_loss(self, targets, head_outputs, anchors):
        known = Targets.of(*([target[key] for target in targets] for key in ("boxes", "labels", "states")))
        ignored = PartAware(self.parts)(torch.stack(anchors), known) == 0  # (B, anchors, K)
        for spared, target, own in zip(ignored, targets, anchors, strict=True):
            if len(target["boxes"]):  # A positive target is never ignored.
                match = self.proposal_matcher(box_iou(target["boxes"], own))
                spared[match >= 0, target["labels"][match[match >= 0]]] = False
        # For a negative, a logit this low gives neither a loss nor a gradient.
        logits = head_outputs["cls_logits"].masked_fill(ignored, -1e4)
        return super().compute_loss(targets, head_outputs | {"cls_logits": logits}, anchors)
