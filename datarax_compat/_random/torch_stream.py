"""A random stream that draws from a real `torch.Generator`."""

from typing import Any

import numpy as np

from datarax_compat._random.state import State
from datarax_compat._random.streams import SHORT_PERMUTATION, Stream
from datarax_compat._real_torch import torch_module


class TorchStream(Stream):
    """The stream of a `torch.Generator`, which each draw advances as torch's own would."""

    __slots__ = ("_generator", "_long", "_seen", "_single")

    def __init__(self, generator: Any) -> None:
        super().__init__(generator.initial_seed(), all_bits=True)
        self._generator = generator
        self._single, self._long = generator.get_state().float(), generator.get_state().long()
        self._seen = b""
        self._bits = self._take

    @property
    def initial_seed(self) -> int:
        return self._generator.initial_seed()

    def reseed(self, seed: int) -> None:
        self._generator.manual_seed(seed)

    def set_state(self, state: State) -> None:
        self._generator.set_state(torch_module().from_numpy(state.to_bytes()))

    # torch makes the usual draws of a transform in a twentieth of the time that reading its state takes.

    def rand(self) -> float:
        return self._single.new_empty(1).uniform_(generator=self._generator).item()

    def uniform(self, lo: float, hi: float) -> float:
        if not lo <= hi:
            return super().uniform(lo, hi)
        return self._single.new_empty(1).uniform_(float(lo), float(hi), generator=self._generator).item()

    def randint(self, lo: int, hi: int) -> int:
        if not -(2**62) < lo <= hi - 1 < 2**62:
            return super().randint(lo, hi)
        low = int(lo)
        return self._long.new_empty(1).random_(low, low + int(hi - lo), generator=self._generator).item()

    def randperm(self, n: int) -> np.ndarray:
        if not 0 <= n <= SHORT_PERMUTATION:
            return super().randperm(n)
        return torch_module().randperm(n, generator=self._generator, device="cpu").numpy()

    def get_state(self) -> State:
        self._sync()
        return super().get_state()

    def _sync(self) -> Any:
        """Copy torch's state if anything else has changed it, and return it."""
        state = self._generator.get_state()
        if (data := state.numpy().tobytes()) != self._seen:
            super().set_state(State.from_bytes(state.numpy()))
            self._seen = data
        return state

    def _take(self, bits: int) -> int:
        # Writing a state back costs ten times as much as having torch spend the same words, one on each byte.
        self._sync().new_empty(bits // 32).random_(generator=self._generator)
        self._seen = self._generator.get_state().numpy().tobytes()
        return self._twister.getrandbits(bits)

    def _swap_spare_normal(self, value: float | None) -> float | None:
        state = self._sync()
        spare = super()._swap_spare_normal(value)
        if spare != value:
            state.numpy()[:] = super().get_state().to_bytes()
            self._generator.set_state(state)
            self._seen = b""
        return spare
