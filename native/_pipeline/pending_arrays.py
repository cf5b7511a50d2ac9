"""Pending images as the memory of tensors, which can be viewed and overwritten as torch's can.

Each method gives None where the work can't wait, and the caller then does it at once on `values()`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np

from native._pipeline.keyed import Keyed
from native._pipeline.stacks import Mix, PendingStack
from native._pipeline.workspace import workspace
from native.host._pending.deferral import current
from native.host._pending.image import Crop, PendingImage, Window, copy_pixels
from native.host._pending.joining import with_channels, with_step
from native.host._pending.steps import Lookup, split_lookup

Axes: TypeAlias = tuple[int, ...]
"""An order of an image's axes, where (C, H, W) is (0, 1, 2). `HW` leaves out a single channel."""
CHW, HW = (0, 1, 2), (1, 2)


def _arranged(planes: np.ndarray, axes: Axes) -> np.ndarray:
    return planes[0] if axes == HW else planes.transpose(axes)


def _channels_last(array: np.ndarray, axes: Axes) -> np.ndarray:
    return array[..., None] if axes == HW else array.transpose([axes.index(axis) for axis in (1, 2, 0)])


class Memory:
    """What views share: a pending image, until it is replaced by its `(C, H, W)` values.

    Attributes:
        order: of the axes in memory, from the outermost.
    """

    __slots__ = ("__weakref__", "image", "order", "values")
    values: np.ndarray

    def __init__(self, image: PendingImage, order: Axes = CHW) -> None:
        self.image: PendingImage | None = image
        self.order = order
        height, width, channels = image.shape
        if image.root_size > height * width * channels:
            image.limit_memory()
            if (deferral := current()) is not None:
                deferral.at_end(self, Memory.let_go)

    def let_go(self) -> None:
        if (image := self.image) is not None:
            image.let_go()

    def computed(self) -> np.ndarray:
        if (image := self.image) is not None:
            height, width, channels = image.shape
            shape = [(channels, height, width)[axis] for axis in self.order]
            values = np.empty(shape, image.dtype).transpose([self.order.index(axis) for axis in CHW])
            copy_pixels(image, values.transpose(1, 2, 0))
            if (deferral := current()) is not None:
                deferral.readers[deferral.clock.name] = None
            # Two threads may get here at once. The first one's values are kept, as it may write to them.
            if self.image is not None:
                self.values, self.image = values, None
        return self.values


