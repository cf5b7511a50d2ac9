"""The steps of detection's recipes whose result has a drawn size. They run only within a `ZoomChain`.

`RandomZoomOut` and `RandomIoUCrop` are from Liu et al., "SSD: Single Shot MultiBox Detector" (2016).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from native import kernels
from native._core import checks
from native._core.image_operator import GeometricOperator
from native._core.keys import Draws, Key
from native._core.modes import Mode
from native._operators import arguments
from native._operators.moves import Frame, Move, Scale, Sides
from native.functional import Size
from native.kernels import Array, Scalar, namespace

_MOST_ROUNDS = 2500
"""After so many options of an IoU crop have failed, the sample stays as it is."""


class Canvas(NamedTuple):
    """The size of the image between two steps, and bounds that hold for every draw.

    Attributes:
        aspect: the most that its longer side is over its shorter.
    """

    size: Sides
    largest: Size
    aspect: float

    @classmethod
    def of(cls, size: Size) -> "Canvas":
        return cls(size, size, max(size) / min(size))


class Zoomed(NamedTuple):
    """A step's draw.

    Attributes:
        kept: which boxes stay, if it drops any.
    """

    move: Move
    canvas: Canvas
    kept: Array = None


class Resampling(NamedTuple):
    """A resize's filter, as `Resize` takes it."""

    interpolation: str
    antialias: bool
    eight_bit: bool

    def scale(self, canvas: Canvas, size: Sides) -> Scale:
        return Scale(canvas.size, size, canvas.largest, *self)

    def checked(self) -> "Resampling":
        # The other filters overshoot, and are clipped after each pass in images that are never made here.
        allowed = ("nearest", "nearest-exact", "bilinear")
        if self.interpolation not in allowed:
            raise TypeError(
                f"Where a size is drawn, interpolation must be one of {list(allowed)}, but is "
                f"{self.interpolation!r}."
            )
        return self


def _floor(value: Scalar) -> Scalar:
    return namespace(value).asarray(value).astype(np.int32)


def _real(value: Scalar) -> Scalar:
    """float32 on the host too, so that a product is truncated to the same size as under `jit`."""
    return namespace(value).asarray(value).astype(np.float32)


def _between(share: Scalar, span: Sequence[float]) -> Scalar:
    return np.float32(span[0]) + _real(share) * np.float32(span[1] - span[0])


def _times(size: Sides, factor: Scalar) -> Sides:
    rows, columns = (_floor(_real(side) * factor) for side in size)
    return rows + (rows < 1), columns + (columns < 1)


def _shorter(size: Sides) -> Scalar:
    return namespace(*size).minimum(*size)


class Zoom(GeometricOperator):
    """The base of the steps whose result has a drawn size."""

    def zoom(self, draws: Draws, canvas: Canvas, boxes: Array) -> Zoomed:
        """`boxes` are the sample's `(K, 4)`, with zeros for those that aren't valid, or None."""
        raise NotImplementedError

    def output_size(self, size: Size | None) -> None:
        return None

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        raise TypeError(f"{self._label()} gives images of a drawn size, so it runs only within a ZoomChain.")


class RandomZoomOut(Zoom):
    """With probability `p`, put the image at a random place on a canvas `side_range` times as wide."""

    def __init__(self, side_range: Sequence[float], p: float, fill: Any, mask_fill: float) -> None:
        super().__init__()
        self.side_range = checks.span("side_range", side_range, least=1)
        self.p = checks.probability("p", p)
        self.fill = checks.numbers("fill", fill or 0)
        self.mask_fill = checks.numbers("mask_fill", mask_fill)

    def zoom(self, draws: Draws, canvas: Canvas, boxes: Array) -> Zoomed:
        factor = draws.xp.where(draws.chance(self.p), _between(draws.uniform(), self.side_range), 1)
        size = _times(canvas.size, _real(factor))
        top, left = (
            -_floor(_real(new - old) * _real(draws.uniform()))
            for new, old in zip(size, canvas.size, strict=True)
        )
        rows, columns = (math.ceil(side * self.side_range[1]) for side in canvas.largest)
        # Truncating a side can take almost half of it.
        after = Canvas(size, (rows, columns), 2 * canvas.aspect)
        return Zoomed(Frame(canvas.size, size, (top, left), self.fill, self.mask_fill), after)


