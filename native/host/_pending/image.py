"""The pending image, and how its pixels are pulled.

Whoever wants pixels asks the last step for a window. Each step says which window of its input that reads, so
the request passes back to the source, and only what is kept is decoded and computed.
"""

import abc
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from native.host._pending.deferral import current, timed
from native.host._transfer import lies_in_planes, new_pixels, transfer

Window: TypeAlias = tuple[int, int, int, int]
"""(top, left, height, width)"""
Shape: TypeAlias = tuple[int, int, int]
"""(height, width, channels)"""
UINT8 = np.dtype(np.uint8)
_MOST_HELD = 4
"""While its batch is loaded, an image may hold this many bytes for each value, as its floats would take."""


class Step:
    """An operation with its drawn parameters. It has been checked against its input, and so can't fail.

    Attributes:
        is_pointwise: whether each pixel of its result depends on the same pixel of its input alone.
        ignores_mirror: whether a flip from left to right may just as well come after it.
        only_moves: whether it leaves values as they are.
        treats_channels_alike: whether it does the same to each channel by itself, whatever their number.
        planar: whether it takes and gives planes or interleaved pixels. None if it keeps what it is given.
        prefers_tail: whether a batch's compiled program does it faster than the host.
        needs_jax: whether even the host would compute it with JAX, which a forked worker can't.
    """

    __slots__ = ()
    is_pointwise = False
    ignores_mirror = False
    only_moves = False
    treats_channels_alike = False
    planar: bool | None = None
    prefers_tail = False
    needs_jax = False

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        """Its result's shape and dtype, for those of its input."""
        return shape, dtype

    def reads(self, window: Window, shape: Shape) -> Window:
        """The window of an input of `shape` that a window of its result reads."""
        return window if self.is_pointwise else (0, 0, shape[0], shape[1])

    def after_lookup(self, table: np.ndarray) -> "Step | None":
        """A step that looks levels up in a `(C, 256)` table as it reads them, if that is quicker."""
        return None

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        """A window of its result, from the pixels that it `reads`, which it must leave as they are."""
        raise NotImplementedError

    def write(self, pixels: np.ndarray, window: Window, shape: Shape, out: np.ndarray) -> np.ndarray:
        """As `compute`, into `out`, which may lie in memory in any order."""
        return transfer(self.compute(pixels, window, shape), out)


class WritingStep(Step):
    """A step that defines `write`, and so needs no memory of its own when it comes last."""

    __slots__ = ()

    def compute(self, pixels: np.ndarray, window: Window, shape: Shape) -> np.ndarray:
        (_, _, channels), dtype = self.result(shape, pixels.dtype)
        planar = lies_in_planes(pixels) if self.planar is None else self.planar
        return self.write(pixels, window, shape, new_pixels((*window[2:], channels), dtype, planar))


def cut(pixels: np.ndarray, window: Window) -> np.ndarray:
    top, left, height, width = window
    return pixels[top : top + height, left : left + width]


class Crop(Step):
    """Keeps a window that lies inside the image. It only moves the request, and computes nothing."""

    __slots__ = ("window",)
    only_moves = True

    def __init__(self, window: Window) -> None:
        self.window = window

    def result(self, shape: Shape, dtype: np.dtype) -> tuple[Shape, np.dtype]:
        return (self.window[2], self.window[3], shape[2]), dtype

    def reads(self, window: Window, shape: Shape) -> Window:
        return self.window[0] + window[0], self.window[1] + window[1], window[2], window[3]


class Mirror(WritingStep):
    """Flips left to right. A tail does that for nothing, so it is left to one wherever it can be."""

    __slots__ = ()
    only_moves = True

    def __reduce__(self) -> str:
        return "MIRROR"

    def reads(self, window: Window, shape: Shape) -> Window:
        return window[0], shape[1] - window[1] - window[3], window[2], window[3]

    def write(self, pixels: np.ndarray, window: Window, shape: Shape, out: np.ndarray) -> np.ndarray:
        return transfer(pixels[:, ::-1], out)


