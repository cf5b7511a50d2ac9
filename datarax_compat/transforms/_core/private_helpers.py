"""Private functions of torchvision's that the transforms in its own references call."""

import numbers
from typing import Any

from PIL import Image


def is_pil_image(img: Any) -> bool:
    return isinstance(img, Image.Image)


def setup_size(size: Any, error_msg: str) -> Any:
    """A height and a width, from one number or a sequence of one or two."""
    sides = [int(size)] if isinstance(size, numbers.Number) else size  # type: ignore[call-overload]
    if len(sides) not in (1, 2):
        raise ValueError(error_msg)
    return sides if len(sides) == 2 else (sides[0], sides[0])


def convert_fill_arg(fill: Any) -> Any:
    """A number or None as it is, and a sequence as a list of floats."""
    return [float(level) for level in fill] if isinstance(fill, tuple | list) else fill


def setup_fill_arg(fill: Any) -> dict[Any, Any]:
    """The fill for each type of input, where "others" stands for the types that aren't listed."""
    fills = fill if isinstance(fill, dict) else {"others": fill}
    for each in fills.values():
        if not (each is None or isinstance(each, numbers.Number | tuple | list)):
            raise TypeError(f"fill must be a number, a tuple, a list or a dict of those, but got {each!r}.")
    return {kind: convert_fill_arg(each) for kind, each in fills.items()}


def get_fill(fill_dict: dict[Any, Any], inpt_type: type) -> Any:
    return fill_dict.get(inpt_type, fill_dict.get("others"))
