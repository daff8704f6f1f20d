"""Detect objects with an exported model: `python onnx_predict.py model.onnx photo.jpg [more.png ...]`.

It needs only numpy, onnxruntime and pillow, and prints a line of JSON for each detection that reaches its threshold.
"""

import argparse
import json

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def read_image(path):
    """Return upright RGB bytes of an 8-bit image, with white behind transparent pixels, as sparsebox reads them."""
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("images", nargs="+")
    options = parser.parse_args()

    session = onnxruntime.InferenceSession(options.model, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    names, thresholds = json.loads(metadata["class_names"]), json.loads(metadata["thresholds"])
    for path in options.images:
        boxes, scores, labels = session.run(["boxes", "scores", "labels"], {"image": read_image(path)})
        for box, score, label in zip(boxes.tolist(), scores.tolist(), labels, strict=True):
            if score >= thresholds[label]:
                print(json.dumps({"image": path, "class": names[label], "score": score, "box": box}))


if __name__ == "__main__":
    main()