MIRROR = Mirror()


class Task(NamedTuple):
    """A step's part in a pull: the window wanted of it, its input's shape, and whom to charge."""

    step: Step
    window: Window
    shape: Shape
    cause: str


class Read(NamedTuple):
    """A window that is wanted of a source, or the whole input of the first task, if it does that too."""

    source: Any
    window: Window
    fused: Task | None


class Source(abc.ABC):
    """uint8 pixels that never change, and that cost less to read for many images at once.

    Attributes:
        nbytes: the memory that it holds.
        writes_planes: whether it writes channels-first as quickly as channels-last.
        is_small: whether planning a pull costs more than reading it. It then has `read_whole`.
    """

    __slots__ = ()
    nbytes: int
    writes_planes = is_small = False

    def fuses(self, step: Step) -> bool:
        """Whether it can do this step as it reads."""
        return False

    def with_channels(self, channels: list[int]) -> "PendingImage | None":
        """An image of only these channels, if it can give one."""
        return None

    @abc.abstractmethod
    def group(self, read: Read) -> Hashable:
        """Equal for the reads of its class that can be done together."""

    @staticmethod
    @abc.abstractmethod
    def read(reads: Sequence[Read], out: Any) -> None:
        """Write the reads of one group to the rows of an array, or to the arrays of a list."""

    @staticmethod
    def read_whole(sources: Sequence[Any], out: np.ndarray) -> None:
        """Write all the pixels of small sources of one shape to the rows of `out`."""
        raise NotImplementedError


class PendingImage:
    """An `(H, W, C)` image whose pixels may not exist yet. Its values never change.

    Attributes:
        work: its pixels, its source, or its input with the step from there and the name to charge for it.
        held: the bytes that it keeps alive.
        root_size: how many values its source has, which is what it may come to keep alive.
        needs_jax: whether any of its steps does.
    """

    __slots__ = ("_pulled", "dtype", "held", "needs_jax", "root_size", "shape", "work")
    work: "np.ndarray | Source | tuple[PendingImage, Step, str]"

    def __init__(self, source: np.ndarray | Source, shape: Any = None) -> None:
        """`source` is pixels that nobody will change, or a `Source` of this `shape`."""
        self.work = source
        self.shape: Shape = shape or source.shape  # type: ignore[union-attr]
        self.dtype: np.dtype = UINT8 if shape else source.dtype  # type: ignore[union-attr]
        self.held = source.nbytes
        self.root_size = self.shape[0] * self.shape[1] * self.shape[2]
        self.needs_jax = False
        self._pulled = 0

    def __reduce__(self) -> tuple[Any, ...]:
        self.let_go()
        work = self.work
        if type(work) is not np.ndarray:
            return PendingImage.then, work[:2]  # type: ignore[index]
        # Only an array that is contiguous travels without a copy.
        return (
            (PendingImage, (work,)) if work.flags.c_contiguous else (_of_planes, (work.transpose(2, 0, 1),))
        )

    def then(self, step: Step) -> "PendingImage":
        """This image after one more step."""
        image, deferral = object.__new__(PendingImage), current()
        image.work = self, step, "" if deferral is None else deferral.clock.name
        image.shape, image.dtype = step.result(self.shape, self.dtype)
        image.held = self.held
        image.root_size = self.root_size
        image._pulled = 0
        image.needs_jax = self.needs_jax or step.needs_jax
        return image

    def limit_memory(self) -> "PendingImage":
        """Itself, computed now if a batch of its kind would otherwise hold more than torch's floats would."""
        height, width, channels = self.shape
        if self.held > _MOST_HELD * height * width * channels:
            self.let_go()
        return self

    def has_tail(self) -> bool:
        """Whether `let_go` would leave more to compute than flips."""
        image = self
        while type(work := image.work) is tuple and work[1] is MIRROR:
            image = work[0]
        return self.needs_jax or (type(work) is tuple and work[1].prefers_tail)

    def let_go(self) -> None:
        """Drop the source, by computing all but the last steps that are better left to a tail."""
        image, later = self, []
        while type(work := image.work) is tuple and (
            image.needs_jax or work[1].prefers_tail or work[1] is MIRROR
        ):
            later.append(image)
            image = work[0]
        image.pixels()
        for each in later:
            each.held, each.root_size = image.held, image.root_size

    def pixels(self) -> np.ndarray:
        """All of its pixels, only to be read. It keeps them, and drops its source."""
        work = self.work
        if type(work) is np.ndarray:
            return work
        pull = _Pull(self, claims=False)
        pixels = pull.finish(_read([pull])[0])
        if pixels.base is not None and getattr(pixels.base, "nbytes", 0) > pixels.nbytes:
            pixels = pixels.copy("K")
        self.work, self.held, self.root_size, self.needs_jax = pixels, pixels.nbytes, pixels.size, False
        return pixels

    def _claim(self, window: Window) -> bool:
        """Whether to compute a window by itself. Once windows have cost as much as the image, none is."""
        fits = self._pulled < self.shape[0] * self.shape[1]
        self._pulled += window[2] * window[3]
        return fits


