"""Checks of the axes of a sample's images, masks, boxes and keypoints.

A bare array doesn't say which axis is which, so these go by its shape. `Planes` and PIL images do say.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from native._core.fields import Views
from native.coordinates import named_like_boxes
from native.functional import Picture, Planes, Size, size_of
from native.functional._planes import Layout

_MOST_CHANNELS = 4


def check_image(label: str, name: str, value: Any, batched: bool) -> None:
    """Refuse an array whose channels seem to come before its rows, or one image in place of a batch."""
    if type(value) is Planes:
        return
    given: tuple[int, ...] = getattr(value, "shape", ())
    shape, lead = (given[1:], "N, ") if batched else (given, "")
    if len(shape) < 3:
        if batched and len(given) == 3 and given[-1] == 3 and min(given[:2]) > _MOST_CHANNELS:
            raise ValueError(
                f"{label} takes a batch (N, H, W, C), but {name!r} is {given}, which looks like one "
                "(H, W, C) image. Add the batch axis with x[None], or for grey images x[..., None]."
            )
        return
    shortest = min(shape[-2:])
    if shortest <= _MOST_CHANNELS:
        return
    frames = "T, " * (len(shape) > 3)
    if shape[-3] <= _MOST_CHANNELS:
        found, axis = f"{frames}C, H, W", -3
    elif len(shape) == 4 and shape[0] in (1, 3) and shape[1] < shortest and type(value) is not Views:
        found, axis = "C, T, H, W", -4
    else:
        return
    raise ValueError(
        f"{label} takes {name!r} as ({lead}{frames}H, W, C), but {given} looks like ({lead}{found}). Use "
        f"moveaxis(x, {axis}, -1), or a DataLoader's channels_last=True. If the channels are last already, "
        "say so with native.functional.Planes.of(x)."
    )


def read_mask(label: str, name: str, mask: Any, image: Picture, any_scale: bool) -> Picture:
    """One sample's mask, with the axes that match the image's as its rows and columns.

    With `any_scale`, the mask may have another resolution.
    """
    size = size_of(image)
    if isinstance(mask, Planes | Image.Image):
        if any_scale or size_of(mask) == size:
            return mask
    elif type(mask) is not Views and (layout := _mask_layout(np.shape(mask), image, any_scale)):
        return Planes.of(mask, layout)
    raise ValueError(
        f"{label} moves the mask {name!r} with an image of {size}, but each sample's has the shape "
        f"{np.shape(mask)}. Make it (H, W), (H, W, K) or (K, H, W) at the image's size, or leave it as it is "
        f"with roles={{{name!r}: 'other'}}."
    )


def _mask_layout(shape: tuple[int, ...], image: Picture, any_scale: bool) -> Layout | None:
    size = size_of(image)
    frames = image.data.shape[:-3] if isinstance(image, Planes) else ()
    if shape in (size, (*frames, *size)):
        return "HW"
    if shape[-3:-1] == size:
        return "HWC"
    if shape[-2:] == size:
        return "CHW"
    if not any_scale or len(shape) < 2:
        return None
    if len(shape) == 2:
        return "HW"
    last, inner = _skew(shape[-2:], size), _skew(shape[-3:-1], size)
    if min(last, inner) >= 1:
        return None
    return "HW" if shape[:-2] == frames and last < 1 else "CHW" if last < inner else "HWC"


def _skew(sides: tuple[int, ...], size: Size) -> float:
    """By how many pixels `sides` miss being `size` at another scale."""
    return abs(sides[0] * size[1] - sides[1] * size[0]) / max(size)


def check_coordinates(label: str, name: str, value: Any, width: int) -> None:
    if getattr(value, "shape", ())[-1:] != (width,):
        raise ValueError(
            f"{label} takes {name!r} of shape (..., {width}), but got {np.shape(value)}. Reshape them, "
            f"or leave them as they are with roles={{{name!r}: 'other'}}."
        )


def follows_image(name: Any, value: Any, size: Size) -> str:
    """Why a field with no role seems to belong with an image of `size`, or "" if it doesn't."""
    shape = (value.height, value.width) if isinstance(value, Image.Image) else getattr(value, "shape", ())
    if size in (shape[-2:], shape[-3:-1]):
        return "has the image's height and width"
    return "is named like boxes" if named_like_boxes(name, value) else ""


def parts_of(name: Any, value: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """A field and all that its dicts, lists and tuples hold, each after its subscripts and nearest name."""
    yield path, name, value
    if isinstance(value, Mapping):
        for inner, part in value.items():
            yield from parts_of(inner, part, f"{path}[{inner!r}]")
    elif isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        for place, part in enumerate(value):
            yield from parts_of(name, part, f"{path}[{place}]")
