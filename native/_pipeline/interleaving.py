"""Sending planes to a program in the order in which they lie in memory.

Decoded pixels are channels-last, and `Planes` on the host is only a view of them. JAX would make that view
planar on the host, many times slower than a program does it.
"""

import dataclasses
from typing import Any

import jax
import numpy as np

from native.functional import Planes


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Interleaved:
    """`Planes` as channels-last pixels, on their way into a program."""

    pixels: Any
    pillow: bool = dataclasses.field(metadata={"static": True})
    layout: Any = dataclasses.field(metadata={"static": True})


def is_interleaved(data: Any) -> bool:
    """Whether `(..., C, H, W)` on the host is a view of channels-last memory."""
    return type(data) is np.ndarray and data.shape[-3] > 1 and data.strides[-3] == data.itemsize


def keep(batch: Any) -> Any:
    if type(batch) is not dict or Planes not in map(type, batch.values()):
        return batch
    return {
        name: _Interleaved(np.moveaxis(value.data, -3, -1), value.pillow, value.layout)
        if type(value) is Planes and is_interleaved(value.data)
        else value
        for name, value in batch.items()
    }


def undo(batch: Any) -> Any:
    if type(batch) is not dict:
        return batch
    return {
        name: Planes(Planes.of(value.pixels, "HWC").data, value.pillow, value.layout)
        if type(value) is _Interleaved
        else value
        for name, value in batch.items()
    }
