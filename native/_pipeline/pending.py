"""Pending images as the memory of tensors, which can be viewed and overwritten as torch's can.

Each method gives None where the work can't wait, and the caller then does it at once on `values()`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from PIL import Image

from native._core.tracing import is_finding_shapes as is_finding_shapes
from native._pipeline.keyed import KeyedGraph as KeyedGraph
from native._pipeline.keyed import keyed_step
from native._pipeline.stacks import Mix as Mix
from native._pipeline.stacks import PendingStack
from native._pipeline.tails import Tails as Tails
from native._pipeline.workspace import workspace
from native.functional import crop
from native.functional._lookups import converted, normalized
from native.functional._recording import Form, is_worth_a_copy, pending_of_pillow, step_for
from native.functional._steps import Erase
from native.host._lazy import face_of, pending_behind
from native.host._lazy import lazy_images as lazy_images
from native.host._pending.deferral import DECODING as DECODING
from native.host._pending.deferral import current
from native.host._pending.image import UINT8, Crop, PendingImage, Window, copy_pixels
from native.host._pending.sources import MOST_SMALL_AREA, copy_of
from native.host._pending.steps import framed, split_lookup, with_step

Axes: TypeAlias = tuple[int, ...]
"""An order of an image's axes, where (C, H, W) is (0, 1, 2)."""
_CHW = (0, 1, 2)


class _Memory:
    """What views share: a pending image, until it is replaced by its `(C, H, W)` values.

    Attributes:
        order: of the axes in memory, from the outermost.
    """

    __slots__ = ("__weakref__", "image", "order", "values")
    values: np.ndarray

    def __init__(self, image: PendingImage, order: Axes = _CHW) -> None:
        self.image: PendingImage | None = image
        self.order = order
        height, width, channels = image.shape
        if image.root_size > height * width * channels:
            image.limit_memory()
            if (deferral := current()) is not None:
                deferral.at_end(self, _Memory.let_go)

    def let_go(self) -> None:
        if (image := self.image) is not None:
            image.let_go()

    def computed(self) -> np.ndarray:
        if (image := self.image) is not None:
            height, width, channels = image.shape
            shape = [(channels, height, width)[axis] for axis in self.order]
            values = np.empty(shape, image.dtype).transpose([self.order.index(axis) for axis in _CHW])
            copy_pixels(image, values.transpose(1, 2, 0))
            if (deferral := current()) is not None:
                deferral.readers[deferral.clock.name] = None
            # Two threads may get here at once. The first one's values are kept, as it may write to them.
            if self.image is not None:
                self.values, self.image = values, None
        return self.values


