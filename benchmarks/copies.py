"""How well and how fast copies of images are found.

python benchmarks/copies.py speed 10000 100000     # small generated images; CPU time
python benchmarks/copies.py quality FOLDER ...     # copies made from the JPEG files below each folder
"""

import argparse
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from sparsebox.tools.copies.find import groups_of, picture_numbers


def scaled(image, factor, resample=Image.Resampling.BICUBIC):
    return image.resize((round(image.width * factor), round(image.height * factor)), resample)


def noisy(image, sigma, seed=0):
    noise = np.random.default_rng(seed).normal(0, sigma, (image.height, image.width, 3))
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


def speckled(image):
    pixels, chance = np.array(image), np.random.default_rng(0).random((image.height, image.width))
    pixels[chance < 0.01], pixels[chance > 0.99] = 0, 255
    return Image.fromarray(pixels)


def cropped(image):
    return image.crop((image.width * 0.15, image.height * 0.05, image.width * 0.95, image.height * 0.85))


# Each gives an image and its JPEG quality. These must be found under any name.
COPIES = {
    "quality 30": lambda image: (image, 30),
    "half size": lambda image: (scaled(image, 0.5), 75),
    "quarter size": lambda image: (scaled(image, 0.25), 60),
    "nearest neighbour": lambda image: (scaled(image, 0.7, Image.Resampling.NEAREST), 85),
    "aliased": lambda image: (Image.fromarray(cv2.resize(np.asarray(image), None, fx=0.4, fy=0.4)), 85),
    "stretched": lambda image: (image.resize((640, 640)), 75),
    "flipped": lambda image: (ImageOps.mirror(image), 75),
    "quarter turn": lambda image: (image.transpose(Image.Transpose.ROTATE_90), 75),
    "brighter": lambda image: (ImageEnhance.Brightness(image).enhance(1.2), 75),
    "grey": lambda image: (image.convert("L"), 75),
    "noise": lambda image: (noisy(image, 8), 75),
}
# These get Roboflow's names, and lie in another folder, so the pixels must confirm them.
AUGMENTATIONS = {
    "named crop": lambda image: (cropped(image), 75),
    "named rotation": lambda image: (image.rotate(15, Image.Resampling.BILINEAR), 75),
    "named speckles": lambda image: (speckled(image), 75),
    "named letterbox": lambda image: (ImageOps.pad(image, (416, 416)), 75),
    "named blur, flip": lambda image: (ImageOps.flip(image.filter(ImageFilter.GaussianBlur(2))), 75),
    "named all": lambda image: (
        noisy(ImageEnhance.Brightness(ImageOps.mirror(cropped(image)).rotate(-10)).enhance(0.75), 8),
        75,
    ),
}


def quality(folder, scratch, count):
    """Print the groups among a folder's images, and the errors on copies, on namesakes and on made-up frames."""
    files = [str(file) for file in sorted(folder.rglob("*.jpg"))]
    start = time.process_time()
    groups = groups_of(picture_numbers(files))
    each = 1000 * (time.process_time() - start) / len(files)
    print(f"{folder}: {len(files):,} images, {each:.1f} ms each, {len(groups)} groups")
    for rows in groups:
        print("  ", *(Path(files[row]).name[:20] for row in rows))

    missed, random = Counter(), np.random.default_rng(0)
    images = [Image.open(file).convert("RGB") for file in random.choice(files, count, replace=False)]
    (scratch / "other").mkdir()
    originals = [save(image, 95, scratch / f"{number}_jpg.rf.a.jpg") for number, image in enumerate(images)]
    for kind, change in (COPIES | AUGMENTATIONS).items():
        name = "{}_jpg.rf.b.jpg" if kind in AUGMENTATIONS else "copy{}.jpg"
        made = [save(*change(image), scratch / "other" / name.format(n)) for n, image in enumerate(images)]
        picture = picture_numbers(originals + made)
        missed[kind] = int((picture[:count] != picture[count:]).sum())
    print(f"  missed of {count}: {dict(missed)}")
    made = [save(image, 75, scratch / "other" / f"{n}_jpg.rf.b.jpg") for n, image in enumerate(images[1:])]
    picture = picture_numbers(originals + made)
    print(f"  different photos of one stem, joined: {(picture[: count - 1] == picture[count:]).sum()} of {count - 1}")
    for size in (8, 16, 32):
        made = []
        for number in range(count):
            frame = noisy(images[number % 3], 3, number)
            x, y = random.integers(0, np.subtract(frame.size, size)).tolist()
            frame.paste(tuple(random.integers(0, 256, 3).tolist()), (x, y, x + size, y + size))
            made.append(save(frame, 80, scratch / f"frame{number}.jpg"))
        print(f"  frames with a {size}-pixel object, joined: {count - len(set(picture_numbers(made)))} of {count}")


def save(image, quality, path):
    image.save(path, quality=quality)
    return str(path)


def speed(counts, scratch):
    """Half of the images are different scenes, and half are frames of one camera. Every 100th is a resized copy."""
    random, files = np.random.default_rng(0), []

    def scene():
        return Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((96, 72))

    image = background = scene()
    for number in range(max(counts)):
        if number % 100 == 99:
            image = scaled(image, 0.8)
        elif number // 100 % 2:
            image = scene()
        else:
            image = background.copy()
            for x, y, *colour in random.integers(0, [88, 64, 256, 256, 256], (3, 5)).tolist():
                image.paste(tuple(colour), (x, y, x + 8, y + 8))
        files.append(save(image, 85, scratch / f"{number}.jpg"))
    picture_numbers(files[:2])  # imports
    for count in counts:
        start = time.process_time()
        picture = picture_numbers(files[:count])
        seconds, memory = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        found = int((picture[99::100] == picture[98::100][: count // 100]).sum())
        false = count - len(set(picture)) - found
        print(
            f"{count:,} images: {seconds:.1f} s of CPU, peak {memory:.0f} MiB, "
            f"{found} of {count // 100} copies found, {false} false",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "quality"])
    parser.add_argument("values", nargs="+", help="numbers of images, or folders")
    parser.add_argument("--sample", type=int, default=40, help="how many images of each folder to copy")
    options = parser.parse_args()
    for value in options.values if options.what == "quality" else [None]:
        with tempfile.TemporaryDirectory() as scratch:
            if value:
                quality(Path(value), Path(scratch), options.sample)
            else:
                speed(list(map(int, options.values)), Path(scratch))