def _of_planes(planes: np.ndarray) -> PendingImage:
    return PendingImage(planes.transpose(1, 2, 0))


class _Pull:
    """The way to all of an image's pixels: what to read, and the tasks that follow, in order.

    Attributes:
        mirrored: whether the result still has to be flipped, which only `leaves_mirror` allows.
    """

    __slots__ = ("mirrored", "read", "shape", "tasks")

    def __init__(self, image: PendingImage, claims: bool = True, leaves_mirror: bool = False) -> None:
        window: Window = (0, 0, image.shape[0], image.shape[1])
        tasks: list[Task] = []
        self.mirrored = False
        while type(work := image.work) is not np.ndarray:
            step = work[1] if type(work) is tuple else None
            is_free = type(step) is Crop or step is MIRROR
            if claims and not is_free and not image._claim(window):
                work = image.pixels()
                break
            if step is None:
                break
            claims, (image, _, cause) = True, work  # type: ignore[misc]
            if step is MIRROR and leaves_mirror:
                self.mirrored = not self.mirrored
            elif type(step) is not Crop:
                tasks.append(Task(step, window, image.shape, cause))
                # A step that reads all pixels cuts its own window, which must not depend on the flip.
                is_symmetric = step.is_pointwise or window[3] == image.shape[1]
                leaves_mirror = leaves_mirror and step.ignores_mirror and is_symmetric
            window = step.reads(window, image.shape)
        fused = tasks.pop() if tasks and type(work) is not np.ndarray and work.fuses(tasks[-1].step) else None  # type: ignore[union-attr]
        if fused is not None:
            top, left, _, _ = fused.step.reads(fused.window, fused.shape)
            window = window[0] - top, window[1] - left, *fused.shape[:2]
        self.read = Read(work, window, fused)
        self.shape = (*(fused.window if fused else window)[2:], image.shape[2])
        self.tasks = tasks[::-1]

    def finish(self, pixels: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        for step, window, shape, cause in self.tasks if out is None else self.tasks[:-1]:
            pixels = timed(cause, step.compute, pixels, window, shape)
        if out is None:
            return pixels
        if not self.tasks:
            return transfer(pixels, out)
        step, window, shape, cause = self.tasks[-1]
        return timed(cause, step.write, pixels, window, shape, out)

    def reads_planes(self) -> bool:
        """Whether its source had better write channels-first, for the tasks that follow."""
        wanted = next((task.step.planar for task in self.tasks if task.step.planar is not None), None)
        return self.read.source.writes_planes and (self.shape[2] != 3 if wanted is None else wanted)

    def is_planar(self) -> bool:
        """Whether its pixels are as quick to write channels-first."""
        source = self.read.source
        return bool(self.tasks) or (
            lies_in_planes(source) if type(source) is np.ndarray else source.writes_planes
        )


def _read(pulls: Sequence[_Pull], out: np.ndarray | None = None) -> list[Any]:
    """What each pull reads. It is None for one with no tasks that went straight to its row of `out`."""
    results: list[Any] = [None] * len(pulls)
    groups: dict[Any, list[int]] = {}
    for row, pull in enumerate(pulls):
        source, window, _ = pull.read
        if type(source) is np.ndarray:
            results[row] = cut(source, window)
        else:
            groups.setdefault((type(source), source.group(pull.read)), []).append(row)
    for (kind, _), rows in groups.items():
        if out is not None and len(rows) == len(out) and not any(pull.tasks for pull in pulls):
            kind.read([pull.read for pull in pulls], out)
            break
        targets = []
        for row in rows:
            if out is None or pulls[row].tasks:
                results[row] = new_pixels(pulls[row].shape, UINT8, pulls[row].reads_planes())
            targets.append(out[row] if out is not None and results[row] is None else results[row])
        kind.read([pulls[row].read for row in rows], targets)
    return results


_MOST_BYTES_AT_ONCE = 1 << 21
"""How much is read ahead of the steps that follow, so that it is still in the processor's cache for them."""


def stack_pixels(images: Sequence[PendingImage], take: Any, planar: bool) -> tuple[np.ndarray, np.ndarray]:
    """The `(N, H, W, C)` pixels of images of one shape and dtype, and which rows still have to be mirrored.

    Args:
        take: gives an array for a shape and a dtype.
        planar: whether the pixels may lie channels-first in memory, where that is no slower to write.
    """
    (height, width, channels), dtype = images[0].shape, images[0].dtype
    sources: list[Any] = [image.work for image in images]
    if isinstance(sources[0], Source) and sources[0].is_small and len(set(map(type, sources))) == 1:
        sources[0].read_whole(sources, out := take((len(images), height, width, channels), dtype))
        return out, np.zeros(len(images), bool)
    if all(type(source) is np.ndarray and source.flags.c_contiguous for source in sources):
        out = take((len(images), height, width, channels), dtype)
        np.concatenate(sources, out=out.reshape(-1, width, channels))
        return out, np.zeros(len(images), bool)
    pulls = [_Pull(image, leaves_mirror=True) for image in images]
    if planar and channels > 1 and 2 * sum(map(_Pull.is_planar, pulls)) > len(pulls):
        out = take((len(pulls), channels, height, width), dtype).transpose(0, 2, 3, 1)
    else:
        out = take((len(pulls), height, width, channels), dtype)
    _write(pulls, out)
    return out, np.array([pull.mirrored for pull in pulls])


def write_pixels(images: Sequence[PendingImage], out: Any) -> None:
    """Write each image's pixels to its `(H, W, C)` row of `out`, which is contiguous or planar."""
    _write([_Pull(image) for image in images], out)


def _write(pulls: Sequence[_Pull], out: Any) -> None:
    start = ahead = 0
    for stop, pull in enumerate(pulls, 1):
        ahead += math.prod(pull.shape) if pull.tasks else 0
        if ahead > _MOST_BYTES_AT_ONCE or stop == len(pulls):
            for row, pixels in enumerate(_read(pulls[start:stop], out[start:stop]), start):
                if pixels is not None:
                    pulls[row].finish(pixels, out[row])
            start, ahead = stop, 0


def copy_pixels(image: PendingImage, out: np.ndarray) -> None:
    """Write an image's pixels to `(H, W, C)` memory, without its keeping them."""
    pull = _Pull(image)
    is_whole = out.flags.c_contiguous or out.transpose(2, 0, 1).flags.c_contiguous
    if (pixels := _read([pull], out[None] if is_whole else None)[0]) is not None:
        pull.finish(pixels, out)
