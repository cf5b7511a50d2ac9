"""Counter-based random numbers that are the same on the host and under `jit`.

The host draws a crop for each photo once it knows the photo's size. `jax.random` would cost a dispatch for
each number there, and its cipher is slow to compile, so the built-in operators use a small integer hash that
runs unchanged on Python integers, NumPy arrays and JAX arrays.

Stored pipeline state depends on these functions: changing one changes what a resumed run draws.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from native.kernels import Array, Scalar, namespace
from native.kernels._fusion import unfused

T = TypeVar("T")
_WORD = 0xFFFFFFFF


def _mix(x: Any) -> Any:
    """Chris Wellons's low-bias 32-bit permutation. Arrays of uint32 wrap by themselves."""
    if type(x) is int:
        x &= _WORD
        x = (x ^ x >> 16) * 0x21F0AAAD & _WORD
        x = (x ^ x >> 15) * 0x735A2D97 & _WORD
    else:
        x = (x ^ x >> 16) * 0x21F0AAAD
        x = (x ^ x >> 15) * 0x735A2D97
    return x ^ x >> 15


def _join(word: Any, other: Any) -> Any:
    """`word ^ other`, where one may be a Python integer too large for JAX to take beside an array."""
    if (type(word) is int) == (type(other) is int):
        return word ^ other
    return np.uint32(word) ^ other if type(word) is int else word ^ np.uint32(other)


@jax.tree_util.register_pytree_node_class
class Key:
    """A random key of two 32-bit words, each a Python integer or a uint32 array with a word for each sample.

    >>> Key.of(7).child(3).words == Key.of(7).child(3).words != Key.of(7).child(4).words
    True
    """

    __slots__ = ("words",)

    def __init__(self, high: Any, low: Any) -> None:
        self.words = (high, low)

    @classmethod
    def of(cls, seed: Any) -> "Key":
        """The key for an integer seed of up to 64 bits, or for a JAX key."""
        if isinstance(seed, Key):
            return seed
        if isinstance(seed, Integral):
            return cls(int(seed) >> 32 & _WORD, int(seed) & _WORD)
        is_array = isinstance(seed, jax.Array | np.ndarray)
        if is_array and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
            seed = jax.random.key_data(seed)
        if not is_array or seed.dtype != np.uint32 or seed.shape not in ((2,), (4,)):
            raise TypeError(
                f"A key must be one JAX key, such as jax.random.key(0), or an integer, but got {seed!r}."
            )
        return (
            cls(seed[0], seed[1])
            if isinstance(seed, jax.core.Tracer)
            else cls(*np.asarray(seed)[:2].tolist())
        )

    def child(self, index: Any) -> "Key":
        """An independent key for each `index`, which is an integer or an array of them."""
        high, low = self.words
        if type(index) is not int:
            index = int(index) if isinstance(index, Integral) else index.astype(np.uint32)
        high = _mix(_join(high, _mix(_join(low, _mix(index + 0x3C6EF372)))))
        return Key(high, _mix(_join(low, high) + 0x510E527F))

    def draws(self) -> "Draws":
        return Draws(self)

    def uniform(self, shape: tuple[int, ...]) -> Array:
        """An array of float32 in (0, 1), for one sample's key."""

        def fill(high: Any, low: Any) -> Array:
            counter = namespace(high, low).arange(math.prod(shape), dtype=np.uint32).reshape(shape)
            words = _mix(_join(high, _mix(_join(low, counter * 0x2545F491))))
            return ((words >> 9).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-23

        # Fused into a later reflection, such as a blur's, the hash takes minutes to compile.
        return unfused(fill, *self.words)

    def normal(self, shape: tuple[int, ...]) -> Array:
        """An array of standard normal float32, for one sample's key."""
        uniform = self.uniform(shape)
        if isinstance(uniform, jax.Array):
            return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)
        # JAX depends on SciPy, which takes a while to import.
        from scipy.special import ndtri

        return ndtri(uniform)

    def dirichlet(self, alpha: float, count: int) -> Array:
        """`count` float32 shares that sum to 1, for one sample's key. The first of two follows Beta."""
        # Marsaglia and Tsang's sampler for Gamma(alpha + 1), which accepts over 95% of its tries.
        shape, d = (8, count), alpha + 2 / 3
        normal, uniform = self.child(0).normal(shape), self.child(1).uniform(shape)
        xp = namespace(normal)
        root = 1 + normal / math.sqrt(9 * d)
        log_cube = 3 * xp.log(xp.maximum(root, 1e-9))
        accepted = xp.log(uniform) < normal**2 / 2 + d * (log_cube - xp.expm1(log_cube))
        first = xp.take_along_axis(log_cube, accepted.argmax(axis=0)[None], axis=0)[0]
        # In logarithms, since a small alpha gives values below float32's range.
        logs = first + xp.log(self.child(2).uniform((count,))) / alpha
        shares = xp.exp(logs - logs.max())
        return shares / shares.sum()

    def to_jax(self) -> jax.Array:
        """This key as one for `jax.random`."""
        data = namespace(*self.words).asarray(self.words, np.uint32)
        return jax.random.wrap_key_data(data, impl="threefry2x32")

    def each(self) -> list["Key"]:
        """A key over NumPy arrays as one key for each sample."""
        return list(map(Key, self.words[0].tolist(), self.words[1].tolist()))

    def tree_flatten(self) -> tuple[tuple[Any, Any], None]:
        high, low = (np.uint32(word) if type(word) is int else word for word in self.words)
        return (high, low), None

    @classmethod
    def tree_unflatten(cls, _: None, words: tuple[Any, Any]) -> "Key":
        return cls(*words)

    def __repr__(self) -> str:
        return f"Key{self.words}"


