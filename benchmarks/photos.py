"""JPEG files of mixed sizes with boxes, made from the demo's scenes."""

from dataclasses import replace

import numpy as np
from PIL import Image

from sparsebox.experiments.scenes import generate

SIZES = np.array([(480, 640), (427, 640), (640, 480), (375, 500), (640, 427), (612, 612)])  # COCO's commonest


def photos(folder, count):
    """Return a dataset of this many, with the grain that makes a photograph slow to decode."""
    scenes, random = generate(folder, {"train": count}), np.random.default_rng(0)
    sizes = SIZES[random.choice(len(SIZES), count, p=[0.35, 0.25, 0.12, 0.13, 0.1, 0.05])]
    for image, (height, width) in enumerate(sizes.tolist()):
        pixels = np.asarray(Image.open(scenes.path(image)).resize((width, height))) + random.normal(
            0, 6, (height, width, 1)
        )
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(scenes.path(image), quality=92)
    scale = np.tile((sizes / scenes.images.size)[:, ::-1], 2)[scenes.boxes.image]
    boxes = replace(scenes.boxes, xyxy=scenes.boxes.xyxy * scale)
    return replace(scenes, images=replace(scenes.images, size=sizes), boxes=boxes)
