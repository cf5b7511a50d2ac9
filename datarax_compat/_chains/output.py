"""The form in which a loader yields images."""

from typing import NamedTuple

import numpy as np
from jax.sharding import NamedSharding

import native


class Output(NamedTuple):
    """A loader's options for the layout, dtype and devices of its images."""

    channels_last: bool = False
    dtype: np.dtype | None = None
    sharding: NamedSharding | None = None

    def stages(self) -> list[native.Operator]:
        """What follows a chain in its compiled program, so that neither option costs a pass of its own."""
        cast: list[native.Operator] = [] if self.dtype is None else [native.CastFloats(self.dtype)]
        return cast if self.channels_last else [*cast, native.ChannelsFirst()]


TORCH = Output()
