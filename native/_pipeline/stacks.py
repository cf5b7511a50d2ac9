"""A stack of pending images: computed on the host up to the steps that its rows share."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from native._operators.mixing import mixed
from native._pipeline.keyed import Keyed
from native._pipeline.stages import Lined, line_up
from native._pipeline.workspace import workspace
from native.host._pending.deferral import current
from native.host._pending.image import MIRROR, PendingImage, Shape, copy_pixels, stack_pixels


class Mix(NamedTuple):
    """The draw of a CutMix, which is its box, or of a MixUp, which is each row's share and its partner's."""

    cuts: bool
    drawn: np.ndarray


class HostBatch(NamedTuple):
    """A stack after the host's work.

    Attributes:
        pixels: `(M, H, W, C)`, in any order in memory.
        mirrored: which rows are still to be flipped, or None if the host part had no such step to leave.
    """

    pixels: np.ndarray
    mirrored: np.ndarray | None
    stages: list[Lined]

    def __reduce__(self) -> tuple[Any, ...]:
        # Only an array that is contiguous travels without a copy.
        is_planar = not self.pixels.flags.c_contiguous
        return _received, (
            self.pixels.transpose(0, 3, 1, 2) if is_planar else self.pixels,
            is_planar,
            *self[1:],
        )

    def images(self) -> list[PendingImage]:
        """Each row by itself again."""
        images = list(map(PendingImage, self.pixels))
        for row in () if self.mirrored is None else np.flatnonzero(self.mirrored).tolist():
            images[row] = images[row].then(MIRROR)
        for stage in self.stages:
            for row, step in stage.steps(len(images)):
                images[row] = images[row].then(step)
        return images


def _received(pixels: np.ndarray, is_planar: bool, *rest: Any) -> HostBatch:
    return HostBatch(pixels.transpose(0, 2, 3, 1) if is_planar else pixels, *rest)


class PendingRows:
    """Pending images of one shape and dtype, of which several stacks may be made."""

    __slots__ = ("__weakref__", "_work", "count", "dtype", "shape")

    def __init__(self, work: list[PendingImage] | HostBatch, shape: Shape, dtype: np.dtype) -> None:
        self._work = work
        self.count = len(work.pixels if isinstance(work, HostBatch) else work)
        self.shape, self.dtype = shape, dtype
        if type(work) is list and (deferral := current()) is not None:
            deferral.at_end(self, PendingRows._let_go)

    def __reduce__(self) -> tuple[Any, ...]:
        self._let_go()
        return PendingRows, (self._work, self.shape, self.dtype)

    @property
    def is_begun(self) -> bool:
        """Whether the host has done its part."""
        return isinstance(self._work, HostBatch)

    def images(self) -> list[PendingImage]:
        work = self._work
        return work.images() if isinstance(work, HostBatch) else work

    def _let_go(self) -> None:
        if isinstance(self._work, HostBatch):
            return
        rows, stages = line_up(self._work)
        if not any(row.needs_jax for row in rows):
            self._work = _on_host(rows, stages)
            return
        # The process that may use JAX does the rest.
        for image in self._work:
            image.let_go()

    def host_batch(self) -> HostBatch:
        if not isinstance(self._work, HostBatch):
            self._work = _on_host(*line_up(self._work))
        return self._work


def _on_host(rows: list[PendingImage], stages: list[Lined]) -> HostBatch:
    deferral = current()
    pixels, mirrored = stack_pixels(rows, workspace().buffers.take, deferral is None or deferral.planar)
    return HostBatch(pixels, mirrored, stages)


class PendingStack(NamedTuple):
    """Pending images along new first axes.

    Attributes:
        lead: those axes, whose product is the number of rows.
        axes: the order of each row's axes, where (C, H, W) is (0, 1, 2). It may leave out a single channel.
        mix: what then mixes each row with the one before it.
    """

    rows: PendingRows
    lead: tuple[int, ...]
    axes: tuple[int, ...] = (0, 1, 2)
    mix: Mix | None = None

    @classmethod
    def of(cls, images: list[PendingImage], lead: tuple[int, ...], axes: Sequence[int]) -> "PendingStack":
        """The images share their shape and dtype."""
        return cls(PendingRows(images, images[0].shape, images[0].dtype), lead, tuple(axes))

    @classmethod
    def of_batch(cls, pixels: np.ndarray, step: Keyed) -> "PendingStack":
        """`(M, H, W, C)` pixels that nobody will change, and a step with the words of all their keys."""
        batch = HostBatch(pixels, None, [Lined([step], pixels.shape[1:], pixels.dtype)])
        return cls(PendingRows(batch, step.gives.shape, step.gives.dtype), (len(pixels),))

    @property
    def shape(self) -> tuple[int, ...]:
        height, width, channels = self.rows.shape
        return (*self.lead, *((channels, height, width)[axis] for axis in self.axes))

    def on_host(self) -> np.ndarray:
        """Its values, in new memory."""
        height, width, channels = self.rows.shape
        axes = self.axes if len(self.axes) == 3 else (0, *self.axes)
        shape = [(channels, height, width)[axis] for axis in axes]
        values = workspace().buffers.take((math.prod(self.lead), *shape), self.rows.dtype)
        planes = values.transpose(0, *(1 + np.argsort(axes)))
        for image, row in zip(self.rows.images(), planes, strict=True):
            copy_pixels(image, row.transpose(1, 2, 0))
        return (values if self.mix is None else mixed(values, *self.mix)).reshape(self.shape)
