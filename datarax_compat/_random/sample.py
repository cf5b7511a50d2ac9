"""The generators that a loader's samples draw from."""

import random
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._random import torch_interop
from datarax_compat._random.generator import Generator, scope
from datarax_compat._random.state import State
from datarax_compat._random.streams import WIDE_RANGE, Stream
from datarax_compat._random.torch_stream import TorchStream
from datarax_compat._random.tracing import refuse_host_draw
from datarax_compat._real_torch import torch_module


class Seeds(NamedTuple):
    """A seed for each generator: `random`, `np.random`, and ours, which is also torch's."""

    python: int
    numpy: int
    torch: int

    @classmethod
    def of(cls, words: Any) -> "Seeds":
        """From a key's two words. Each generator starts another way from these, so their draws differ."""
        seed = words[0] << 32 | words[1]
        return cls(seed, words[0] ^ words[1], seed)


class _ReseededStream(Stream):
    """A stream on NumPy's twister, which is slower to draw from than Python's and far quicker to seed."""

    __slots__ = ("_numpy", "_raw")

    def __init__(self) -> None:
        twister = np.random.MT19937(0)
        self._numpy, self._raw = np.random.RandomState(twister), twister.random_raw
        self._bits = self._word

    def rand(self) -> float:
        return (self._raw() & 0xFFFFFF) * 2.0**-24

    def randint(self, lo: int, hi: int) -> int:
        is_usual = type(lo) is type(hi) is int and 0 < hi - lo < WIDE_RANGE
        return self._raw() % (hi - lo) + lo if is_usual else super().randint(lo, hi)

    def _word(self, bits: int) -> int:
        return self._raw()

    def words(self, count: int) -> np.ndarray:
        return self._raw(count).astype(np.uint32)

    def reseed(self, seed: int) -> None:
        self._numpy.seed(seed & 0xFFFFFFFF)
        self._seed, self._spare_normal = seed, None

    def get_state(self) -> State:
        state: Any = self._numpy.get_state()
        return State(self._seed, state[1].tolist(), state[2], self._spare_normal)

    def set_state(self, state: State) -> None:
        twister = {"key": np.array(state.words, np.uint32), "pos": state.position}
        self._numpy.set_state({"bit_generator": "MT19937", "state": twister})
        self._seed, self._spare_normal = state.seed, state.spare_normal


class SampleScope:
    """Stands in for the process-wide generator while a thread loads samples, and is seeded for each.

    Args:
        owns_libraries: whether it seeds `random`, `np.random` and any torch, whose generator is then ours
            too. Otherwise those are left alone, and built-in steps draw from private ones.
    """

    def __init__(self, owns_libraries: bool) -> None:
        self.owns_libraries = owns_libraries
        # Where torch's generator is left alone, ours can still follow a seed that the sample gives it.
        watcher = torch_interop.TorchSeedWatcher()
        self.generator = Generator._default(_ReseededStream(), watcher)
        self._is_torchs = False
        self.seeds: tuple[int, int, int] | None = None
        self._python: Any = None
        self._numpy: Any = None

    def enter(self, seeds: tuple[int, int, int], all_bits: bool = False) -> None:
        """Seed it, and make it this thread's. The caller puts `scope.sample` back afterwards.

        With `all_bits`, our generator starts from all 64 bits of its seed, which takes ten times as long.
        """
        generator, self.seeds = self.generator, seeds
        if not self.owns_libraries:
            self._python = self._numpy = None
        else:
            random.seed(seeds[0])
            np.random.seed(seeds[1])
            if torch_module() and not self._is_torchs and torch_interop.torch_seed() is not None:
                torchs = TorchStream(torch_module().default_generator)
                generator = self.generator = Generator._default(torchs, None)
                self._is_torchs = True
        if all_bits:
            generator._stream.set_state(Stream(seeds[2], all_bits=True).get_state())
        else:
            generator._stream.reseed(seeds[2])
        if torch_module():
            generator._use_own_stream()
        scope.sample = self

    def for_users_function(self) -> Generator:
        """The generator for `rand` and its like."""
        return self.generator

    def python(self) -> Any:
        self._python = self._python or random.Random(self.seeds[0] if self.seeds else 0)
        return self._python

    def numpy(self) -> Any:
        self._numpy = self._numpy or np.random.RandomState(self.seeds[1] if self.seeds else 0)
        return self._numpy


def python_random() -> Any:
    """What a built-in step draws from where torchvision or timm draws from `random`."""
    refuse_host_draw()
    sample = scope.sample
    return random if sample is None or sample.owns_libraries else sample.python()


def numpy_random() -> Any:
    """Likewise, for `np.random`."""
    refuse_host_draw()
    sample = scope.sample
    return np.random if sample is None or sample.owns_libraries else sample.numpy()
