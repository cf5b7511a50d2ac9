"""A batch of one value that images are copied into, as a collate function does to pad them.

The copies wait, so that a worker sends each image's uint8 levels and none of the padding.
"""

import math
import threading
from typing import Any

import numpy as np

from native._pipeline.pending_arrays import PendingArray
from native._pipeline.workspace import workspace
from native.host._calls import address
from native.host._pending.deferral import current
from native.host._pending.image import PendingImage, copy_pixels

_LEAST_VALUES = 1 << 16
Place = tuple[tuple[int, ...], int, tuple[int, ...]]
"""A view's shape, its offset in bytes and its strides."""


class Canvas:
    """What views share: float32 memory, and the writes that it hasn't had yet."""

    __slots__ = ("__weakref__", "_lock", "copies", "deferral", "fill", "memory")

    def __init__(
        self, shape: tuple[int, ...], fill: np.ndarray | None, copies: list[tuple[Place, PendingImage]]
    ) -> None:
        self.memory, self.copies = workspace().buffers.take(shape, np.float32), copies
        self.fill = fill
        """None once the memory is written."""
        self.deferral: Any = None
        """The only one during which writes may wait, so that they can't pile up."""
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Canvas, (self.memory.shape, self.fill, self.copies)

    def at(self, place: Place) -> np.ndarray:
        return np.ndarray(place[0], np.float32, self.memory.data, *place[1:])

    def place_of(self, view: np.ndarray) -> Place:
        return view.shape, address(view) - address(self.memory) if view.size else 0, view.strides

    def let_go(self) -> None:
        self.deferral = None
        for _, image in self.copies:
            image.let_go()

    def add(self, place: Place, image: PendingImage) -> bool:
        """False if it has been painted, which another thread may do at any time."""
        with self._lock:
            if is_blank := self.fill is not None:
                self.copies.append((place, image))
        return is_blank

    def paint(self) -> None:
        with self._lock:
            if self.fill is not None:
                self._fill_around_copies()
                for place, image in self.copies:
                    copy_pixels(image, self.at(place))
                self.fill, self.copies, self.deferral = None, [], None

    def _fill_around_copies(self) -> None:
        """Only a copy into the top left corner of a row's channels is left out."""
        rows = self.memory.reshape(-1, *self.memory.shape[-3:])
        strides = rows[0].transpose(1, 2, 0).strides
        corners = {place[1]: place[0] for place, _ in self.copies if place[2] == strides}
        for number, row in enumerate(rows):
            height, width, channels = corners.get(number * row.nbytes, (0, 0, 0))
            row[channels:] = row[:channels, height:] = row[:channels, :height, width:] = self.fill


class PendingCanvas:
    """The values of a tensor that is a canvas or a view of one. All but copying into it computes them.

    Attributes:
        view: where they will lie. Its values mean nothing before `values` is called.
    """

    __slots__ = ("_canvas", "dtype", "shape", "view")
    is_pending = False
    """It is no image that a step could be added to."""

    def __init__(self, canvas: Canvas, view: np.ndarray) -> None:
        self._canvas, self.view, self.shape, self.dtype = canvas, view, view.shape, view.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._canvas, self._canvas.place_of(self.view))

    @property
    def is_blank(self) -> bool:
        """Whether its memory is still unwritten."""
        return self._canvas.fill is not None

    @property
    def _may_wait(self) -> bool:
        return self._canvas.deferral is current() is not None

    def values(self) -> np.ndarray:
        self._canvas.paint()
        return self.view

    def part(self, view: np.ndarray) -> "PendingCanvas":
        """For a view of its `view`."""
        return PendingCanvas(self._canvas, view)

    def fill(self, value: np.ndarray) -> bool:
        """Give all of the canvas one value, or else return False."""
        if fits := self._may_wait and self.view.size == self._canvas.memory.size:
            self._canvas.fill, self._canvas.copies = np.array(value, np.float32), []
        return fits

    def copy(self, source: PendingArray) -> bool:
        """Take on an image's values, or else return False."""
        fits = self._may_wait and source.widens and (source.shape, source.dtype) == (self.shape, self.dtype)
        if not fits or (image := source.image()) is None:
            return False
        return self._canvas.add(self._canvas.place_of(source.channels_last(self.view)), image)


def _received(canvas: Canvas, place: Place) -> PendingCanvas:
    return PendingCanvas(canvas, canvas.at(place))


def canvas_of(shape: tuple[int, ...], fill: np.ndarray) -> PendingCanvas | None:
    """`np.full(shape, fill)`, if that could be a batch of float images."""
    is_batch = len(shape) >= 4 and shape[-3] in (1, 3) and min(shape) > 0 and fill.dtype == np.float32
    if not is_batch or math.prod(shape) < _LEAST_VALUES or (deferral := current()) is None:
        return None
    canvas = Canvas(shape, fill.copy(), [])
    canvas.deferral = deferral
    deferral.at_end(canvas, Canvas.let_go)
    return PendingCanvas(canvas, canvas.memory[...])
