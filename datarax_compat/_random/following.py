"""Following a real `torch.manual_seed` that half-ported code has left in.

torch tells nobody that it was seeded, but its generator's seed is cheap to read before a draw. Once that has
changed, a default generator of ours draws from torch's own, and so keeps up with all that is done to it next.
"""

import sys
from collections.abc import Callable

from datarax_compat._random.borrowed import BorrowedStream
from datarax_compat._random.streams import Stream

# torch starts from 64 random bits, which are all but never this small.
_CHOSEN_SEEDS = 1 << 40


def _find_torch() -> int | None:
    global torch_seed
    generator = getattr(sys.modules["torch"], "default_generator", None) if "torch" in sys.modules else None
    if generator is None:
        return None
    torch_seed = generator.initial_seed
    return torch_seed()


torch_seed: Callable[[], int | None] = _find_torch
"""The seed of torch's default generator, or None while nothing has imported torch."""


def _was_chosen(seed: int) -> bool:
    """Whether torch has been seeded, judging by the first seed that we see it have."""
    data = sys.modules.get("torch.utils.data")
    return seed < _CHOSEN_SEEDS or seed == getattr(data and data.get_worker_info(), "seed", None)


class Follower:
    """Chooses between a default generator's own stream and torch's, by which was seeded last.

    Attributes:
        known: torch's seed when last looked at.
        borrowed: torch's stream, while that is the one to draw from.
    """

    __slots__ = ("borrowed", "known")

    def __init__(self) -> None:
        self.known: int | None = None
        self.borrowed: Stream | None = None

    def look(self, own_seed: int) -> bool:
        """Whether torch was seeded since the last look. Seeded alike, the two libraries draw apart."""
        before, self.known = self.known, torch_seed()
        if self.known is None or self.known == before or (before is None and not _was_chosen(self.known)):
            return False
        if self.known != own_seed and self.borrowed is None:
            self.borrowed = BorrowedStream(sys.modules["torch"].default_generator)
        return True

    def stop(self) -> None:
        self.known, self.borrowed = torch_seed(), None


of_process = Follower()


class SampleFollower(Follower):
    """A loader seeds torch anew before each sample, so any seed that the sample gives it shows."""

    __slots__ = ("noticed",)

    def __init__(self) -> None:
        self.known, self.borrowed, self.noticed = torch_seed(), None, False

    def look(self, own_seed: int) -> bool:
        seeded = super().look(own_seed)
        self.noticed = self.noticed or seeded
        return seeded

    def stop(self) -> None:
        self.look(-1)
        self.borrowed = None