class PendingArray:
    """The values of a tensor of one image, or of its masks, which may not exist yet."""

    __slots__ = ("_memory", "_window", "axes", "dtype", "shape")

    def __init__(self, memory: Memory, axes: Axes = CHW, window: Window | None = None) -> None:
        assert memory.image is not None
        self._memory, self.axes, self._window = memory, axes, window
        height, width, channels = memory.image.shape
        shape = (channels, height, width) if window is None else (channels, *window[2:])
        self.shape: tuple[int, ...] = shape if axes == CHW else tuple(shape[axis] for axis in axes)
        self.dtype = memory.image.dtype

    def values(self) -> np.ndarray:
        values = self._memory.computed()
        if self._window is not None:
            top, left, height, width = self._window
            values = values[:, top : top + height, left : left + width]
        return values if self.axes == CHW else _arranged(values, self.axes)

    @property
    def is_pending(self) -> bool:
        return self._memory.image is not None

    @property
    def widens(self) -> bool:
        """Whether the host's part of it is uint8 levels, which only its last step makes wider."""
        image = self._memory.image
        if (
            image is None
            or self._window
            or type(work := image.work) is not tuple
            or type(work[1]) is not Lookup
        ):
            return False
        return self.dtype.itemsize > 1 and not work[0].has_tail()

    def write_to(self, target: np.ndarray) -> bool:
        """Compute it straight into an array of its shape and dtype, or else return False."""
        if (target.shape, target.dtype) != (self.shape, self.dtype) or (image := self.image()) is None:
            return False
        copy_pixels(image, self.channels_last(target))
        return True

    def channels_last(self, array: np.ndarray) -> np.ndarray:
        """An `(H, W, C)` view of an array that has its axes."""
        return _channels_last(array, self.axes)

    def for_checksum(self) -> np.ndarray | None:
        """Its values, which stay pending. None if they would take a native operator of the user's."""
        image = self.image()
        if image is None or image.needs_jax:
            return None
        copy_pixels(image, pixels := np.empty(image.shape, image.dtype))
        return _arranged(pixels.transpose(2, 0, 1), self.axes)

    def image(self) -> PendingImage | None:
        """Its values as they are now, which no later write changes."""
        image = self._memory.image
        return image if image is None or self._window is None else with_step(image, Crop(self._window))

    def permuted(self, axes: Sequence[int]) -> "PendingArray | None":
        """A view."""
        if not self.is_pending or self.axes == HW or sorted(axes) != list(CHW):
            return None
        return PendingArray(self._memory, tuple(self.axes[axis] for axis in axes), self._window)

    def squeezed(self) -> "PendingArray | None":
        """An `(H, W)` view of `(1, H, W)`."""
        fits = self.is_pending and self.axes == CHW and self.shape[0] == 1
        return PendingArray(self._memory, HW, self._window) if fits else None

    def unsqueezed(self) -> "PendingArray | None":
        """A `(1, H, W)` view of `(H, W)`."""
        return PendingArray(self._memory, CHW, self._window) if self.is_pending and self.axes == HW else None

    def cropped(self, window: Window) -> "PendingArray | None":
        """A view of a window that lies inside it."""
        if not self.is_pending:
            return None
        top, left = self._window[:2] if self._window else (0, 0)
        return PendingArray(self._memory, self.axes, (top + window[0], left + window[1], *window[2:]))

    def picked(self, chosen: np.ndarray) -> "PendingArray | np.ndarray | None":
        """`values()[chosen]`, for a bool for each channel, or the places of some."""
        count = self.shape[0]
        fits = (
            chosen.shape == (count,)
            if chosen.dtype == bool
            else chosen.ndim == 1 and chosen.dtype == np.int64
        )
        if not fits or self.axes != CHW or (image := self.image()) is None:
            return None
        channels = (np.flatnonzero(chosen) if chosen.dtype == bool else chosen).tolist()
        if not all(0 <= channel < count for channel in channels):
            return None
        if not channels:
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self._in_new_memory(with_channels(image, channels), CHW)

    def copy(self) -> "PendingArray | None":
        return self._in_new_memory(self.image(), self._memory.order)

    def contiguous(self) -> "PendingArray | None":
        """Itself if it is contiguous, and otherwise a copy that is."""
        if self.axes == HW:
            return None if self._window else self
        if self._window is not None or 1 in self.shape:
            # Whether such a view counts as contiguous depends on its sizes.
            return self if self._window is None and self.axes == self._memory.order else None
        return self if self.axes == self._memory.order else self._in_new_memory(self.image(), self.axes)

    def _in_new_memory(self, image: PendingImage | None, order: Axes) -> "PendingArray | None":
        return None if image is None or current() is None else PendingArray(Memory(image, order), self.axes)

    def pointwise(
        self, label: str, change: Callable[[np.ndarray], np.ndarray], key: Hashable = None
    ) -> "PendingArray | None":
        """`change(values)`, which treats each value by itself, and alike in all of a channel.

        It is run on a table of levels that has this array's axes, with one row of 256 pixels. `key` is as for
        `Lookup.mapped`.
        """
        parts = None if (image := self.image()) is None else split_lookup(image)
        if parts is None or current() is None:
            return None
        lookup = parts[1].mapped(label, key, self._in_own_axes, change)
        return None if lookup is None else self._in_new_memory(parts[0].then(lookup), self._memory.order)

    def _in_own_axes(self, table: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return self.channels_last(change(_arranged(table, self.axes))).transpose(2, 0, 1)

    def is_constant_in_channels(self, shape: Sequence[int]) -> bool:
        """Whether an operand of this shape has at most one value for each of its channels."""
        sizes = (1, 1, 1, *shape)[-len(self.axes) :]
        return len(shape) <= len(sizes) and all(
            size == 1 or (axis == 0 and size == own)
            for axis, size, own in zip(self.axes, sizes, self.shape, strict=True)
        )

    def overwrite(self, result: "PendingArray") -> bool:
        """Take on `result`'s values, for all views to see. False if that needs the values to exist."""
        fits = (result.shape, result.dtype, result.axes) == (self.shape, self.dtype, self.axes)
        if not (fits and self.is_pending and self._window is None) or (image := result.image()) is None:
            return False
        self._memory.image = image
        return True


class PendingBatch:
    """The values of a tensor that is a stack of images, such as a batch or a video, which may not exist yet.

    Args:
        whole: its stack, or with a `window` the batch that it is a view of. A view holds nothing else.
    """

    __slots__ = ("_values", "_whole", "_window", "dtype", "shape")

    def __init__(self, whole: "PendingStack | PendingBatch", window: Window | None = None) -> None:
        self._whole: Any = whole
        self._window = window
        self.shape: tuple[int, ...] = whole.shape if window is None else (*whole.shape[:-2], *window[2:])
        self.dtype: np.dtype = whole.dtype if isinstance(whole, PendingBatch) else whole.rows.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return PendingBatch, (self.stack,)

    @property
    def stack(self) -> PendingStack | None:
        """None once its values exist."""
        if self._window is None:
            return self._whole
        if (whole := self._whole.stack) is None:
            return None
        crop = Crop(self._window)
        return PendingStack.of([with_step(image, crop) for image in whole.rows.images()], whole.lead, CHW)

    @classmethod
    def of(cls, parts: "Sequence[Data]") -> "PendingBatch | None":
        """The parts along a new first axis. Single images that have their values may be among them."""
        first = next((part for part in parts if not isinstance(part, np.ndarray) and part.is_pending), None)
        if first is None or [
            part for part in parts if part.shape != first.shape or part.dtype != first.dtype
        ]:
            return None
        if isinstance(first, PendingArray):
            images = [_in_order(part, first.axes) for part in parts]
            return cls(PendingStack.of(images, (len(parts),), first.axes))
        stacks: list[Any] = [getattr(part, "stack", None) for part in parts]
        if any(each is None or each.mix or each.axes != stacks[0].axes for each in stacks):
            return None
        images = [image.limit_memory() for each in stacks for image in each.rows.images()]
        return cls(PendingStack.of(images, (len(parts), *stacks[0].lead), stacks[0].axes))

    @property
    def is_pending(self) -> bool:
        return self._whole is not None if self._window is None else self._whole.is_pending

    def for_checksum(self) -> np.ndarray | None:
        """As for a `PendingArray`."""
        stack = self.stack
        return None if stack is None or any(row.needs_jax for row in stack.rows.images()) else stack.on_host()

    def rows(self) -> list[PendingArray]:
        """Each image of a stack that is pending and isn't mixed, in memory of its own."""
        stack = self.stack
        assert stack is not None
        return [PendingArray(Memory(image), stack.axes) for image in stack.rows.images()]

    def _frames(self) -> list[PendingImage] | None:
        """Its images, if they are `(C, H, W)` and steps may still be added to them."""
        stack = self.stack
        if stack is None or stack.mix or stack.axes != CHW or stack.rows.is_begun:
            return None
        images = stack.rows.images()
        # Steps after a chain's keyed tail would keep that from running in a program.
        if any(type(image.work) is tuple and type(image.work[1]) is Keyed for image in images):
            return None
        return images

    def cropped(self, window: Window) -> "PendingBatch | None":
        """A view of a window that lies inside each image."""
        return None if self._frames() is None else PendingBatch(self, window)

    def taken(self, frames: Sequence[int]) -> "PendingBatch | None":
        """A copy of these frames of one video. The others are never decoded."""
        if len(self.shape) != 4 or not frames or (images := self._frames()) is None:
            return None
        return PendingBatch(PendingStack.of([images[frame] for frame in frames], (len(frames),), CHW))

    def mapped(self, change: Callable[[PendingImage], PendingImage | None]) -> "PendingBatch | None":
        """After the same change to each image."""
        images: list[Any] = list(map(change, self._frames() or ()))
        if not images or None in images:
            return None
        return PendingBatch(PendingStack.of([image.limit_memory() for image in images], self.shape[:-3], CHW))

    def mixed(self, mix: Mix) -> "PendingBatch | None":
        stack = self.stack
        fits = stack and (len(stack.lead), stack.axes, stack.mix, self.dtype) == (1, CHW, None, np.float32)
        return PendingBatch(stack._replace(mix=mix)) if stack and fits else None

    def values(self) -> np.ndarray:
        if self._window is not None:
            top, left, height, width = self._window
            return self._whole.values()[..., top : top + height, left : left + width]
        if (stack := self._whole) is not None:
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
            self._whole = None
        return self._values


Data: TypeAlias = PendingArray | PendingBatch | np.ndarray
"""A tensor's values."""


def _in_order(part: Any, axes: Axes) -> PendingImage:
    """The image that a row of a stack is, if its axes are taken to be in this order."""
    if type(part) is PendingArray and part.axes == axes:
        image = part._memory.image if part._window is None else part.image()
        if image is not None:
            return image if part._window is None else image.limit_memory()
    values = part if isinstance(part, np.ndarray) else part.values()
    return PendingImage(_channels_last(values.copy(), axes))
