"""Transforms that crop, pad and flip."""

from collections.abc import Sequence
from typing import Any

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms._families import crops as bodies
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform, _RandomApplyTransform, warn_if_left_behind
from datarax_compat.transforms.v2._utils import has_any, query_size
from datarax_compat.tv_tensors import BoundingBoxes, Mask
from native.functional import padding_sides


class CenterCrop(Transform, bodies.CenterCropBody):
    """Keep the middle `size` pixels: one side, or (height, width). A smaller image is padded with zeros."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.center_crop, inpt, output_size=self.size)


class _ManyCrops(Transform):
    def check_inputs(self, flat_inputs: list[Any]) -> None:
        if has_any(flat_inputs, BoundingBoxes, Mask):
            raise TypeError(f"{type(self).__name__} can't crop boxes or masks. Give it the image alone.")


class FiveCrop(_ManyCrops, bodies.FiveCropBody):
    """Turn each image into a tuple of five: top left, top right, bottom left, bottom right and centre."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        warn_if_left_behind(self, inpt)
        return self._call_kernel(F.five_crop, inpt, self.size)


class TenCrop(_ManyCrops, bodies.TenCropBody):
    """Turn each image into `FiveCrop`'s crops of it, and then those of its mirror image."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        warn_if_left_behind(self, inpt)
        return self._call_kernel(F.ten_crop, inpt, self.size, vertical_flip=self.vertical_flip)


def _checked_padding(padding: Any) -> Any:
    amounts = list(padding) if isinstance(padding, tuple | list) else [padding]
    if len(amounts) not in (1, 2, 4) or not all(isinstance(amount, int) for amount in amounts):
        raise ValueError(f"padding must be an integer, or a sequence of 1, 2 or 4, but got {padding!r}.")
    return padding if isinstance(padding, int) else amounts


class _Padding(Transform, bodies.Padding):
    _pads_tensors_by_channel = True

    def _pad(self, inpt: Any, padding: Any) -> Any:
        fill = self._fill_of(inpt)
        return self._call_kernel(F.pad, inpt, padding=padding, fill=fill, padding_mode=self.padding_mode)


class Pad(_Padding, bodies.PadBody):
    """Add pixels around the image. A negative amount crops.

    Args:
        padding: one amount, (left and right, top and bottom), or (left, top, right, bottom).
        fill: a value, one for each channel, or a dict of those by type, with "others" for the rest.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    def __init__(self, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant") -> None:
        super().__init__(_checked_padding(padding), fill, padding_mode)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._pad(inpt, self.padding)


class RandomCrop(_Padding, bodies.RandomCropBody):
    """Pad as `Pad` does, and keep `size` pixels at a random place.

    With `pad_if_needed`, a side that is still too short gets the whole shortfall at both of its ends. The
    attribute `padding` is in torchvision's order: (left, right, top, bottom).
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        left, top, right, bottom = padding_sides(0 if padding is None else _checked_padding(padding))
        super().__init__(size, padding, pad_if_needed, fill, padding_mode)
        self.padding = [left, right, top, bottom] if padding else None

    def _sides(self) -> list[int]:
        left, right, top, bottom = self.padding or (0, 0, 0, 0)
        return [left, top, right, bottom]

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        (rows, columns), (height, width), padding = query_size(flat_inputs), self.size, self._sides()
        rows, columns = rows + padding[1] + padding[3], columns + padding[0] + padding[2]
        if self.pad_if_needed:
            down, across = max(height - rows, 0), max(width - columns, 0)
            padding = [side + more for side, more in zip(padding, (across, down) * 2, strict=True)]
            rows, columns = rows + 2 * down, columns + 2 * across
        bodies.check_crop_fits(self.size, rows, columns)
        top, left = (
            stream().randint(0, room + 1) if room else 0 for room in (rows - height, columns - width)
        )
        window = {"top": top, "left": left, "height": height, "width": width}
        return {
            "needs_crop": rows > height or columns > width,
            **window,
            "needs_pad": any(padding),
            "padding": padding,
        }

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if params["needs_pad"]:
            inpt = self._pad(inpt, params["padding"])
        if not params["needs_crop"]:
            return inpt
        return self._call_kernel(F.crop, inpt, **window_of(params))

    def _operator(self, kind: Kind) -> native.Operator:
        sides = self._sides()
        # The native operator pads twice in that case, as v1 does, where v2 pads once.
        mirrors = any(sides) and self.padding_mode in ("reflect", "symmetric")
        if self.pad_if_needed and (mirrors or min(sides) < 0):
            raise Untraceable("it adds pad_if_needed to mirrored or negative padding")
        return native.RandomCrop(self.size, sides, self.pad_if_needed, **self._border(kind))


def window_of(params: dict[str, Any]) -> dict[str, int]:
    return {name: params[name] for name in ("top", "left", "height", "width")}


class RandomHorizontalFlip(_RandomApplyTransform, bodies.RandomHorizontalFlipBody):
    """Mirror left to right, with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.horizontal_flip, inpt)


class RandomVerticalFlip(_RandomApplyTransform, bodies.RandomVerticalFlipBody):
    """Mirror top to bottom, with probability `p`."""

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.vertical_flip, inpt)
