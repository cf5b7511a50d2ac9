"""Keeps a default generator in step with real torch's, in a program that uses both libraries.

torch tells nobody that it was seeded, but its generator's seed is cheap to read before a draw. Once that has
changed, a default generator of ours draws from torch's own, and so keeps up with all that is done to it next.
"""

import contextlib
from collections.abc import Callable, Iterator

from datarax_compat._random.streams import Stream
from datarax_compat._random.torch_stream import TorchStream
from datarax_compat._real_torch import torch_module

# torch starts from 64 random bits, which are all but never this small.
_CHOSEN_SEEDS = 1 << 40


def _find_torch() -> int | None:
    global torch_seed
    generator = getattr(torch_module(), "default_generator", None)
    if generator is None:
        return None
    torch_seed = generator.initial_seed
    return torch_seed()


torch_seed: Callable[[], int | None] = _find_torch
"""The seed of torch's default generator, or None while nothing has imported torch."""


def _was_chosen(seed: int) -> bool:
    """Whether torch has been seeded, judging by the first seed that we see it have."""
    data = torch_module("torch.utils.data")
    return seed < _CHOSEN_SEEDS or seed == getattr(data and data.get_worker_info(), "seed", None)


class TorchSeedWatcher:
    """Chooses between a default generator's own stream and torch's, by which was seeded last.

    Attributes:
        last_seed: torch's seed at the last poll.
        torch_stream: torch's stream, while that is the one to draw from.
        is_shared: whether this is inside `sharing`.
    """

    __slots__ = ("is_shared", "last_seed", "torch_stream")

    def __init__(self) -> None:
        self.last_seed: int | None = None
        self.torch_stream: Stream | None = None
        self.is_shared = False

    def poll(self, own_seed: int) -> None:
        """Follow torch if it was seeded since the last poll. If both got the same seed, keep our own."""
        before, self.last_seed = self.last_seed, torch_seed()
        if self.last_seed in (None, before) or (before is None and not _was_chosen(self.last_seed or 0)):
            return
        if self.last_seed != own_seed and self.torch_stream is None:
            self.torch_stream = TorchStream(torch_module().default_generator)

    def switch_to(self, own: Stream) -> None:
        """Draw from `own` from now on, as it has just been seeded or given a state."""
        if self.is_shared:
            torch = torch_module()
            torch.set_rng_state(torch.from_numpy(own.get_state().to_bytes()))
        else:
            self.torch_stream = None
        self.last_seed = torch_seed()

    @contextlib.contextmanager
    def sharing(self, own: Stream) -> Iterator[None]:
        """Have both libraries draw what `own` would. Afterwards, torch's generator is as it was."""
        torch = torch_module()
        before = torch.get_rng_state()
        self.torch_stream = shared = TorchStream(torch.default_generator)
        self.is_shared = True
        try:
            self.switch_to(own)
            yield
        finally:
            own.set_state(shared.get_state())
            torch.set_rng_state(before)
            self.is_shared = False
            self.switch_to(own)


process_watcher = TorchSeedWatcher()
