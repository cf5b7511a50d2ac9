"""Windows, resizes and flips whose sizes are data, and how a row of them is applied to an image.

Under `jit` no array can have a drawn size. But each move treats rows and columns apart, so each pixel of the
result can be followed back through all of them, and no image in between is ever made.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from native import functional as F
from native.functional import Picture, Planes, Size
from native.functional._geometry import check_fill
from native.functional._planes import planes_of
from native.kernels import Array, Scalar, namespace
from native.kernels._fusion import unfused

Sides: TypeAlias = tuple[Scalar, Scalar]
"""(height, width), which may be traced."""


_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Frame:
    """A window of `size` at the (top, left) `corner`. What lies outside the image gets the fill."""

    given: Sides
    size: Sides
    corner: Sides
    fill: tuple[float, ...] = dataclasses.field(metadata=_STATIC)
    mask_fill: tuple[float, ...] = dataclasses.field(metadata=_STATIC)

    def points(self, x: Array, y: Array, are_pixels: bool) -> tuple[Array, Array]:
        return x - self.corner[1], y - self.corner[0]

    def on_host(self, image: Picture, is_mask: bool) -> Picture:
        (top, left), (rows, columns), given = map(_integers, (self.corner, self.size, self.given))
        padding = tuple(max(n, 0) for n in (-left, -top, left + columns - given[1], top + rows - given[0]))
        if any(padding):
            image = F.pad(image, padding, self.mask_fill if is_mask else self.fill)  # type: ignore[arg-type]
        return F.crop(image, max(top, 0), max(left, 0), rows, columns)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scale:
    """A resize to `size`. `largest` is a size that `given` never exceeds."""

    given: Sides
    size: Sides
    largest: Size = dataclasses.field(metadata=_STATIC)
    interpolation: str = dataclasses.field(metadata=_STATIC)
    antialias: bool = dataclasses.field(metadata=_STATIC)
    eight_bit: bool = dataclasses.field(metadata=_STATIC)

    def points(self, x: Array, y: Array, are_pixels: bool) -> tuple[Array, Array]:
        return x * (self.size[1] / self.given[1]), y * (self.size[0] / self.given[0])

    def filter(self, is_mask: bool) -> str:
        return "nearest" if is_mask and self.interpolation != "nearest-exact" else self.interpolation

    def on_host(self, image: Picture, is_mask: bool) -> Picture:
        size = _integers(self.size)
        return F.resize(image, size, self.filter(is_mask), self.antialias, eight_bit=self.eight_bit)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Mirror:
    """`flips` says whether the rows, and whether the columns, go in reverse."""

    size: Sides
    flips: tuple[Scalar, Scalar]

    def points(self, x: Array, y: Array, are_pixels: bool) -> tuple[Array, Array]:
        # A keypoint names a pixel, where a box's corner names the edge between two.
        xp = namespace(x, *self.flips, *self.size)
        y, x = (
            xp.where(flips, side - are_pixels - at, at)
            for at, side, flips in zip((y, x), self.size, self.flips, strict=True)
        )
        return x, y

    def on_host(self, image: Picture, is_mask: bool) -> Picture:
        image = F.flip_vertical(image) if self.flips[0] else image
        return F.flip_horizontal(image) if self.flips[1] else image


Move: TypeAlias = Frame | Scale | Mirror


def _integers(sides: Sides) -> Size:
    return int(sides[0]), int(sides[1])


def moved(image: Picture, moves: Sequence[Move], size: Size, is_mask: bool) -> Picture:
    """The image after all of the moves, the last of which gives `size`."""
    if namespace(*jax.tree.leaves(moves)) is np:
        for move in moves:
            image = move.on_host(image, is_mask)
        return image
    planes = planes_of(image)
    rows, columns = (_Axis(axis, length, is_mask, planes.pillow) for axis, length in enumerate(size))
    fills = []
    for move in reversed(moves):
        before = rows.covered(), columns.covered()
        rows.follow(move)
        columns.follow(move)
        if isinstance(move, Frame):
            outside = jnp.outer(*before) - jnp.outer(rows.covered(), columns.covered())
            fills.append((outside, move.mask_fill if is_mask else move.fill))
    return planes.replace(_read(planes, rows, columns, fills))


def _read(planes: Planes, rows: "_Axis", columns: "_Axis", fills: list[tuple[Array, Any]]) -> Array:
    data = jnp.asarray(planes.data)
    for _, fill in fills:
        if len(fill) not in (1, data.shape[-3]):
            raise ValueError(f"fill has {len(fill)} values, but the image has {data.shape[-3]} channel(s).")
        if not planes.pillow:
            check_fill(fill, data.dtype)
    if rows.weights is None:
        down, across = unfused(lambda *at: at, rows.at, columns.at)
        data = data.take(down, -2, mode="clip").take(across, -1, mode="clip")
        for outside, fill in fills:
            data = jnp.where(outside > 0, np.array(fill).astype(data.dtype)[:, None, None], data)
        return data
    matrices = rows.matrix(data.shape[-2]), columns.matrix(data.shape[-1])
    real = jnp.promote_types(data.dtype, np.float32)
    total = jnp.einsum("...hw,hy,wx->...yx", data.astype(real), *matrices, precision="highest")
    for outside, fill in fills:
        total += outside * np.array(fill, np.float32)[:, None, None]
    if np.issubdtype(data.dtype, np.integer):
        total = total.round().clip(np.iinfo(data.dtype).min, np.iinfo(data.dtype).max)
    return total.astype(data.dtype)


class _Axis:
    """What each of the result's rows, or each of its columns, reads of the image before some move.

    Attributes:
        at: `(M,)` positions in that image.
        inside: which of them lie within it, and within every later one.
        weights: `(M, outputs)`, or None while each output is just one position.
    """

    def __init__(self, axis: int, length: int, is_mask: bool, pillow: bool) -> None:
        self._axis, self._is_mask, self._pillow = axis, is_mask, pillow
        self.at = jnp.arange(length, dtype=np.int32)
        self.inside = jnp.ones(length, bool)
        self.weights: Array = None

    def covered(self) -> Array:
        """The share of each output that comes from the image, and not from a fill."""
        inside = self.inside.astype(np.float32)
        return inside if self.weights is None else (inside[:, None] * self.weights).sum(axis=0)

    def matrix(self, length: int) -> Array:
        """`(length, outputs)`: the weight of each of the image's own rows or columns."""
        empty = jnp.zeros((length, self.weights.shape[1]), np.float32)
        return empty.at[jnp.where(self.inside, self.at, length)].add(self.weights, mode="drop")

    def follow(self, move: Move) -> None:
        """Go back to the image that `move` was given."""
        axis = self._axis
        if isinstance(move, Mirror):
            self.at = jnp.where(move.flips[axis], move.size[axis] - 1 - self.at, self.at)
        elif isinstance(move, Frame):
            self.at = self.at + move.corner[axis]
            self.inside &= (self.at >= 0) & (self.at < move.given[axis])
        else:
            self._follow_scale(move, move.given[axis], move.size[axis])

    def _follow_scale(self, move: Scale, given: Scalar, length: Scalar) -> None:
        name = move.filter(self._is_mask)
        step = jnp.float32(given) / jnp.float32(length)
        if name.startswith("nearest"):
            is_centred = self._pillow or name == "nearest-exact"
            self.at = jnp.minimum(((self.at + 0.5 * is_centred) * step).astype(np.int32), given - 1)
            return
        sources = jnp.arange(move.largest[self._axis], dtype=np.int32)
        stretch = jnp.maximum(step, 1) if move.antialias or self._pillow else 1
        apart = jnp.abs(sources[:, None] + 0.5 - (self.at + 0.5) * step) / stretch
        taps = jnp.maximum(1 - apart, 0) * (sources < given)[:, None]
        taps = jnp.where(self.inside, taps / jnp.where(self.inside, taps.sum(axis=0), 1), 0).astype(
            np.float32
        )
        self.weights = taps if self.weights is None else jnp.matmul(taps, self.weights, precision="highest")
        self.at, self.inside = sources, sources < given