class PendingArray:
    """The values of a tensor of one image with 1 or 3 channels, which may not exist yet."""

    __slots__ = ("_axes", "_memory", "_window", "dtype", "shape")

    def __init__(self, memory: _Memory, axes: Axes = _CHW, window: Window | None = None) -> None:
        assert memory.image is not None
        self._memory, self._axes, self._window = memory, axes, window
        height, width, channels = memory.image.shape
        shape = (channels, height, width) if window is None else (channels, *window[2:])
        self.shape: tuple[int, ...] = shape if axes == _CHW else tuple(shape[axis] for axis in axes)
        self.dtype = memory.image.dtype

    def values(self) -> np.ndarray:
        values = self._memory.computed()
        if self._window is not None:
            top, left, height, width = self._window
            values = values[:, top : top + height, left : left + width]
        return values if self._axes == _CHW else values.transpose(self._axes)

    @property
    def is_pending(self) -> bool:
        return self._memory.image is not None

    def for_checksum(self) -> np.ndarray | None:
        """Its values, which stay pending. None if they would take a native operator of the user's."""
        image = self._image()
        if image is None or image.needs_jax:
            return None
        copy_pixels(image, pixels := np.empty(image.shape, image.dtype))
        return pixels.transpose(2, 0, 1).transpose(self._axes)

    def _image(self) -> PendingImage | None:
        """Its values as they are now, which no later write changes."""
        image = self._memory.image
        return image if image is None or self._window is None else with_step(image, Crop(self._window))

    def permuted(self, axes: Sequence[int]) -> "PendingArray | None":
        """A view."""
        if not self.is_pending or sorted(axes) != list(_CHW):
            return None
        return PendingArray(self._memory, tuple(self._axes[axis] for axis in axes), self._window)

    def copy(self) -> "PendingArray | None":
        return self._in_new_memory(self._image(), self._memory.order)

    def contiguous(self) -> "PendingArray | None":
        """Itself if it is contiguous, and otherwise a copy that is."""
        if self._window is not None or self.shape[self._axes.index(0)] == 1 or 1 in self.shape:
            # Whether such a view counts as contiguous depends on its sizes.
            return self if self._window is None and self._axes == self._memory.order else None
        return self if self._axes == self._memory.order else self._in_new_memory(self._image(), self._axes)

    def _in_new_memory(self, image: PendingImage | None, order: Axes) -> "PendingArray | None":
        return None if image is None or current() is None else PendingArray(_Memory(image, order), self._axes)

    def pointwise(
        self, label: str, change: Callable[[np.ndarray], np.ndarray], key: Hashable = None
    ) -> "PendingArray | None":
        """`change(values)`, which treats each value by itself, and alike in all of a channel.

        It is run on a table of levels that has this array's axes, with one row of 256 pixels. `key` is as for
        `Lookup.mapped`.
        """
        parts = None if (image := self._image()) is None else split_lookup(image)
        if parts is None or current() is None:
            return None
        lookup = parts[1].mapped(label, key, self._in_own_axes, change)
        return None if lookup is None else self._in_new_memory(parts[0].then(lookup), self._memory.order)

    def _in_own_axes(self, table: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return change(table.transpose(self._axes)).transpose([self._axes.index(axis) for axis in _CHW])

    def is_constant_in_channels(self, shape: Sequence[int]) -> bool:
        """Whether an operand of this shape has at most one value for each of its channels."""
        sizes = (1, 1, 1, *shape)[-3:]
        return len(shape) <= 3 and all(
            size == 1 or (axis == 0 and size == own)
            for axis, size, own in zip(self._axes, sizes, self.shape, strict=True)
        )

    def overwrite(self, result: "PendingArray") -> bool:
        """Take on `result`'s values, for all views to see. False if that needs the values to exist."""
        fits = (result.shape, result.dtype, result._axes) == (self.shape, self.dtype, self._axes)
        if not (fits and self.is_pending and self._window is None) or (image := result._image()) is None:
            return False
        self._memory.image = image
        return True


Data: TypeAlias = "PendingArray | PendingBatch | np.ndarray"
"""A tensor's values."""


def may_wait() -> bool:
    """Whether this thread is loading a batch, so that operations on images are recorded."""
    return current() is not None


def _form_of(data: Data) -> Form | None:
    if current() is None or len(data.shape) != 3 or data.shape[0] not in (1, 3) or 0 in data.shape:
        return None
    if isinstance(data, PendingArray) and data._axes != _CHW:
        return None
    return Form((data.shape[1], data.shape[2], data.shape[0]), data.dtype, False)


def _image_of(data: Any, may_copy: bool) -> PendingImage | None:
    """For `(C, H, W)` data. Values that exist are copied, since their owner may change them."""
    image = data._image() if type(data) is PendingArray else None
    if image is not None or not may_copy:
        return image
    values = data.values() if type(data) is PendingArray else data
    return PendingImage(values.copy("C" if 0 in values.strides else "K").transpose(1, 2, 0))


def _array_of(image: PendingImage | None) -> PendingArray | None:
    return None if image is None else PendingArray(_Memory(image))


def record(data: Data, function: Callable[..., Any], *arguments: Any, **options: Any) -> PendingArray | None:
    """`function(image, ...)` of `native.functional`. As in torch, a crop inside the image is a view."""
    form = _form_of(data)
    if form is None or (step := step_for(function, form, *arguments, **options)) is None:
        return None
    if function is crop and type(step) is Crop:
        if type(data) is not PendingArray or not data.is_pending:
            return None
        within = step.window if data._window is None else Crop(data._window).reads(step.window, form.shape)
        return PendingArray(data._memory, _CHW, within)
    image = _image_of(data, is_worth_a_copy(step))
    return _array_of(image and with_step(image, step))


def fitted(data: Data, size: tuple[int, int], fill: float) -> PendingArray | None:
    """A pending image, cut or padded to `size` at the bottom and right.

    The host frames its uint8 levels, and the tail writes `fill` after the lookup, so no float is sent.
    """
    if _form_of(data) is None or (image := _image_of(data, False)) is None:
        return None
    (rows, columns, channels), window = image.shape, (0, 0, *size)
    if (rows, columns) == size:
        return _array_of(image)
    if image.dtype == UINT8 or (parts := split_lookup(image)) is None:
        return _array_of(image.then(framed(window, image.shape, fill)))
    value = np.full((channels, 1, 1), fill, image.dtype)
    image = parts[0].then(framed(window, image.shape)).then(parts[1])
    for strip in (rows, 0, size[0] - rows, size[1]), (0, columns, size[0], size[1] - columns):
        image = image.then(Erase(strip, value)) if min(strip) >= 0 and all(strip[2:]) else image
    return _array_of(image)


def convert(data: Data, label: str, change: Callable[..., Any], *arguments: Hashable) -> PendingArray | None:
    """`change(values, *arguments)`, a pure function that turns levels into wider values."""
    image = _form_of(data) and _image_of(data, data.dtype == UINT8)
    return _array_of(image and converted(image, label, change, *arguments))


def normalize(data: Data, mean: Any, std: Any) -> PendingArray | None:
    image = data._image() if type(data) is PendingArray and data._axes == _CHW else None
    image = None if image is None or current() is None else normalized(image, mean, std)
    return None if image is None else PendingArray(_Memory(image))


def from_pillow(image: Image.Image, *conversion: Any) -> PendingArray | None:
    """A PIL image's levels, perhaps after a `conversion`, which is the last arguments of `convert`."""
    if current() is None:
        return None
    # A photo that has its pixels is quicker to make planar by Pillow than later on.
    if not conversion and image.width * image.height > MOST_SMALL_AREA and pending_behind(image) is None:
        return None
    pending = copy_of(image) if type(image) is Image.Image else pending_of_pillow(image)
    pending = converted(pending, *conversion) if pending and conversion else pending
    return None if pending is None else PendingArray(_Memory(pending))


def with_operators(image: Any, operators: KeyedGraph, words: Any) -> Any:
    """A PIL image or a tensor's data after native operators, which draw from the key with these words."""
    pillow = isinstance(image, Image.Image)
    pending = pending_of_pillow(image) if pillow else _form_of(image) and _image_of(image, True)
    if pending is None:
        return None
    step = keyed_step(operators, Form(pending.shape, pending.dtype, pillow), words)
    if step is None or step.gives.shape[2] not in (1, 3):
        return None
    if not pillow:
        return _array_of(pending.then(step))
    return face_of(pending.then(step), {}) if step.gives.dtype == UINT8 else None


def after_host_part(pixels: np.ndarray, pillow: bool, tail: KeyedGraph, words: Any) -> Any:
    """One image `(H, W, C)` or a batch of them, which nobody will change, after a chain's keyed tail."""
    step = keyed_step(tail, Form(pixels.shape[-3:], pixels.dtype, pillow), words)
    if step is None:
        return None
    if pixels.ndim == 4:
        return PendingBatch(PendingStack.of_batch(pixels, step))
    return _array_of(PendingImage(pixels).then(step))


class PendingBatch:
    """The values of a tensor that is a stack of images, which may not exist yet.

    Attributes:
        stack: None once they do.
    """

    __slots__ = ("_values", "dtype", "shape", "stack")

    def __init__(self, stack: PendingStack) -> None:
        self.stack: PendingStack | None = stack
        self.shape, self.dtype = stack.shape, stack.rows.dtype

    @classmethod
    def of(cls, parts: Sequence[Data]) -> "PendingBatch | None":
        """The parts along a new first axis. Single images that have their values may be among them."""
        first = next((part for part in parts if not isinstance(part, np.ndarray) and part.is_pending), None)
        if first is None or [
            part for part in parts if part.shape != first.shape or part.dtype != first.dtype
        ]:
            return None
        if isinstance(first, PendingArray):
            images = [_in_order(part, first._axes) for part in parts]
            return cls(PendingStack.of(images, (len(parts),), first._axes))
        assert first.stack is not None
        stacks: list[Any] = [getattr(part, "stack", None) for part in parts]
        if any(each is None or each.mix or each.axes != first.stack.axes for each in stacks):
            return None
        images = [image for each in stacks for image in each.rows.images()]
        return cls(PendingStack.of(images, (len(parts), *first.stack.lead), first.stack.axes))

    @property
    def is_pending(self) -> bool:
        return self.stack is not None

    def for_checksum(self) -> np.ndarray | None:
        """As for a `PendingArray`."""
        stack = self.stack
        return None if stack is None or any(row.needs_jax for row in stack.rows.images()) else stack.on_host()

    def rows(self) -> list[PendingArray]:
        """Each image of a stack that is pending and isn't mixed, in memory of its own."""
        assert self.stack is not None
        return [PendingArray(_Memory(image), self.stack.axes) for image in self.stack.rows.images()]

    def mixed(self, mix: Mix) -> "PendingBatch | None":
        stack = self.stack
        fits = stack and (len(stack.lead), stack.axes, stack.mix, self.dtype) == (1, _CHW, None, np.float32)
        return PendingBatch(stack._replace(mix=mix)) if stack and fits else None

    def values(self) -> np.ndarray:
        if (stack := self.stack) is not None:
            deferral, images = current(), None
            if deferral is not None:
                deferral.readers[deferral.clock.name] = None
                if deferral.tails is not None and jax.dtypes.canonicalize_dtype(self.dtype) == self.dtype:
                    images = deferral.tails.finish(stack)
            if images is None:
                self._values = stack.on_host()
            else:
                self._values = workspace().buffers.take(self.shape, self.dtype)
                self._values[...] = np.asarray(images).reshape(self.shape)
            self.stack = None
        return self._values


def _in_order(part: Any, axes: Axes) -> PendingImage:
    """The image that a row of a stack is, if its axes are taken to be in this order."""
    if type(part) is PendingArray and part._axes == axes:
        image = part._memory.image if part._window is None else part._image()
        if image is not None:
            return image
    values = part if isinstance(part, np.ndarray) else part.values()
    return PendingImage(values.copy().transpose([axes.index(axis) for axis in (1, 2, 0)]))
