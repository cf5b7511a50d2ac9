"""v1's flips, crops, pads and resizes."""

from PIL import Image

from datarax_compat.transforms._ops import geometry
from datarax_compat.transforms._ops.convert import get_size
from datarax_compat.transforms._ops.interpolation import InterpolationMode, v1_interpolation_name
from datarax_compat.transforms._ops.values import Fill, Value, planar, unwrapped


def hflip(img: Value) -> Value:
    """Mirror left to right."""
    return geometry.horizontal_flip(unwrapped(img))


def vflip(img: Value) -> Value:
    """Mirror top to bottom."""
    return geometry.vertical_flip(unwrapped(img))


def crop(img: Value, top: int, left: int, height: int, width: int) -> Value:
    """A window, which is zero outside the image. One that lies inside a Tensor is a view of it."""
    return geometry.crop(unwrapped(img), top, left, height, width)


def center_crop(img: Value, output_size: list[int]) -> Value:
    """The middle of the image, of one length or (height, width), padded with zeros where that is larger."""
    return geometry.center_crop(unwrapped(img), output_size)


def five_crop(img: Value, size: list[int]) -> tuple[Value, ...]:
    """Crops of the top left, top right, bottom left and bottom right corners, and of the middle."""
    return geometry.five_crop(unwrapped(img), size)


def ten_crop(img: Value, size: list[int], vertical_flip: bool = False) -> tuple[Value, ...]:
    """`five_crop` of the image, and then of its mirror image."""
    return geometry.ten_crop(unwrapped(img), size, vertical_flip)


def pad(img: Value, padding: list[int], fill: Fill = 0, padding_mode: str = "constant") -> Value:
    """Pad by one amount, (left and right, top and bottom) or (left, top, right, bottom). Less than 0 crops.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". Only a PIL image takes a colour as `fill`.
    """
    if not isinstance(padding_mode, str):
        raise TypeError(f"padding_mode must be a string, but got {padding_mode!r}.")
    if isinstance(fill, list | tuple) and not isinstance(img, Image.Image):
        raise TypeError(f"A tensor's fill must be one number, but got {fill}. v2's pad takes a colour.")
    return geometry.pad(unwrapped(img), padding, fill, padding_mode)


def resize(
    img: Value,
    size: list[int],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Value:
    """Resize to (height, width), or give the shorter side one length and hold the longer to `max_size`.

    A PIL image is always antialiased. An image that has the size already is returned as it is.
    """
    name = v1_interpolation_name(interpolation)
    current = get_size(img)
    if size is None:
        raise ValueError("size can't be None. v2's resize takes max_size alone.")
    wanted = geometry.resized_size(current, size, max_size)
    if list(wanted) == current:
        return img if isinstance(img, Image.Image) else geometry.resize_to(img, wanted, name, antialias)
    if name == "lanczos" and not isinstance(img, Image.Image):
        raise ValueError("Lanczos interpolation needs a PIL image, or v2's resize.")
    return geometry.resize_to(planar(img, ValueError, ValueError), wanted, name, antialias)


def resized_crop(
    img: Value,
    top: int,
    left: int,
    height: int,
    width: int,
    size: list[int],
    interpolation: InterpolationMode = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Value:
    """`crop`, and then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, None, antialias)
