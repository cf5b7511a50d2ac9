"""The part of `torch.nn.functional` that data code uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from datarax_compat._tensor.arguments import array_of, number_as
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.missing import missing
from datarax_compat.nn._convolution import conv2d
from datarax_compat.nn._interpolate import interpolate

__all__ = ["conv2d", "interpolate", "one_hot", "pad"]

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """int64 labels as int64 rows of zeros with a single one. -1 classes means up to the largest label."""
    labels = array_of(tensor)
    if labels.dtype != np.int64:
        raise RuntimeError(f"one_hot takes int64 labels, but got {labels.dtype}. Call .long() on them.")
    if num_classes == -1:
        if not labels.size:
            raise RuntimeError("one_hot can't count the classes of an empty tensor. Pass num_classes.")
        num_classes = int(labels.max()) + 1
    if labels.size and not 0 <= labels.min() <= labels.max() < num_classes:
        raise RuntimeError(
            f"one_hot needs labels from 0 to num_classes - 1 = {num_classes - 1}, "
            f"but they run from {labels.min()} to {labels.max()}."
        )
    return wrap((labels[..., None] == np.arange(num_classes)).astype(np.int64, order="C"))


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pad by (before, after) pairs that start from the last dimension. A negative amount crops.

    `mode` is "constant", "reflect", "replicate" or "circular".
    """
    array = array_of(input)
    if len(pad) % 2 or len(pad) > 2 * array.ndim:
        raise RuntimeError(f"pad takes a pair for each of up to {array.ndim} dimensions, but got {pad}.")
    pairs = [(int(before), int(after)) for before, after in zip(pad[::2], pad[1::2], strict=True)]
    pairs = [(0, 0)] * (array.ndim - len(pairs)) + pairs[::-1]
    if any(size + sum(pair) < 0 for size, pair in zip(array.shape, pairs, strict=True)):
        raise RuntimeError(f"The padding {pad} crops more than there is of the shape {array.shape}.")
    widths = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if mode == "constant":
        padded = np.pad(array, widths, constant_values=number_as(value or 0, array.dtype))
    else:
        _check_mode(mode, value, array.shape, widths, len(pad) // 2)
        if mode == "circular":
            # This mode alone crops first, so that what wraps round comes from the part that is kept.
            return wrap(np.pad(_crop(array, pairs), widths, "wrap").copy())
        padded = np.pad(array, widths, _NUMPY_MODES[mode])
    return wrap(np.asarray(_crop(padded, pairs), order="C"))


def _crop(array: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    return array[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)]


def _check_mode(
    mode: str, value: float | None, shape: tuple[int, ...], widths: list[tuple[int, int]], padded: int
) -> None:
    if mode not in _NUMPY_MODES:
        raise NotImplementedError(f"mode must be one of {['constant', *_NUMPY_MODES]}, but got {mode!r}.")
    if value:
        raise RuntimeError(f"The mode {mode!r} takes no value. Leave it out, or use mode='constant'.")
    if padded > 3 or len(shape) - padded not in (1, 2):
        raise NotImplementedError(
            f"The mode {mode!r} pads 1 to 3 dimensions that follow 1 or 2 others, but got {padded} of "
            f"{len(shape)}. Add or remove a leading dimension."
        )
    for size, width in zip(shape, widths, strict=True):
        limit = size - (mode == "reflect")
        if mode != "replicate" and max(width) > max(limit, 0):
            raise RuntimeError(f"The mode {mode!r} can pad a size of {size} by {limit}, but got {width}.")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        raise missing(__name__, name)
