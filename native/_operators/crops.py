"""Operators that crop, pad and flip."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.image_operator import GeometricOperator, Options, Params
from native._core.keys import Draws, Key, RowDraws
from native._core.windows import ReadsWindow, Window, boxes_at
from native.functional import Picture, Planes, Size
from native.kernels import PAD_MODES, Array, namespace


def _padded(size: Size, padding: Sequence[int]) -> Size:
    left, top, right, bottom = padding
    return top + size[0] + bottom, left + size[1] + right


class Pad(GeometricOperator):
    """Add pixels around the image. A negative amount crops.

    Args:
        padding: one amount, (left and right, top and bottom), or (left, top, right, bottom).
        fill: a value, or one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        mask_fill: the fill of masks.
    """

    _random = False
    _cheap = True

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: Any = 0,
        padding_mode: str = "constant",
        *,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.padding = F.padding_sides(padding)
        self.fill = checks.numbers("fill", fill)
        self.mask_fill = checks.numbers("mask_fill", mask_fill)
        self.padding_mode = checks.one_of("padding_mode", padding_mode, PAD_MODES)

    def output_size(self, size: Size | None) -> Size | None:
        return size and _padded(size, self.padding)

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.pad(image, self.padding, self.fill, self.padding_mode)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return F.pad(mask, self.padding, self.mask_fill, self.padding_mode)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return x + self.padding[0], y + self.padding[1]


class CenterCrop(GeometricOperator, ReadsWindow):
    """Keep the middle `size` pixels: one side, or (height, width). A smaller image is padded with zeros."""

    _random = False
    _cheap = True

    def __init__(self, size: int | Sequence[int], **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.size = checks.size("size", size)

    def output_size(self, size: Size | None) -> Size:
        return self.size

    def _window(self, keys: Key, sizes: np.ndarray) -> Window:
        return Window(boxes_at([F.center_offsets(size, self.size) for size in sizes.tolist()], self.size))

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.crop(image, *F.center_offsets(F.size_of(image), self.size), *self.size)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        top, left = F.center_offsets(size, self.size)
        return x - left, y - top


class RandomCrop(GeometricOperator, ReadsWindow):
    """Pad, and keep `size` pixels at a random place. It draws `top` and `left`, within the padded image.

    With `pad_if_needed`, a side that is still too short gets the whole shortfall at both of its ends. The
    other arguments are those of `Pad`.
    """

    _cheap = True

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        *,
        mask_fill: float = 0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.size = checks.size("size", size)
        self.padding = F.padding_sides(0 if padding is None else padding)
        self.pad_if_needed = bool(pad_if_needed)
        self.fill = checks.numbers("fill", fill)
        self.mask_fill = checks.numbers("mask_fill", mask_fill)
        self.padding_mode = checks.one_of("padding_mode", padding_mode, PAD_MODES)

    def output_size(self, size: Size | None) -> Size:
        return self.size

    def _paddings(self, size: Size) -> tuple[list[tuple[int, int, int, int]], Size]:
        """The pads to make in turn, since a reflection of a reflection differs from one wide reflection."""
        paddings = [self.padding]
        size = _padded(size, self.padding)
        if self.pad_if_needed:
            rows, columns = max(self.size[0] - size[0], 0), max(self.size[1] - size[1], 0)
            paddings.append((columns, rows, columns, rows))
            size = _padded(size, paddings[-1])
        return [padding for padding in paddings if any(padding)], size

    def _draw(self, draws: Draws, size: Size) -> Params:
        _, (rows, columns) = self._paddings(size)
        if rows < self.size[0] or columns < self.size[1]:
            raise ValueError(
                f"A crop of {self.size} doesn't fit in an image of {(rows, columns)}. "
                "Resize it first, or set pad_if_needed=True."
            )
        return self._corner(draws, rows, columns)

    def _corner(self, draws: Draws, rows: Any, columns: Any) -> Params:
        return {
            "top": draws.integer(rows - self.size[0] + 1),
            "left": draws.integer(columns - self.size[1] + 1),
        }

    def _has_window(self) -> bool:
        return not any(self.padding)

    def _window(self, keys: Key, sizes: np.ndarray) -> Window:
        corner = self._corner(RowDraws(keys), *np.maximum(sizes, self.size).T)
        return Window(boxes_at(np.stack([corner["top"], corner["left"]], axis=1), self.size))

    def _crop(self, image: Picture, params: Params, fill: Any) -> Picture:
        for padding in self._paddings(F.size_of(image))[0]:
            image = F.pad(image, padding, fill, self.padding_mode)
        return F.crop(image, params["top"], params["left"], *self.size)

    def _apply(self, sample: Mapping[str, Any], params: Params) -> dict[str, Any]:
        result, pixels = super()._apply(sample, params), sample[self.field]
        plain = self.padding_mode == "constant" and len(self.fill) == 1
        if plain and isinstance(pixels, jax.core.Tracer) and pixels.ndim == 3:
            # The compiler drops the planar result, which takes twice as long from channels-last memory.
            result[self.field] = Planes.of(self._crop_rows(pixels, params))
        return result

    def _crop_rows(self, pixels: Array, params: Params) -> Array:
        """`(H, W, C)` as one channel of `W * C` columns, so that padding and cropping move whole rows."""
        rows, columns, channels = pixels.shape
        image: Picture = Planes.of(pixels.reshape(1, rows, columns * channels), "CHW")
        for left, top, right, bottom in self._paddings((rows, columns))[0]:
            image = F.pad(image, (left * channels, top, right * channels, bottom), self.fill)
        image = F.crop(image, params["top"], params["left"] * channels, self.size[0], self.size[1] * channels)
        return F.as_tensor(image).data.reshape(*self.size, channels)

    def _image(self, image: Picture, params: Params) -> Picture:
        return self._crop(image, params, self.fill)

    def _mask(self, mask: Picture, params: Params) -> Picture:
        return self._crop(mask, params, self.mask_fill)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        for left, top, _, _ in self._paddings(size)[0]:
            x, y = x + left, y + top
        return x - params["left"], y - params["top"]


class _RandomFlip(GeometricOperator):
    """The base of the two flips."""

    _cheap = True

    def __init__(self, p: float | nnx.Variable = 0.5, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.p = checks.probability("p", p)

    def _draw(self, draws: Draws, size: Size) -> Params:
        return {"apply": draws.chance(self.p)}

    def _always_acts_alike(self) -> bool:
        return self.p in (0, 1)

    def _canvas(self, params: Params, size: Size) -> None:
        return None

    def _keypoints(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        # A keypoint names a pixel, where a box's corner names the edge between two.
        return self._points(x, y, params, (size[0] - 1, size[1] - 1))


class RandomHorizontalFlip(_RandomFlip):
    """Mirror left to right, with probability `p`. It draws `apply`."""

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.where(params["apply"], F.flip_horizontal, image)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return namespace(x, params["apply"]).where(params["apply"], size[1] - x, x), y


class RandomVerticalFlip(_RandomFlip):
    """Mirror top to bottom, with probability `p`. It draws `apply`."""

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.where(params["apply"], F.flip_vertical, image)

    def _points(self, x: Array, y: Array, params: Params, size: Size) -> tuple[Array, Array]:
        return x, namespace(y, params["apply"]).where(params["apply"], size[0] - y, y)
