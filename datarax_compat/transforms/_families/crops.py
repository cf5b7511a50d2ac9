"""Transforms that crop, pad and flip."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, ClassVar

import native
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import Body, ChanceBody
from datarax_compat.transforms._families.resizes import Window, place_window


def check_crop_fits(size: Sequence[int], rows: int, columns: int) -> None:
    if size[0] > rows or size[1] > columns:
        raise ValueError(
            f"A crop of {tuple(size)} doesn't fit in an image of {(rows, columns)}. "
            "Resize it first, or set pad_if_needed=True."
        )


class SizedCrop(Body):
    _reads_boxes = True
    _shown = "size={size}"

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = checks.size(size)


class CenterCropBody(SizedCrop):
    def _operator(self, kind: Kind) -> native.Operator:
        return native.CenterCrop(self.size)


class CenterCrop(CenterCropBody):
    """Keep the middle `size` pixels: one side, or (height, width). A smaller image is padded with zeros."""

    def forward(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class FiveCropBody(SizedCrop):
    _beyond_one_image = "it gives several images"

    def _operator(self, kind: Kind) -> native.Operator:
        return native.FiveCrop(self.size)


class FiveCrop(FiveCropBody):
    """Give a tuple of five crops: top left, top right, bottom left, bottom right and centre."""

    def forward(self, img: Any) -> Any:
        return F.five_crop(img, self.size)


class TenCropBody(SizedCrop):
    _shown = "size={size}, vertical_flip={vertical_flip}"
    _beyond_one_image = "it gives several images"

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def _operator(self, kind: Kind) -> native.Operator:
        return native.TenCrop(self.size, self.vertical_flip)


class TenCrop(TenCropBody):
    """Give `FiveCrop`'s crops of the image, and then those of its mirror image."""

    def forward(self, img: Any) -> Any:
        return F.ten_crop(img, self.size, self.vertical_flip)


class Padding(Body):
    _reads_boxes = True
    _pads_tensors_by_channel: ClassVar[bool] = False
    padding_mode: str

    def _border(self, kind: Kind) -> dict[str, Any]:
        """The native operator's arguments that say what to pad with."""
        fills = self._fills(kind)
        fill = fills["fill"]
        if not (kind is Kind.PIL or self._pads_tensors_by_channel or isinstance(fill, Number | None)):
            raise Untraceable("v1 pads a tensor with one number only")
        return fills | {"fill": 0 if fill is None else fill, "padding_mode": self.padding_mode}


class PadBody(Padding):
    def __init__(self, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant") -> None:
        self.padding = checks.padding(padding)
        self.fill = self._checked_fill(fill)
        self.padding_mode = checks.padding_mode(padding_mode)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.Pad(self.padding, **self._border(kind))


class Pad(PadBody):
    """Add pixels around the image. A negative amount crops.

    Args:
        padding: one amount, (left and right, top and bottom), or (left, top, right, bottom).
        fill: a value, or for a PIL image one for each channel.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
    """

    _shown = "padding={padding}, fill={fill}, padding_mode={padding_mode}"

    def _checked_fill(self, fill: Any) -> Any:
        return checks.given_fill(fill)

    def forward(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class RandomCropBody(Padding):
    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        pads = pad_if_needed or padding is not None
        self.size = checks.size(size)
        self.padding: Any = None if padding is None else checks.padding(padding)
        self.pad_if_needed = pad_if_needed
        self.fill = self._checked_fill(fill)
        self.padding_mode = checks.padding_mode(padding_mode) if pads else padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> Window:
        """Draw (top, left, height, width). Nothing is drawn for an image that has that size already."""
        _, rows, columns = F.get_dimensions(img)
        height, width = output_size
        check_crop_fits(output_size, rows, columns)
        if (height, width) == (rows, columns):
            return 0, 0, rows, columns
        return place_window(rows, columns, height, width)


class RandomCrop(RandomCropBody):
    """Pad as `Pad` does, and keep `size` pixels at a random place.

    With `pad_if_needed`, a side that is still too short gets the whole shortfall at both of its ends.
    """

    _shown = "size={size}, padding={padding}"

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(tuple(checks.size(size)), padding, pad_if_needed, fill, padding_mode)

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, rows, columns = F.get_dimensions(img)
            shortfall = [max(self.size[1] - columns, 0), max(self.size[0] - rows, 0)]
            if any(shortfall):
                img = F.pad(img, shortfall, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomCrop(self.size, self.padding, self.pad_if_needed, **self._border(kind))


class RandomHorizontalFlipBody(ChanceBody):
    _reads_boxes = True

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomHorizontalFlip(self._chance())


class RandomHorizontalFlip(RandomHorizontalFlipBody):
    """Mirror left to right, with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.hflip(img) if stream().rand() < self.p else img


class RandomVerticalFlipBody(ChanceBody):
    _reads_boxes = True

    def _operator(self, kind: Kind) -> native.Operator:
        return native.RandomVerticalFlip(self._chance())


class RandomVerticalFlip(RandomVerticalFlipBody):
    """Mirror top to bottom, with probability `p`."""

    def forward(self, img: Any) -> Any:
        return F.vflip(img) if stream().rand() < self.p else img
