"""`interpolate`, as far as the resize kernel reaches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datarax_compat._tensor.arguments import array_of
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.dtypes import is_float
from native import kernels

# For each mode, the numbers of dimensions that it takes.
_RANKS = {
    "nearest": (3, 4),
    "nearest-exact": (3, 4),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "lanczos": (4,),
}


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize `(N, C, H, W)` or `(N, C, L)`, of floats or uint8, to `size` or by `scale_factor`.

    Volumes, the mode "area" and `align_corners=True` raise NotImplementedError. So does a `scale_factor` that
    gives a fraction of a pixel, unless `recompute_scale_factor` is set.

    >>> interpolate(Tensor([[[1, 2]]]), scale_factor=2)
    tensor([[[1., 1., 2., 2.]]])
    """
    array, nearest = array_of(input), mode.startswith("nearest")
    if nearest and align_corners is not None:
        raise ValueError(f"The mode {mode!r} takes no align_corners. Leave it out.")
    lengths = _output_size(array.shape[2:], size, scale_factor, recompute_scale_factor)
    if antialias and _RANKS.get(mode) != (4,):
        raise ValueError(f"antialias is for the modes 'bilinear', 'bicubic' and 'lanczos', not {mode!r}.")
    if align_corners or array.ndim not in _RANKS.get(mode, ()):
        raise NotImplementedError(
            f"Can't interpolate {array.shape} with mode={mode!r} and align_corners={align_corners}. Without "
            f"align_corners, these modes take so many dimensions: {_RANKS}. See also jax.image.resize."
        )
    if not is_float(array.dtype) and array.dtype != np.uint8:
        raise NotImplementedError(f"interpolate takes floats or uint8, but got {array.dtype}. Call .float().")
    if min(*lengths, *array.shape[2:]) < 1:
        raise RuntimeError(f"Can't interpolate {array.shape} to {lengths}: every length must be at least 1.")
    planes = array if array.ndim == 4 else array[..., None, :]
    rows, columns = [1, *lengths][-2:]
    method = "bilinear" if mode == "linear" else mode
    resized = kernels.resize(planes, (rows, columns), method, antialias=antialias, eight_bit=True)
    return wrap(np.array(resized, order="C").reshape(*array.shape[:2], *lengths))


def _output_size(current: tuple[int, ...], size: Any, scale_factor: Any, recompute: bool | None) -> list[int]:
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("Give either size, or scale_factor with or without recompute_scale_factor.")
    given = scale_factor if size is None else size
    values = list(given) if isinstance(given, Sequence) else [given] * len(current)
    if len(values) != len(current):
        raise ValueError(f"{given} needs a value for each of the lengths {current}, which follow (N, C).")
    if size is not None:
        if not all(hasattr(value, "__index__") for value in values):
            raise TypeError(f"size must be whole numbers, but got {size}.")
        return [value.__index__() for value in values]
    exact = [length * float(factor) for length, factor in zip(current, values, strict=True)]
    if not (recompute or all(length.is_integer() for length in exact)):
        raise NotImplementedError(
            f"A scale_factor of {scale_factor} gives the lengths {exact}, which aren't whole. "
            "Give a size, or pass recompute_scale_factor=True."
        )
    return [int(length) for length in exact]
