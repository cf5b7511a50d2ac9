"""What a plan runs where, and what that costs."""

from typing import NamedTuple


class Explanation(NamedTuple):
    """The steps on the host and in the program, and their times for one sample: 0 until a batch has run."""

    host: tuple[str, ...]
    """The steps that run on one sample at a time."""
    jitted: tuple[str, ...]
    host_seconds: float
    """The mean so far, on one thread, with loading."""
    jitted_seconds: float
    """From running the latest batch's program again, and waiting for it."""
    compiles: int
    """The number of shapes of batch that the program has been compiled for."""
