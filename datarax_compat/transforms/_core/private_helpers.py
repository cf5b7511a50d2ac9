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
