"""Seeded datasets of any size, in the layouts of Open Images, COCO, VOC and YOLO."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

WIDTH, HEIGHT = 640, 480


def boxes(images, per_image, classes):
    """Return each box's image, its class from a long tail, and its corners as fractions."""
    rng = np.random.default_rng(0)
    count = round(images * per_image)
    image = np.sort(np.concatenate([np.arange(images), rng.integers(images, size=count - images)]))
    odds = 1 / np.arange(1, classes + 1)
    size = rng.uniform(0.02, 0.5, (count, 2))
    corner = rng.random((count, 2)) * (1 - size)
    return image, rng.choice(classes, count, p=odds / odds.sum()), np.hstack([corner, corner + size])


def open_images(folder, images):
    """Write the 13 columns of V4's training boxes, 14 for every 1.7 images, and five image-level labels an image."""
    rng = np.random.default_rng(1)
    image, label, corners = boxes(images, 14 / 1.7, 600)
    ids = pa.array([f"{id:016x}" for id in np.sort(rng.integers(2**63, size=images))])
    mids = pa.array([f"/m/0{index:04x}" for index in range(600)])

    def write(name, image, label, confidence, more):
        source = pa.repeat("xclick", len(image))
        columns = {"ImageID": ids.take(image), "Source": source, "LabelName": mids.take(label)}
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns | {"Confidence": confidence} | more), folder / name, options)

    more = dict(zip(("XMin", "XMax", "YMin", "YMax"), corners.round(6).T[[0, 2, 1, 3]], strict=True))
    for flag in ("IsOccluded", "IsTruncated", "IsGroupOf", "IsDepiction", "IsInside"):
        more[flag] = (rng.random(len(image)) < 0.06).astype(np.int8)
    write("train-bbox.csv", image, label, np.ones(len(image), np.int8), more)
    image, label, _ = boxes(images, 5, 600)
    write("train-labels.csv", image, label, rng.integers(2, size=len(image), dtype=np.int8), {})


def coco(folder, images, points=24):
    """Write `instances.json` with COCO's 7.3 boxes an image, each with a polygon of so many points."""
    image, label, corners = boxes(images, 7.3, 80)
    corners *= [WIDTH, HEIGHT, WIDTH, HEIGHT]
    bboxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2).tolist()
    polygons = np.random.default_rng(1).uniform(0, HEIGHT, (len(image), 2 * points)).round(2).tolist()
    rows = zip(image.tolist(), label.tolist(), bboxes, polygons, strict=True)
    document = {
        "images": [{"id": id, "file_name": f"{id:012}.jpg", "width": WIDTH, "height": HEIGHT} for id in range(images)],
        "categories": [{"id": id, "name": f"class {id}", "supercategory": "thing"} for id in range(80)],
        "annotations": [
            {"id": id, "image_id": image, "category_id": label, "bbox": box, "area": round(box[2] * box[3], 4)}
            | {"iscrowd": 0, "segmentation": [polygon] if points else []}
            for id, (image, label, box, polygon) in enumerate(rows, 1)
        ],
    }
    (folder / "instances.json").write_text(json.dumps(document))


def voc(folder, images):
    """Write `Annotations/` with VOC's three objects an image, and `JPEGImages/`."""
    for name, own in _per_image(folder, images, "JPEGImages", "Annotations"):
        objects = "".join(
            f"\t<object>\n\t\t<name>class{label}</name>\n\t\t<pose>Left</pose>\n\t\t<truncated>0</truncated>\n"
            "\t\t<difficult>0</difficult>\n\t\t<bndbox>\n"
            f"\t\t\t<xmin>{x1 * WIDTH:.0f}</xmin>\n\t\t\t<ymin>{y1 * HEIGHT:.0f}</ymin>\n"
            f"\t\t\t<xmax>{x2 * WIDTH:.0f}</xmax>\n\t\t\t<ymax>{y2 * HEIGHT:.0f}</ymax>\n\t\t</bndbox>\n\t</object>\n"
            for label, (x1, y1, x2, y2) in own
        )
        (folder / "Annotations" / f"{name}.xml").write_text(
            f"<annotation>\n\t<folder>VOC</folder>\n\t<filename>{name}.jpg</filename>\n\t<size>\n"
            f"\t\t<width>{WIDTH}</width>\n\t\t<height>{HEIGHT}</height>\n\t\t<depth>3</depth>\n\t</size>\n"
            f"\t<segmented>0</segmented>\n{objects}</annotation>\n"
        )


def yolo(folder, images):
    """Write `labels/` with three boxes an image, `images/` and `classes.txt`."""
    (folder / "classes.txt").write_text("".join(f"class{label}\n" for label in range(20)))
    for name, own in _per_image(folder, images, "images", "labels"):
        rows = ((label, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1) for label, (x1, y1, x2, y2) in own)
        text = "".join("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)
        (folder / "labels" / f"{name}.txt").write_text(text)


def crowded(folder, images):
    """Write a COCO file with 50 boxes an image. All images are one tiny file, so an epoch is mostly annotations."""
    Image.new("RGB", (32, 32)).save(folder / "picture.jpg")
    image, label, corners = boxes(images, 50, 80)
    bboxes = (32 * np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])).round(2).tolist()
    rows = zip(image.tolist(), label.tolist(), bboxes, strict=True)
    document = {
        "images": [{"id": id, "file_name": "picture.jpg", "width": 32, "height": 32} for id in range(images)],
        "categories": [{"id": id, "name": f"class {id}"} for id in range(80)],
        "annotations": [{"image_id": image, "category_id": label, "bbox": box} for image, label, box in rows],
    }
    (folder / "instances.json").write_text(json.dumps(document))


def _per_image(folder, images, pictures, annotations):
    """Write each image and yield its name and boxes. The picture is tiny, so a peer that decodes it pays little."""
    picture = io.BytesIO()
    Image.new("RGB", (16, 12)).save(picture, "JPEG")
    (folder / pictures).mkdir()
    (folder / annotations).mkdir()
    image, label, corners = boxes(images, 3, 20)
    for index, rows in enumerate(np.split(np.arange(len(image)), np.flatnonzero(np.diff(image)) + 1)):
        (folder / pictures / f"{index:06}.jpg").write_bytes(picture.getvalue())
        yield f"{index:06}", zip(label[rows].tolist(), corners[rows].tolist(), strict=True)
