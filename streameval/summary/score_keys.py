"""An order-keeping integer key for every finite score, made for dropping low bits.

A score is measured by its signed distance from 0, or from 1 when it is above 0.5, because that is
where classifiers crowd their scores. A float's bits already count that distance in octaves. Far
octaves are then squeezed, so a tail reaching 1e-300 cannot take the bins that the bulk needs.
"""

import numpy as np

from streameval.batch import Floats, Ints
from streameval.batch.arrays import highest


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


_ONE, _HALF_BITS = _bits(1.0), _bits(0.5)
# The 8 octaves on either side of 1 keep their width; the next 16 get half, the next 32 a quarter.
_KNEE = 8 << 52
_KNEE_BITS = _bits(_KNEE)
_GUESS_ERROR = 1024  # the floats by which `key_scores` may miss
_ZERO = _bits(_ONE + _KNEE) - _KNEE_BITS


def _magnitudes(distances: Floats) -> Ints:
    octaves = np.abs(distances).view(np.int64)
    octaves -= _ONE
    squeezed = (np.abs(octaves) + _KNEE).astype(np.float64).view(np.int64)
    squeezed -= _KNEE_BITS
    squeezed *= np.sign(octaves)
    squeezed += _ZERO
    return squeezed


_HALF = int(_magnitudes(np.array([0.5]))[0])


def score_keys(scores: Floats) -> Ints:
    """
    >>> keys = score_keys(np.array([-7.0, 0.0, 1e-300, 0.5, 1 - 1e-16, 1.0, 98.0]))
    >>> bool((np.diff(keys) > 0).all())
    True
    """
    if scores.size and highest(scores.view(np.uint64)) <= _ONE:
        return _probability_keys(scores)
    high = scores > 0.5
    distances = scores - high
    keys = _magnitudes(distances)
    keys *= (distances.view(np.int64) >> 63) | 1
    keys += high * (2 * _HALF)
    return keys


def _probability_keys(scores: Floats) -> Ints:
    """The same keys in half the steps, since no distance is over 1 and none changes its sign."""
    distances = np.minimum(scores, 1.0 - scores)
    keys: Ints = (_ONE + _KNEE - distances.view(np.int64)).astype(np.float64).view(np.int64)
    keys -= _ZERO + _KNEE_BITS - _HALF
    keys *= np.sign(scores.view(np.int64) - _HALF_BITS)
    keys += _HALF
    return keys


def key_scores(keys: Ints) -> Floats:
    """The scores that keys stand for, to within rounding."""
    high = keys > _HALF
    signed = keys - high * (2 * _HALF)
    squeezed = np.abs(signed) - _ZERO
    octaves = (np.abs(squeezed) + _KNEE_BITS).view(np.float64) - _KNEE
    bits = np.clip(np.sign(squeezed) * octaves + _ONE, 0, _bits(2.0**1023)).astype(np.int64)
    return np.asarray(np.sign(signed) * bits.view(np.float64) + high)


def lowest_scores(keys: Ints) -> Floats:
    """Exactly the lowest score whose key is at least each of these, by bisection.

    >>> keys = score_keys(np.array([-7.0, 0.25, 1.0]))
    >>> lowest = lowest_scores(keys)
    >>> (score_keys(lowest) - keys).tolist(), (score_keys(np.nextafter(lowest, -9)) < keys).tolist()
    ([0, 0, 0], [True, True, True])
    """

    def floats(ranks: Ints) -> Floats:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    # A narrow start saves most of the steps. Where it misses, the search covers every float.
    largest, guess = _bits(np.finfo(np.float64).max), key_scores(keys)
    rank = np.abs(guess).view(np.int64) * np.sign(guess).astype(np.int64)
    low, high = rank - _GUESS_ERROR, rank + _GUESS_ERROR
    low = np.where(score_keys(floats(low)) < keys, low, -largest)
    high = np.where(score_keys(floats(high)) >= keys, high, largest)
    while (low + 1 < high).any():
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = score_keys(floats(middle)) >= keys
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return floats(high)
