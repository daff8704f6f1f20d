"""Comparing two images: strictly, where only pixels speak for a copy, and loosely, where the names do too."""

from functools import cached_property

import cv2
import numpy as np

DETAIL = 256  # the finest side at which images are compared
_NEIGHBOURS = np.ones((3, 3), np.uint8)

# A copy's pixel may be off by some levels, by a share of the edge that it lies on, and by a multiple of the typical
# difference, which is noise.
_LEVELS, _EDGE_SHARE, _NOISE_FACTOR, _MOST_NOISE = 6, 0.15, 3, 6
_RESIZED_LEVELS, _RESIZED_EDGE_SHARE = 14, 0.45
_MOST_GAIN = 2

_MIN_MATCHES, _MOST_MATCHES = 6, 120
_MIN_OVERLAP, _WIDE_OVERLAP = 0.2, 0.45
# A narrow overlap must agree better, since two different pictures may show the same kind of object.
_NARROW_CORRELATION, _WIDE_CORRELATION = 0.8, 0.6


def same_pixels(first: np.ndarray, second: np.ndarray, resized: bool) -> bool:
    """Return whether two images of one shape differ only by brightness, resampling, compression and noise.

    Those spread thinly over the image. Something that moved between two frames stands out in one place, however small.

    Args:
        resized: Whether the files differ in size, so that their edges may not lie in quite the same place.
    """
    a, b = (_grey(image).astype(np.float32) for image in (first, second))
    unclipped = (np.minimum(a, b) > 5) & (np.maximum(a, b) < 240)
    u, v = (a[unclipped], b[unclipped]) if unclipped.mean() > 0.2 else (a, b)
    gain = (u.std() + 1) / (v.std() + 1)
    if not 1 / _MOST_GAIN < gain < _MOST_GAIN:
        return False
    offset = u.mean() - gain * v.mean()
    # What brightening cut off in either image is cut off in both. Single colours are cut too, hence the slack.
    low, high = max(offset, 0), min(255 * gain + offset, 255)
    brightening = abs(u.mean() - v.mean())
    levels, share = (_RESIZED_LEVELS, _RESIZED_EDGE_SHARE) if resized else (_LEVELS, _EDGE_SHARE)
    levels += min(1.5 * brightening, 0.6 * max(abs(offset), abs(255 * gain + offset - 255)))
    share += min(brightening / 50, 0.5)
    if not _close(a.clip(low, high), (gain * b + offset).clip(low, high), levels, share):
        return False
    if not (_has_colour(first) and _has_colour(second)):
        return True
    a, b = _chroma(first), _chroma(second)
    return _close(a, b, levels, share) or _close(a, gain * b, levels, share)


def _close(a: np.ndarray, b: np.ndarray, levels: float, edge_share: float) -> bool:
    noise = float(np.median(np.abs(a - b)))
    difference = np.abs(cv2.GaussianBlur(a - b, (3, 3), 0))  # Aliasing alternates in sign, and an object does not.
    edges = np.minimum(*(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _NEIGHBOURS) for image in (a, b)))
    return noise <= _MOST_NOISE and bool((difference <= levels + _NOISE_FACTOR * noise + edge_share * edges).all())


class Keypoints:
    """An image's ORB features, which survive cropping, rotation, shear and changes of colour."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.grey = cv2.medianBlur(_grey(pixels), 3)  # Specks of noise would be the strongest corners.
        orb = cv2.ORB.create(500, nlevels=5, edgeThreshold=12, patchSize=23, fastThreshold=4)
        points, self.descriptors = orb.detectAndCompute(cv2.GaussianBlur(self.grey, (0, 0), 1), None)
        self.points = np.array([point.pt for point in points], np.float32)

    @cached_property
    def mirrored(self) -> "Keypoints":
        """Those of the mirror image."""
        return Keypoints(cv2.flip(self.grey, 1))


def same_photo(first: Keypoints, second: Keypoints) -> bool:
    """Return whether an affine map lays a good part of one image, or of its mirror image, on the other."""
    return _overlays(first, second) or _overlays(first, second.mirrored)


def _overlays(first: Keypoints, second: Keypoints) -> bool:
    if min(len(first.points), len(second.points)) < _MIN_MATCHES:
        return False
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(second.descriptors, first.descriptors)
    if len(matches) < _MIN_MATCHES:
        return False
    matches = sorted(matches, key=lambda match: match.distance)[:_MOST_MATCHES]
    source, target = second.points[[m.queryIdx for m in matches]], first.points[[m.trainIdx for m in matches]]
    affine, inliers = cv2.estimateAffine2D(source, target)
    if affine is None or inliers.sum() < _MIN_MATCHES:
        return False
    size = first.grey.shape[::-1]
    covered = cv2.warpAffine(np.ones_like(second.grey), affine, size)
    inside = cv2.erode(covered, np.ones((9, 9), np.uint8), borderValue=0) > 0
    if inside.mean() < _MIN_OVERLAP:
        return False
    laid = cv2.warpAffine(second.grey, affine, size, borderMode=cv2.BORDER_REPLICATE)
    a, b = _detail(first.grey)[inside], _detail(laid)[inside]
    needed = _WIDE_CORRELATION if inside.mean() >= _WIDE_OVERLAP else _NARROW_CORRELATION
    return bool(a @ b > needed * np.linalg.norm(a) * np.linalg.norm(b))


def _detail(grey: np.ndarray) -> np.ndarray:
    """Return the middle frequencies, with strong edges limited so that a border cannot outweigh the rest."""
    levels = grey.astype(np.float32)
    detail = cv2.GaussianBlur(levels, (0, 0), 2) - cv2.blur(levels, (15, 15))
    limit = max(float(np.median(np.abs(detail[::4, ::4]))), 2)
    return detail.clip(-limit, limit)


def _has_colour(pixels: np.ndarray) -> bool:
    return pixels.ndim == 3 and bool((pixels[..., 1:] != pixels[..., :1]).any())


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)


def _chroma(pixels: np.ndarray) -> np.ndarray:
    """Return the colours at a quarter of the size, since JPEG keeps them coarsely."""
    colours = cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2YCrCb)[..., 1:].astype(np.float32) - 128
    return cv2.resize(colours, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
