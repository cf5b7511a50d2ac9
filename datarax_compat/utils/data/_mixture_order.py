"""Which part of a mixture has each place, and a shuffle of a part. Neither is ever held whole."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from native import Key

_ROUND = 64
"""The turns are spread evenly, and then shuffled in rounds of so many, or a rank could meet only one part."""
_FEISTEL_ROUNDS = 8


def shares_of(weights: Sequence[float], total: int) -> list[int]:
    """Whole numbers that add up to `total`, each less than one away from its share."""
    exact = [Fraction(weight) * total / sum(map(Fraction, weights)) for weight in weights]
    counts = list(map(math.floor, exact))
    for part in sorted(range(len(exact)), key=lambda part: counts[part] - exact[part])[: total - sum(counts)]:
        counts[part] += 1
    return counts


class Turns:
    """The parts of a stretch of places, of which part i has `counts[i]`.

    A turn is `width` places of one part, one for each reader. What doesn't fill a turn comes last.
    """

    def __init__(self, counts: Sequence[int], width: int, key: Key) -> None:
        self._turns, rests = np.divmod(np.array(counts, np.int64), width)
        self._width, self._key, self._count = width, key, int(self._turns.sum())
        self._last = np.repeat(np.arange(len(counts)), rests)

    def between(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """How many places each part has before `start`, and the part of each place from there to `stop`."""
        width = self._width
        first = min(start // width, self._count) // _ROUND * _ROUND
        last = min(-(-stop // (width * _ROUND)) * _ROUND, self._count)
        parts = np.repeat(self._parts_of(first, last), width)
        if last == self._count:
            parts = np.r_[parts, self._last]
        skipped = start - first * width
        before = self._before(first) * width + np.bincount(parts[:skipped], minlength=len(self._turns))
        return before, parts[skipped : skipped + stop - start]

    def _before(self, turn: int) -> np.ndarray:
        """Each part takes its share of the turns that the parts before it leave."""
        counts, left = [], self._count
        for count in self._turns.tolist():
            counts.append(turn * count // max(left, 1))
            turn, left = turn - counts[-1], left - count
        return np.array(counts, np.int64)

    def _parts_of(self, first: int, last: int) -> np.ndarray:
        edges = [self._before(min(turn, last)) for turn in range(first, last + _ROUND, _ROUND)]
        counts = np.diff(edges, axis=0)
        parts = np.repeat(np.resize(np.arange(len(self._turns)), counts.size), counts.ravel())
        turns = np.arange(first, last)
        return parts[np.lexsort((self._key.child(turns).words[1], turns // _ROUND))]


def shuffled(draws: np.ndarray, length: int, key: Key) -> np.ndarray:
    """The samples at these places of an endless stream, in which each pass is a new shuffle of `length`.

    A Feistel network permutes a square of numbers, and is applied again to those that fall past the end.
    """
    side = max(math.isqrt(length - 1) + 1, 4)
    passes, samples = np.divmod(draws, length)
    todo = np.arange(len(samples))
    while len(todo):
        keys, (left, right) = key.child(passes[todo]), np.divmod(samples[todo], side)
        for number in range(_FEISTEL_ROUNDS):
            left, right = right, (left + keys.child(right * _FEISTEL_ROUNDS + number).words[1]) % side
        samples[todo] = left * side + right
        todo = todo[samples[todo] >= length]
    return samples