class Draws:
    """The numbers of one sample's key, in turn: Python numbers on the host, traced scalars under `jit`."""

    __slots__ = ("_count", "_key", "xp")

    def __init__(self, key: Key) -> None:
        self._key = key
        self._count = 0
        self.xp = namespace(*key.words)

    def _word(self) -> Any:
        self._count += 1
        high, low = self._key.words
        return _mix(_join(high, _mix(_join(low, self._count * 0x9E3779B9 & _WORD))))

    def key(self) -> Key:
        """A key of its own, for a draw that must wait for the image."""
        self._count += 1
        return self._key.child(self._count)

    def uniform(self, low: Scalar = 0.0, high: Scalar = 1.0) -> Scalar:
        """A float in [low, high)."""
        return low + (self._word() >> 8) * 2.0**-24 * (high - low)

    def chance(self, p: float) -> Scalar:
        """True with probability `p`."""
        return self._word() >> 8 < round(p * 2**24)

    def integer(self, stop: Scalar) -> Scalar:
        """An integer in [0, stop)."""
        if self.xp is np:
            return self._word() % int(stop)
        return jax.lax.rem(self._word(), jnp.asarray(stop).astype(np.uint32)).astype(np.int32)

    def choice(self, weights: Sequence[float]) -> Scalar:
        """An index, with a probability in proportion to its weight."""
        bounds = np.round(np.cumsum(weights)[:-1] / sum(weights) * 2**24).astype(np.uint32)
        return (self._word() >> 8 >= bounds).sum()

    def permutation(self, length: int) -> Array:
        """The integers below `length`, shuffled. For short lengths: the work grows with the square."""
        words = [self._word() for _ in range(length)]
        # Each word's rank among the others, with ties going to the earlier.
        return self.xp.asarray(
            [
                sum((other <= word if j < i else other < word) * 1 for j, other in enumerate(words))
                for i, word in enumerate(words)
            ]
        )

    def first(self, attempt: Callable[["Draws"], tuple[Scalar, T]], tries: int, fallback: T) -> T:
        """The first result of `attempt(draws) -> (accepted, result)` to be accepted, or else `fallback`."""
        key = self.key()
        if self.xp is np:
            for index in range(tries):
                accepted, result = attempt(key.child(index).draws())
                if accepted:
                    return result
            return fallback
        accepted, results = jax.vmap(lambda index: attempt(key.child(index).draws()))(jnp.arange(tries))
        best = jnp.argmax(accepted)
        return jax.tree.map(
            lambda tried, last: jnp.where(accepted[best], tried[best], last), results, fallback
        )

    def round(self, value: Scalar) -> Scalar:
        """The nearest integer, halves to even."""
        return round(value) if self.xp is np else jnp.round(value).astype(np.int32)


class RowDraws(Draws):
    """The numbers of many samples' keys at once, as NumPy arrays. Each is what `Draws` gives for its key."""

    __slots__ = ()

    def integer(self, stop: Scalar) -> Scalar:
        return self._word() % np.asarray(stop, np.int64)

    def first(self, attempt: Callable[[Draws], tuple[Scalar, T]], tries: int, fallback: T) -> T:
        accepted, results = attempt(RowDraws(self.key().child(np.arange(tries)[:, None])))
        best = accepted.argmax(axis=0), np.arange(accepted.shape[1])
        found = accepted[best]
        return jax.tree.map(
            lambda tried, last: np.where(found, tried[best] if np.ndim(tried) else tried, last),
            results,
            fallback,
        )

    def round(self, value: Scalar) -> Scalar:
        return np.rint(value).astype(np.int64)
