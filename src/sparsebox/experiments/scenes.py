"""Generated street scenes: cars with wheels, and houses with doors and windows."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sparsebox.boxes import intersection
from sparsebox.data import Boxes, Classes, Dataset, Images, Source

CLASSES = Classes.named(["car", "house", "wheel", "door", "window"])
PARTS = {"car": ["wheel"], "house": ["door", "window"]}
HEIGHT, WIDTH = 384, 480

Colour = list[int]


class _Scene:
    """A picture and its boxes. Shapes are placed in fractions of `frame`, the box of the object being drawn."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        self.pixels = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        self.frame = np.array([0.0, 0.0, WIDTH, HEIGHT])
        self.objects: list[tuple[str, np.ndarray]] = []

    def colour(self, *around: int, spread: int = 30) -> Colour:
        return (np.array(around) + self.random.integers(-spread, spread, 3)).clip(0, 255).tolist()

    def points(self, *fractions: float) -> np.ndarray:
        return (self.frame[:2] + np.reshape(fractions, (-1, 2)) * (self.frame[2:] - self.frame[:2])).round().astype(int)

    def polygon(self, colour: Colour, *fractions: float) -> None:
        cv2.fillPoly(self.pixels, [self.points(*fractions)], colour, cv2.LINE_AA)

    def block(self, colour: Colour, left: float, top: float, right: float, bottom: float) -> None:
        self.polygon(colour, left, top, right, top, right, bottom, left, bottom)

    def oval(self, colour: Colour, *corners: float) -> None:
        low, high = self.points(*corners)
        centre, axes = ((low + high) // 2).tolist(), ((high - low) // 2).tolist()
        cv2.ellipse(self.pixels, centre, axes, 0, 0, 360, colour, -1, cv2.LINE_AA)

    def label(self, name: str, *corners: float) -> None:
        self.objects.append((name, self.points(*corners).ravel()))


def _landscape(scene: _Scene) -> None:
    horizon = scene.random.uniform(0.15, 0.4)
    scene.pixels[:] = scene.colour(165, 205, 235)
    scene.block(scene.colour(140, 175, 120), 0, horizon, 1, 1)
    for left, top, size in scene.random.uniform([-0.05, -0.05, 0.06], [1, 1, 0.16], (10, 3)):
        colour = scene.colour(240, 240, 240, spread=12) if top + size < horizon else scene.colour(70, 120, 65)
        scene.oval(colour, left, top, left + size, top + size * 0.8)


def _car(scene: _Scene) -> None:
    paint, roof = scene.colour(150, 110, 130, spread=110), scene.random.uniform(0.15, 0.3)
    scene.polygon(paint, roof, 0.36, roof + 0.1, 0, roof + 0.45, 0, roof + 0.58, 0.36)
    scene.block(paint, 0, 0.33, 1, 0.8)
    for left in (scene.random.uniform(0.06, 0.16), scene.random.uniform(0.6, 0.7)):
        scene.oval(scene.colour(35, 35, 35, spread=15), left, 0.54, left + 0.24, 1)
        scene.oval(scene.colour(200, 200, 200), left + 0.07, 0.67, left + 0.17, 0.87)
        scene.label("wheel", left, 0.54, left + 0.24, 1)


def _house(scene: _Scene) -> None:
    scene.block(scene.colour(225, 205, 175), 0.05, 0.33, 0.95, 1)
    scene.polygon(scene.colour(165, 70, 55), 0, 0.35, 0.5, 0, 1, 0.35)
    door, window = scene.random.permutation([0.15, 0.57]) + scene.random.uniform(-0.03, 0.03, 2)
    top = scene.random.uniform(0.44, 0.6)
    scene.block(scene.colour(105, 65, 45), door, 0.56, door + 0.26, 1)
    scene.oval([240, 210, 90], door + 0.18, 0.76, door + 0.23, 0.81)
    scene.label("door", door, 0.56, door + 0.26, 1)
    scene.block(scene.colour(70, 130, 200), window, top, window + 0.28, top + 0.28)
    scene.block([250, 250, 250], window + 0.13, top, window + 0.15, top + 0.28)
    scene.block([250, 250, 250], window, top + 0.13, window + 0.28, top + 0.15)
    scene.label("window", window, top, window + 0.28, top + 0.28)


def _street(random: np.random.Generator) -> _Scene:
    scene, frames = _Scene(random), np.empty((0, 4))
    _landscape(scene)
    for _ in range(10):
        name, draw, shape = [("car", _car, (1.1, 0.57)), ("house", _house, (1, 1))][random.integers(2)]
        size = np.multiply(shape, random.uniform(135, 200))
        corner = random.uniform(0, [WIDTH, HEIGHT] - size)
        scene.frame = np.concatenate([corner, corner + size])
        if not intersection(scene.frame[None], frames).any():
            frames = np.vstack([frames, scene.frame])
            draw(scene)
            scene.label(name, 0, 0, 1, 1)
    return scene


def generate(folder: Path, counts: dict[str, int], seed: int = 0) -> Dataset:
    """Write as many scenes as `counts` gives for each split into a new folder, and return them fully labelled."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    names = [f"{split}-{number:03}" for split, count in counts.items() for number in range(count)]
    rows = []
    for image, name in enumerate(names):
        scene = _street(random)
        Image.fromarray(scene.pixels).save(folder / f"{name}.jpg", quality=90)
        rows += [(image, CLASSES.index(kind), box) for kind, box in scene.objects]
    images = Images(names, [f"{name}.jpg" for name in names], np.tile([HEIGHT, WIDTH], (len(names), 1)))
    splits = dict(zip(counts, np.split(np.arange(len(names)), np.cumsum(list(counts.values()))), strict=False))
    source = Source("scenes", "sparsebox", folder.resolve(), np.zeros(len(CLASSES), np.uint8))
    return Dataset(CLASSES, images, Boxes(*map(np.array, zip(*rows, strict=True))), (source,), splits=splits)
