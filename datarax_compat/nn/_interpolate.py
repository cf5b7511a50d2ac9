"""`interpolate`, by the resize kernel where that reaches."""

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
    "area": (3, 4, 5),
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

    `align_corners=True` raises NotImplementedError, and so do volumes but for the mode "area".

    >>> interpolate(Tensor([[[1, 2]]]), scale_factor=2)
    tensor([[[1., 1., 2., 2.]]])
    """
    array, nearest = array_of(input), mode.startswith("nearest")
    if (nearest or mode == "area") and align_corners is not None:
        raise ValueError(f"The mode {mode!r} takes no align_corners. Leave it out.")
    exact = _output_size(array.shape[2:], size, scale_factor, recompute_scale_factor)
    lengths = [int(length) for length in exact]
    if antialias and _RANKS.get(mode) != (4,):
        raise ValueError(f"antialias is for the modes 'bilinear', 'bicubic' and 'lanczos', not {mode!r}.")
    if align_corners or array.ndim not in _RANKS.get(mode, ()):
        raise NotImplementedError(
            f"Can't interpolate {array.shape} with mode={mode!r} and align_corners={align_corners}. Without "
            f"align_corners, these modes take so many dimensions: {_RANKS}. See also jax.image.resize."
        )
    if not is_float(array.dtype) and (array.dtype != np.uint8 or mode == "area"):
        raise NotImplementedError(f"The mode {mode!r} doesn't take {array.dtype}. Call .float().")
    if min(*lengths, *array.shape[2:]) < 1:
        raise RuntimeError(f"Can't interpolate {array.shape} to {lengths}: every length must be at least 1.")
    if mode == "area":
        result = array.astype(np.promote_types(array.dtype, np.float32))
        for length in lengths:
            # Each turn resizes the first spatial axis, and leaves it last.
            result = _averaged(np.moveaxis(result, 2, -1), length)
        return wrap(np.array(result, array.dtype, order="C"))
    planes = array if array.ndim == 4 else array[..., None, :]
    rows, columns = [1, *(lengths if recompute_scale_factor else _spacings(array, exact, mode, antialias))][
        -2:
    ]
    method = "bilinear" if mode == "linear" else mode
    resized = kernels.resize(planes, (rows, columns), method, antialias=antialias, eight_bit=True)
    return wrap(np.array(resized, order="C").reshape(*array.shape[:2], *lengths))


def _averaged(lines: np.ndarray, length: int) -> np.ndarray:
    """The mean of the values that each part of the last axis touches."""
    old, parts = lines.shape[-1], np.arange(length)
    starts, stops = parts * old // length, -(-(parts + 1) * old // length)
    return np.stack([lines[..., start:stop].mean(-1) for start, stop in zip(starts, stops, strict=True)], -1)


def _spacings(array: np.ndarray, exact: list[float], mode: str, antialias: bool) -> list[float]:
    """The lengths that space the pixels. torch drops the fraction of some that stay or double."""
    if mode == "nearest":
        multiples: tuple[int, ...] = (1, 2) if array.ndim == 4 and sum(map(int, exact)) <= 128 else ()
    else:
        always_samples = mode == "nearest-exact" or (
            mode == "bicubic" and is_float(array.dtype) and not antialias
        )
        multiples = () if always_samples else (1,)
    return [
        int(length) if int(length) in [old * times for times in multiples] else length
        for old, length in zip(array.shape[2:], exact, strict=True)
    ]


def _output_size(
    current: tuple[int, ...], size: Any, scale_factor: Any, recompute: bool | None
) -> list[float]:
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
    return [length * float(factor) for length, factor in zip(current, values, strict=True)]
