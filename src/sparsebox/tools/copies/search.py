"""Finding each thumbnail's most similar one, in time that grows about linearly.

Thumbnails whose perceptual hashes share a byte form a bucket, so two hashes that differ in under 8 of their 64 bits
always meet. Frames of one camera all have one hash, so a bucket that is too large is halved until it is small enough.
"""

from collections.abc import Iterator

import imagehash
import numpy as np
from PIL import Image

SIDE = 32  # of a grey thumbnail, which is the size that pHash works on
TURNS = 8  # four quarter turns, each with its mirror image
BUCKET = 512
_MIN_CORRELATION = 0.9
_MIN_CONTRAST = 8  # grey levels. A thumbnail with less is blank, and resembles every other blank one.
_TILT_MARGIN = 0.03
_RAMP = np.linspace(-1, 1, SIDE, dtype=np.float32)


def turned(pixels: np.ndarray, turn: int) -> np.ndarray:
    """Return an image in one of its `TURNS` orientations."""
    pixels = pixels[::-1] if turn & 1 else pixels
    pixels = pixels[:, ::-1] if turn & 2 else pixels
    return pixels.swapaxes(0, 1) if turn & 4 else pixels


def unit_vectors(thumbnails: np.ndarray) -> np.ndarray:
    """Return a row for each thumbnail, such that the product of two rows is their correlation."""
    vectors = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    vectors -= vectors.mean(1, keepdims=True)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-6)[:, None]
    return vectors


class Index:
    """Thumbnails in their standard orientations, in buckets. An entry is one image in one orientation."""

    def __init__(self, thumbnails: np.ndarray) -> None:
        shown = np.flatnonzero(np.ptp(thumbnails, (1, 2)) >= _MIN_CONTRAST).tolist()
        entries = [(image, turn) for image in shown for turn in _standard_turns(thumbnails[image])]
        self.image = np.array([image for image, _ in entries], int)
        self.pixels = np.empty((len(entries), SIDE, SIDE), np.uint8)
        hashes = np.empty((len(entries), 8), np.uint8)
        for entry, (image, turn) in enumerate(entries):
            self.pixels[entry] = turned(thumbnails[image], turn)
            hashes[entry] = np.packbits(imagehash.phash(Image.fromarray(self.pixels[entry])).hash)
        random = np.random.default_rng(0)
        self.buckets = []
        for byte in hashes.T:
            order = np.argsort(byte, kind="stable")
            for bucket in np.split(order, np.flatnonzero(np.diff(byte[order])) + 1):
                self.buckets += [small for small in self._halved(bucket, random) if len(small) > 1]

    def _halved(self, bucket: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Cut a bucket across a direction in which its thumbnails differ, which seldom parts two copies."""
        if len(bucket) <= BUCKET:
            yield bucket
            return
        sample = unit_vectors(self.pixels[random.choice(bucket, 64)])
        direction = sample[:32].sum(0) - sample[32:].sum(0)
        blocks = np.array_split(bucket, len(bucket) // BUCKET)
        along = np.concatenate([unit_vectors(self.pixels[block]) @ direction for block in blocks])
        for half in np.array_split(bucket[np.argsort(along, kind="stable")], 2):
            yield from self._halved(half, random)

    def nearest(self, asking: np.ndarray, side: np.ndarray, group: np.ndarray) -> list[tuple[int, int]]:
        """Pair each asking image with the most similar one of another side and group, the closest pairs first."""
        best, partner = np.full(len(self.image), _MIN_CORRELATION, np.float32), np.full(len(self.image), -1)
        for bucket in self.buckets:
            images = self.image[bucket]
            rows = np.flatnonzero(asking[images])
            if not len(rows):
                continue
            vectors, sides, groups = unit_vectors(self.pixels[bucket]), side[images], group[images]
            scores = vectors[rows] @ vectors.T
            scores[(sides[rows, None] == sides) | (groups[rows, None] == groups)] = -1
            top, entries = scores.max(1), bucket[rows]
            better = top > best[entries]
            best[entries[better]], partner[entries[better]] = top[better], bucket[scores.argmax(1)[better]]
        order = np.argsort(-best, kind="stable")
        order = order[partner[order] >= 0]
        order = order[np.sort(np.unique(self.image[order], return_index=True)[1])]
        return list(zip(self.image[order].tolist(), self.image[partner[order]].tolist(), strict=True))


def _standard_turns(pixels: np.ndarray) -> list[int]:
    """Return the turn that puts the brightest side right and the next one down, or several where that is close.

    Flipped and turned copies then hash alike, for much less than the cost of hashing all eight orientations.
    """
    down, right = float(pixels.sum(1) @ _RAMP), float(pixels.sum(0) @ _RAMP)
    margin = _TILT_MARGIN * float(np.abs(pixels - pixels.mean()).sum())
    turns = []
    for turn in range(TURNS):
        y, x = -down if turn & 1 else down, -right if turn & 2 else right
        y, x = (x, y) if turn & 4 else (y, x)
        if y >= -margin and x >= y - margin:
            turns.append(turn)
    return turns
