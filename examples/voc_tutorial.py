"""From downloading VOC2012 to mAP: `python examples/voc_tutorial.py [VOC_FOLDER] [--out DIR] [--val N] [--steps N]`."""

import argparse
from pathlib import Path

import sparsebox
from sparsebox.training import DetectionDataset, DetectionLoader


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", nargs="?", type=Path, help="a VOC folder; by default VOC2012 is downloaded")
    parser.add_argument("--out", type=Path, default=Path("tutorial"))
    parser.add_argument("--val", default="5000", help="how many images to hold out, or their share")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args(arguments)
    out = options.out

    if options.voc is None:
        sparsebox.fetch("voc2012", out=out / "voc2012")
    data = sparsebox.split(options.voc or out / "voc2012", split="trainval", val=options.val)
    print(data)

    # The annotations are flat arrays, and PyTorch's own kinds of dataset and loader serve them.
    boxes = data.boxes_of(0)
    print(data.path(0).name, [data.classes.names[label] for label in boxes.label], boxes.xyxy, sep="\n")
    batch = next(iter(DetectionLoader(DetectionDataset(data, "train"), batch_size=4, short_edge=(224, 352))))
    print("A batch:", tuple(batch.images.shape), "with boxes", tuple(batch.targets.boxes.shape))

    print("Drawn:", *sparsebox.show(data, out=out / "pictures", count=4))
    print("The IoU of each box with each, moved by 10 pixels:", sparsebox.iou(boxes.xyxy, boxes.xyxy + 10), sep="\n")

    run = sparsebox.train(data, out / "run", steps=options.steps)
    scores = sparsebox.evaluate(data, sparsebox.predict(run, data, split="val"), protocol="voc", split="val")
    for name, point in scores.at(0.5).items():
        print(f"{name:12} AP {scores.classes[name]:.3f}  precision {point.precision:.3f}  recall {point.recall:.3f}")
    print(f"mAP {scores.map:.3f}")
    return scores


if __name__ == "__main__":
    main()
