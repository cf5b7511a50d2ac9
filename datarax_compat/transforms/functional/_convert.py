"""v1's changes of dtype and range, and its questions about shape."""

from datarax_compat.transforms._ops import convert
from datarax_compat.transforms._ops.values import Value, unwrapped


def get_dimensions(img: Value) -> list[int]:
    """[channels, height, width]."""
    return convert.get_dimensions(img)


def get_image_size(img: Value) -> list[int]:
    """[width, height], in Pillow's order."""
    return convert.get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Value) -> int:
    """The number of channels, which is 1 for `(H, W)`."""
    return convert.get_num_channels(img)


def normalize(tensor: Value, mean: list[float], std: list[float], inplace: bool = False) -> Value:
    """`(tensor - mean) / std` for floats `(..., C, H, W)`, with one value or one for each channel."""
    result = convert.normalize(unwrapped(tensor), mean, std, inplace)
    if result.shape != tensor.shape:
        raise RuntimeError(
            f"mean and std have {result.shape[-3]} values, but an image of shape {tuple(tensor.shape)} has "
            f"{tensor.shape[-3]} channel. Give one value each, or convert the image to RGB."
        )
    return result
