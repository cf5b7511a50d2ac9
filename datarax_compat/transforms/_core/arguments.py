"""The arguments that many transforms have. Each function takes the transform, whose version matters.

A `checked_` function gives the value to keep as the attribute. The others read attributes as native operators
take them.
"""

from numbers import Number
from typing import Any

import PIL.Image

from datarax_compat._chains import Kind, Untraceable
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._core import checks
from datarax_compat.transforms._core.interpolation import (
    InterpolationMode,
    interpolation_name,
    v1_interpolation_name,
)
from datarax_compat.transforms._core.private_helpers import convert_fill_arg
from datarax_compat.transforms._core.samples import for_type
from datarax_compat.tv_tensors import Image, Mask

TYPE_OF_KIND: dict[Kind, type] = {Kind.PIL: PIL.Image.Image, Kind.TENSOR: Tensor, Kind.IMAGE: Image}
_WARP_INTERPOLATIONS = ("nearest", "nearest-exact", "bilinear", "bicubic")


def checked_probability(transform: Any, p: float) -> float:
    return checks.within("p", p, 0, 1) if transform._is_v2 else checks.number("p", p)


def checked_interpolation(transform: Any, value: Any, *, warp: bool = False) -> Any:
    name = interpolation_name(value) if transform._is_v2 else v1_interpolation_name(value)
    if warp:
        checks.one_of("A warp's interpolation", name, _WARP_INTERPOLATIONS)
    return value if transform._is_v2 else InterpolationMode(name)


def checked_fill(transform: Any, fill: Any, *, warp: bool = False) -> Any:
    if transform._is_v2 and isinstance(fill, dict):
        return {key: convert_fill_arg(checks.fill(value)) for key, value in fill.items()}
    return 0 if warp and fill is None and not transform._is_v2 else checks.fill(fill)


def checked_padding(transform: Any, padding: Any) -> Any:
    if not transform._is_v2:
        if not isinstance(padding, Number | tuple | list):
            raise TypeError(f"padding must be an integer, a tuple or a list, but got {padding!r}.")
        return padding if isinstance(padding, Number) else checks.sequence("padding", padding, 1, 2, 4)
    amounts = list(padding) if isinstance(padding, tuple | list) else [padding]
    if len(amounts) not in (1, 2, 4) or not all(isinstance(amount, int) for amount in amounts):
        raise ValueError(f"padding must be an integer, or a sequence of 1, 2 or 4, but got {padding!r}.")
    return padding if isinstance(padding, int) else amounts


def probability(transform: Any) -> float:
    """v1 takes any number, and one outside [0, 1] means never or always."""
    return min(max(float(transform.p), 0.0), 1.0)


def fills(transform: Any, kind: Kind) -> dict[str, Any]:
    masks = for_type(transform.fill, Mask)
    mask_fill = masks if transform._is_v2 and isinstance(masks, int | float) else 0
    return {"fill": for_type(transform.fill, TYPE_OF_KIND[kind]), "mask_fill": mask_fill}


def border(transform: Any, kind: Kind) -> dict[str, Any]:
    """What to pad with."""
    given = fills(transform, kind)
    fill = given["fill"]
    if not (kind is Kind.PIL or transform._is_v2 or isinstance(fill, Number | None)):
        raise Untraceable("v1 pads a tensor with one number only")
    return given | {"fill": 0 if fill is None else fill, "padding_mode": transform.padding_mode}


def sampling(transform: Any, kind: Kind) -> dict[str, Any]:
    """How a warp samples."""
    name = interpolation_name(transform.interpolation)
    if kind is not Kind.PIL and name not in ("nearest", "bilinear"):
        raise Untraceable(f"only PIL images are warped with {name} interpolation")
    return {"interpolation": name, **fills(transform, kind)}


def resampling(transform: Any, kind: Kind) -> dict[str, Any]:
    """How a resize filters."""
    name, is_v2 = interpolation_name(transform.interpolation), transform._is_v2
    if kind is not Kind.PIL and (name in ("box", "hamming") or (name == "lanczos" and not is_v2)):
        raise Untraceable(f"only PIL images have {name} interpolation")
    return {"interpolation": name, "antialias": bool(transform.antialias), "eight_bit": is_v2}
