"""torch's CPU random stream, draw for draw.

Python's `random.Random` is the same Mersenne Twister as torch's, and gives one word in a tenth of the time
that NumPy needs. Only the seeding and the way that words become numbers differ, and those are here.
"""

from __future__ import annotations

import math
import random
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from datarax_compat._random.state import State

# From this range on, torch spends two words on an integer, to keep the bias of the modulo small.
WIDE_RANGE = 1 << 28
# `getrandbits` counts bits in a C int.
_WORDS_PER_CALL = 1 << 24
_NORMAL_BLOCK = 16
SHORT_PERMUTATION = 256
_LONGEST_PERMUTATION = (2**32 - 1) // 20 - 1

_one_float, _two_floats = struct.Struct("f"), struct.Struct("ff")
_seeder, _seeder_lock = np.random.RandomState(0), threading.Lock()


def _single(value: float) -> float:
    return _one_float.unpack(_one_float.pack(value))[0]


class Stream:
    """The numbers that a torch CPU generator with the same seed gives.

    The scalar methods return Python numbers and are cheap enough to call for every image.

    >>> Stream(0).randperm(4).tolist()
    [0, 1, 3, 2]
    """

    __slots__ = ("_bits", "_seed", "_spare_normal", "_twister")
    _bits: Callable[[int], int]

    def __init__(self, seed: int, *, all_bits: bool = False) -> None:
        """torch uses only the low 32 bits of a seed. `all_bits` uses all 64, and so leaves its sequence."""
        self._twister = random.Random(seed)
        self._bits = self._twister.getrandbits
        self._seed = seed
        self._spare_normal: float | None = None
        if not all_bits:
            self.reseed(seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.get_state(),)

    @property
    def initial_seed(self) -> int:
        return self._seed

    def reseed(self, seed: int) -> None:
        with _seeder_lock:
            _seeder.seed(seed & 0xFFFFFFFF)
            state: Any = _seeder.get_state()
        words = state[1].tolist()
        self.set_state(State(seed, words, len(words), None))

    def get_state(self) -> State:
        *words, position = self._twister.getstate()[1]
        return State(self._seed, words, position, self._spare_normal)

    def set_state(self, state: State) -> None:
        self._twister.setstate((3, (*state.words, state.position), None))
        self._seed, self._spare_normal = state.seed, state.spare_normal

    def rand(self) -> float:
        """`torch.rand(1).item()`"""
        return (self._bits(32) & 0xFFFFFF) * 2.0**-24

    def uniform(self, lo: float, hi: float) -> float:
        """`torch.empty(1).uniform_(lo, hi).item()`"""
        if not lo <= hi:
            raise RuntimeError(f"A uniform draw needs from <= to, but got from={lo} and to={hi}.")
        lo, hi = _two_floats.unpack(_two_floats.pack(lo, hi))
        # One rounding for the product and the sum together, as in torch's fused multiply-add.
        value = _single((self._bits(32) & 0xFFFFFF) * 2.0**-24 * _single(hi - lo) + lo)
        return lo if value == hi else value

    def randint(self, lo: int, hi: int) -> int:
        """`torch.randint(lo, hi, (1,)).item()`"""
        span = int(hi - lo)
        if span <= 0:
            raise _empty_range(lo, hi)
        return (self._bits(32) if span < WIDE_RANGE else self._double_word()) % span + int(lo)

    def random_int64(self) -> int:
        """`torch.empty((), dtype=torch.int64).random_().item()`"""
        return self._double_word() & (2**63 - 1)

    def multinomial(self, weights: ArrayLike) -> int:
        """`torch.multinomial(weights, 1).item()`"""
        values = np.asarray(weights, np.float64).tolist()
        if not (sum(values) > 0 and min(values) >= 0 and max(values) < math.inf):
            raise RuntimeError(f"Weights must be finite, non-negative and not all zero, but got {values}.")
        # Each index waits an exponential time at its own rate, and the first to arrive wins.
        speeds = [weight / (-math.log1p(-self._double()) or sys.float_info.min) for weight in values]
        return speeds.index(max(speeds))

    def randperm(self, n: int) -> np.ndarray:
        """`torch.randperm(n)`, as an int64 array."""
        if not 0 <= n <= _LONGEST_PERMUTATION:
            raise RuntimeError(f"randperm needs n from 0 to {_LONGEST_PERMUTATION}, but got {n}.")
        if n > SHORT_PERMUTATION:
            return _apply_swaps(self.words(n - 1) % np.arange(n, 1, -1, dtype=np.uint32))
        order = list(range(n))
        for i in range(n - 1):
            j = i + self._bits(32) % (n - i)
            order[i], order[j] = order[j], order[i]
        return np.array(order, np.int64)

    def words(self, count: int) -> np.ndarray:
        """The next `count` raw outputs, as uint32."""
        if count > _WORDS_PER_CALL:
            return np.concatenate([self.words(count // 2), self.words(count - count // 2)])
        return np.frombuffer(self._bits(32 * count).to_bytes(4 * count, "little"), "<u4")

    def uniforms(self, count: int, dtype: DTypeLike = np.float32) -> np.ndarray:
        """`torch.rand(count, dtype=dtype)`, for float32 and float64."""
        if np.dtype(dtype) == np.float64:
            return (self._double_words(count) & np.uint64(2**53 - 1)) * 2.0**-53
        return (self.words(count) & np.uint32(0xFFFFFF)).astype(np.float32) * np.float32(2.0**-24)

    def integers(self, lo: int, hi: int, count: int) -> np.ndarray:
        """`torch.randint(lo, hi, (count,))`"""
        span = int(hi) - int(lo)
        if span <= 0:
            raise _empty_range(lo, hi)
        return self.below(span, count, wide=span >= WIDE_RANGE) + int(lo)

    def below(self, span: int, count: int, wide: bool) -> np.ndarray:
        """int64 values under `span`, each made from two words if `wide` and from one otherwise."""
        raw = self._double_words(count) if wide else self.words(count)
        return (raw if span >> 8 * raw.itemsize else raw % raw.dtype.type(span)).astype(np.int64)

    def exponentials(self, count: int) -> np.ndarray:
        """`torch.empty(count, dtype=torch.float64).exponential_()`"""
        return -np.log1p(-self.uniforms(count, np.float64))

    def normal(self, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> np.ndarray:
        """`torch.randn(shape, dtype=dtype)`, to within the rounding of the logarithm and the sine."""
        count = int(np.prod(shape))
        if count < _NORMAL_BLOCK:
            return self.serial_normals(count).astype(dtype).reshape(shape)
        values = self.uniforms(count, dtype)
        whole = count - count % _NORMAL_BLOCK
        values[:whole] = _box_muller(values[:whole])
        if whole < count:
            values[-_NORMAL_BLOCK:] = _box_muller(self.uniforms(_NORMAL_BLOCK, dtype))
        return values.reshape(shape)

    def serial_normals(self, count: int) -> np.ndarray:
        """Normals made a pair at a time in float64, as torch fills a short or a strided tensor."""
        if count < _NORMAL_BLOCK:
            return np.array([self._normal() for _ in range(count)], np.float64)
        first = [] if (spare := self._swap_spare_normal(None)) is None else [spare]
        pairs, odd = divmod(count - len(first), 2)
        turns, shares = self.uniforms(2 * pairs, np.float64).reshape(-1, 2).T
        angles, radii = math.tau * turns, np.sqrt(-2 * np.log1p(-shares))
        both = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1)
        return np.concatenate([first, both.ravel(), [self._normal()] if odd else []])

    def dirichlet(self, alphas: ArrayLike) -> np.ndarray:
        """`torch.distributions.Dirichlet(alphas).sample()`: float32 that sums to 1 over the last axis."""
        concentration = np.asarray(alphas, np.float32)
        if concentration.ndim == 0 or not (concentration > 0).all():
            raise ValueError(f"Concentrations must be a sequence of positive numbers, but got {alphas!r}.")
        gammas = np.array([self._gamma(alpha) for alpha in concentration.ravel().tolist()])
        gammas = np.maximum(gammas, sys.float_info.min).reshape(concentration.shape)
        shares = (gammas / gammas.sum(-1, keepdims=True)).astype(np.float32)
        return shares.clip(np.finfo(np.float32).tiny, np.float32(1 - 2.0**-24))

    def beta(self, a: float, b: float) -> float:
        """`torch.distributions.Beta(a, b).sample().item()`"""
        return float(self.dirichlet([a, b])[0])

    def _double_word(self) -> int:
        return self._bits(32) << 32 | self._bits(32)

    def _double_words(self, count: int) -> np.ndarray:
        pairs = self.words(2 * count).view("<u8")
        return pairs << np.uint64(32) | pairs >> np.uint64(32)

    def _double(self) -> float:
        return (self._double_word() & (2**53 - 1)) * 2.0**-53

    def _swap_spare_normal(self, value: float | None) -> float | None:
        spare, self._spare_normal = self._spare_normal, value
        return spare

    def _normal(self) -> float:
        spare = self._swap_spare_normal(None)
        if spare is not None:
            return spare
        angle = math.tau * self._double()
        radius = math.sqrt(-2 * math.log1p(-self._double()))
        self._swap_spare_normal(radius * math.sin(angle))
        return radius * math.cos(angle)

    def _gamma(self, alpha: float) -> float:
        """Marsaglia and Tsang's method. torch writes its constants in float32."""
        boost = 1.0
        if alpha < 1:
            boost = (1 - self._double()) ** (1 / alpha)
            alpha += 1
        d = alpha - _single(1 / 3)
        c = 1 / math.sqrt(9 * d)
        while True:
            x = self._normal()
            v = (1 + c * x) ** 3
            if v <= 0:
                continue
            u = 1 - self._double()
            if u < 1 - _single(0.0331) * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
                return boost * d * v


def _restore(state: State) -> Stream:
    restored = Stream(0, all_bits=True)
    restored.set_state(state)
    return restored


def _empty_range(lo: int, hi: int) -> RuntimeError:
    return RuntimeError(f"A random integer needs low < high, but got low={lo} and high={hi}.")


def _box_muller(uniforms: np.ndarray) -> np.ndarray:
    """The first half of each block gives the radii, and the second half the angles."""
    blocks = uniforms.reshape(-1, 2, _NORMAL_BLOCK // 2)
    radius = np.sqrt(-2 * np.log(1 - blocks[:, 0]))
    angle = math.tau * blocks[:, 1]
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).ravel()


def _apply_swaps(offsets: np.ndarray) -> np.ndarray:
    """What swapping place i with place i + offsets[i], for each i in turn, makes of 0, 1, 2, ...

    Step i takes what lies at its target: the target's own number, unless an earlier step aimed there too and
    left what had lain at its own place. Sorting the steps by target finds those links without a Python loop.
    """
    places = np.arange(len(offsets) + 1, dtype=np.int64)
    keys = places.copy()
    keys[:-1] += offsets
    keys = np.sort(keys << 32 | places)
    targets, steps = keys >> 32, keys & 0xFFFFFFFF
    repeats = np.flatnonzero(targets[1:] == targets[:-1])

    # held[p] becomes the number at place p when step p begins. NumPy assigns in order, so the last step wins.
    held = places
    held[targets] = steps
    pending = np.flatnonzero(held[held] != held)
    while pending.size:
        held[pending] = further = held[held[pending]]
        pending = pending[held[further] != further]

    targets[repeats + 1] = held[steps[repeats]]
    order = np.empty_like(targets)
    order[steps] = targets
    return order
