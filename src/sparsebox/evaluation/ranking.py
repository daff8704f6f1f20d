"""Putting rows in order: by group, and by falling score within a group."""

import numpy as np

from sparsebox.evaluation.compiled import kernel


def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order of keys below `count`, and the `(count + 1,)` places where each key starts in it."""
    starts = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(keys, minlength=count), out=starts[1:])
    order = np.empty(len(keys), np.int64)
    _scatter(np.require(keys, np.int32, ["C", "W"]), starts.copy(), order)
    return order, starts


@kernel
def _scatter(keys: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(keys)):
        order[places[keys[row]]] = row
        places[keys[row]] += 1


def rank(keys: np.ndarray, score: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like `group`, with each group by falling score. Also return the scores in that order.

    This is `np.lexsort((-score, keys))`, many times faster: key, score and row are packed into one integer, which
    NumPy sorts with vector instructions. The score loses its last bits that way, so near ties are then put right.
    """
    row_bits, key_bits = len(keys).bit_length(), count.bit_length()
    packed = np.empty(len(keys), np.uint64)
    bits = np.require(score, np.float64, ["C", "W"]).view(np.uint64)
    _pack(np.require(keys, np.int32, ["C", "W"]), bits, np.uint64(key_bits), np.uint64(row_bits), packed)
    packed.sort()
    starts = np.searchsorted(packed, np.arange(count + 1, dtype=np.uint64) << np.uint64(64 - key_bits))
    order = (packed & np.uint64(2**row_bits - 1)).view(np.int64)
    ranked = score.take(order)

    rises = np.flatnonzero(ranked[1:] > ranked[:-1])
    runs = packed[rises] >> np.uint64(row_bits)
    runs = np.unique(runs[runs == packed[rises + 1] >> np.uint64(row_bits)])
    if len(runs):
        first, last = (np.searchsorted(packed, edge << np.uint64(row_bits)) for edge in (runs, runs + np.uint64(1)))
        lengths = last - first
        places = np.repeat(last - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        right = places[np.lexsort((-ranked[places], np.repeat(first, lengths)))]
        order[places], ranked[places] = order[right], ranked[right]
    return order, starts, ranked


@kernel
def _pack(keys: np.ndarray, bits: np.ndarray, key_bits: np.uint64, row_bits: np.uint64, packed: np.ndarray) -> None:
    sign = np.uint64(1) << np.uint64(63)
    for row in range(len(keys)):
        # As an integer that falls as the float rises, and is the same for 0.0 and -0.0.
        falling = bits[row] if bits[row] >= sign else sign - bits[row]
        coarse = falling >> (key_bits + row_bits) << row_bits
        packed[row] = np.uint64(keys[row]) << (np.uint64(64) - key_bits) | coarse | np.uint64(row)
