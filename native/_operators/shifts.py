"""Shears and translations under `jit`, with Pillow's interpolation.

Each line of the image moves as a whole. So a line is one slice and a pixel mixes at most four values, where a
general warp gathers sixteen.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from native.kernels import Array, Scalar
from native.kernels._fusion import unfused
from native.kernels._levels import saturate
from native.kernels._sampling import _colour, _mix_cubic, _mix_linear


def shift_lines(
    image: Array, down: bool, slope: Scalar, shift: Scalar, interpolation: str, fill: Any
) -> Array:
    """Each row of uint8 `(..., C, H, W)`, or with `down` each column, read from an offset further on.

    The offset is `shift + slope * the line's centre`. `interpolation` is "bilinear" or "bicubic".
    """
    lines = jnp.swapaxes(image, -1, -2) if down else image
    count, length = lines.shape[-2:]
    offsets = jnp.clip(shift + slope * (np.arange(count, dtype=np.float32) + 0.5), -length, length)
    whole = jnp.floor(offsets)

    def cut(lines: Array, starts: Array) -> Array:
        first, last = (jnp.repeat(edge, length + 2, axis=-1) for edge in (lines[..., :1], lines[..., -1:]))
        padded = unfused(lambda *parts: jnp.concatenate(parts, axis=-1), first, lines, last)
        take = jax.vmap(
            lambda line, start: jax.lax.dynamic_slice_in_dim(line, start, length + 3, -1), (-2, 0), -2
        )
        return take(padded, starts)

    # A slice begins one pixel early, for the first of the four values.
    slices = unfused(cut, lines, (whole + (length + 1)).astype(np.uint32))
    taps = [slices[..., at : at + length].astype(np.float32) for at in range(4)]
    part = (offsets - whole)[:, None]
    levels = _mix_linear(taps[1:3], part) if interpolation == "bilinear" else _mix_cubic(taps, part)
    positions = offsets[:, None] + (np.arange(length, dtype=np.float32) + 0.5)
    inside = (positions >= 0) & (positions < length)
    moved = unfused(
        lambda levels: levels, saturate(jnp.where(inside, levels, _colour(image, fill, jnp)), image.dtype)
    )
    return jnp.swapaxes(moved, -1, -2) if down else moved