class RandomIoUCrop(Zoom):
    """Crop a window that overlaps some box by at least an IoU drawn from `options`. 1 crops nothing."""

    def __init__(
        self, scale: Sequence[float], ratio: Sequence[float], options: Sequence[float], trials: int
    ) -> None:
        super().__init__()
        self.scale = checks.span("scale", scale, 0, 1)
        self.ratio = checks.span("aspect ratio", ratio, least=1e-9)
        self.options = checks.numbers("sampler_options", options)
        self.trials = checks.count("trials", trials)

    def zoom(self, draws: Draws, canvas: Canvas, boxes: Array) -> Zoomed:
        if boxes is None or boxes.ndim != 2:
            raise KeyError("RandomIoUCrop needs a field 'boxes' of shape (N, K, 4), or one with that role.")
        key, xp = draws.key(), namespace(*jax.tree.leaves((draws.uniform(), canvas.size, boxes)))
        boxes = xp.asarray(boxes, np.float32)
        whole = xp.asarray([0, 0, canvas.size[1], canvas.size[0]], np.int32)

        def again(state: Any) -> Any:
            return state[0] + 1, *self._try_option(key.child(state[0]), canvas.size, boxes, whole)

        def goes_on(state: Any) -> Scalar:
            return ~state[1] & (state[0] < _MOST_ROUNDS) & (boxes > 0).any()

        state: Any = 0, np.False_, np.False_, whole
        if xp is not np:
            state = jax.lax.while_loop(goes_on, again, state)
        while xp is np and goes_on(state):
            state = again(state)
        _, _, crops, (left, top, right, bottom) = state
        size = bottom - top, right - left
        after = Canvas(size, canvas.largest, max(canvas.aspect, self.ratio[1], 1 / self.ratio[0]))
        kept = ~crops | _centres_inside(boxes, state[3][None])[0]
        return Zoomed(Frame(canvas.size, size, (top, left), (0.0,), (0.0,)), after, kept)

    def _try_option(self, key: Key, size: Sides, boxes: Array, whole: Array) -> tuple[Scalar, Scalar, Array]:
        """Whether the search is over, whether it found a window, and that window or else `whole`."""
        xp = namespace(whole)
        least = xp.asarray(self.options, np.float32)[key.draws().integer(len(self.options))]
        shares, full = key.child(0).uniform((2, self.trials, 2)), whole[2:]
        sides = _floor(_real(full) * _between(shares[0], self.scale))
        corners = _floor(_real(full - sides) * shares[1])
        windows = xp.concatenate([corners, corners + sides], axis=1)
        ratios = _real(sides[:, 0]) / _real(xp.maximum(sides[:, 1], 1))
        overlaps = kernels.box_iou(_real(windows), boxes)
        fits = (_centres_inside(boxes, windows) & (overlaps >= least)).any(axis=1)
        fits &= (ratios >= self.ratio[0]) & (ratios <= self.ratio[1]) & (least < 1)
        return fits.any() | (least >= 1), fits.any(), xp.where(fits.any(), windows[fits.argmax()], whole)


def _centres_inside(boxes: Array, windows: Array) -> Array:
    """`(K, 4)` and `(T, 4)` to `(T, K)`."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((centres > windows[:, None, :2]) & (centres < windows[:, None, 2:])).all(axis=-1)


class _RandomSize(Zoom):
    """The base of the steps that draw a size, and resize to it."""

    def __init__(self, **resampling: Any) -> None:
        super().__init__()
        self.resampling = tuple(Resampling(**resampling).checked())

    def _draw_size(self, draws: Draws, canvas: Canvas) -> tuple[Sides, tuple[float, float]]:
        """The size, and one that no draw exceeds."""
        raise NotImplementedError

    def zoom(self, draws: Draws, canvas: Canvas, boxes: Array) -> Zoomed:
        size, (rows, columns) = self._draw_size(draws, canvas)
        after = Canvas(size, (math.ceil(rows), math.ceil(columns)), 2 * canvas.aspect)
        return Zoomed(Resampling._make(self.resampling).scale(canvas, size), after)


class ScaleJitter(_RandomSize):
    """Scale to fit within the (width, height) `target_size`, and then by a factor from `scale_range`."""

    def __init__(self, target_size: Sequence[int], scale_range: Sequence[float], **resampling: Any) -> None:
        super().__init__(**resampling)
        self.target_size = arguments.pair("target_size", target_size, least=1)
        self.scale_range = checks.span("scale_range", scale_range, least=0)

    def _draw_size(self, draws: Draws, canvas: Canvas) -> tuple[Sides, tuple[float, float]]:
        width, height = self.target_size
        fit = _shorter(
            (np.float32(height) / _real(canvas.size[0]), np.float32(width) / _real(canvas.size[1]))
        )
        size = _times(canvas.size, fit * _between(draws.uniform(), self.scale_range))
        return size, (height * self.scale_range[1], width * self.scale_range[1])


def _with_shorter_side(size: Sides, shorter: Scalar) -> Sides:
    return size[0] * shorter // _shorter(size), size[1] * shorter // _shorter(size)


class RandomShortestSize(_RandomSize):
    """Resize so that the shorter side is one of `min_size`, and the longer at most `max_size`."""

    def __init__(self, min_size: Sequence[int], max_size: int | None, **resampling: Any) -> None:
        super().__init__(**resampling)
        self.min_size = tuple(checks.count("min_size", side) for side in min_size)
        self.max_size = None if max_size is None else checks.count("max_size", max_size)

    def _draw_size(self, draws: Draws, canvas: Canvas) -> tuple[Sides, tuple[float, float]]:
        shorter = draws.xp.asarray(self.min_size, np.int32)[draws.integer(len(self.min_size))]
        size, most = _with_shorter_side(canvas.size, shorter), max(self.min_size) * canvas.aspect
        if self.max_size is None:
            return size, (most, most)
        xp, most = namespace(*size), min(most, self.max_size)
        longer = xp.maximum(*canvas.size)
        rows, columns = (
            xp.clip(old * self.max_size // longer, 1, new) for old, new in zip(canvas.size, size, strict=True)
        )
        return (rows, columns), (most, most)


class RandomResize(_RandomSize):
    """Resize so that the shorter side is drawn from `min_size` up to, but not including, `max_size`."""

    def __init__(self, min_size: int, max_size: int, **resampling: Any) -> None:
        super().__init__(**resampling)
        self.min_size = checks.count("min_size", min_size)
        self.max_size = checks.count("max_size", max_size, self.min_size + 1)

    def _draw_size(self, draws: Draws, canvas: Canvas) -> tuple[Sides, tuple[float, float]]:
        shorter, most = (
            self.min_size + draws.integer(self.max_size - self.min_size),
            self.max_size * canvas.aspect,
        )
        return _with_shorter_side(canvas.size, shorter), (most, most)
