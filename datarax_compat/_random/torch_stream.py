"""A random stream that draws from a real `torch.Generator`."""

from typing import Any

from datarax_compat._random.state import State
from datarax_compat._random.streams import Stream


class TorchStream(Stream):
    """The stream of a `torch.Generator`, which each draw advances as torch's own would."""

    __slots__ = ("_generator", "_seen")

    def __init__(self, generator: Any) -> None:
        super().__init__(generator.initial_seed(), all_bits=True)
        self._generator = generator
        self._seen = b""
        self._bits = self._take

    @property
    def initial_seed(self) -> int:
        return self._generator.initial_seed()

    def get_state(self) -> State:
        self._sync()
        return super().get_state()

    def _sync(self) -> Any:
        """Copy torch's state if anything else has changed it, and return it."""
        state = self._generator.get_state()
        if (data := state.numpy().tobytes()) != self._seen:
            self.set_state(State.from_bytes(state.numpy()))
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
