"""The distances between two sets of points."""

from __future__ import annotations

import numpy as np

from datarax_compat._tensor.arguments import array_of
from datarax_compat._tensor.core import Tensor, wrap

__all__ = ["cdist"]

_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _MODES[0]) -> Tensor:
    """The `p`-norm between each row of `(..., P, M)` and each of `(..., R, M)`, as `(..., P, R)`.

    For `p=2`, `compute_mode` says when to use a matrix product, which is faster and rounds more. By default
    that is for over 25 rows.
    """
    a, b = array_of(x1), array_of(x2)
    if compute_mode not in _MODES:
        raise ValueError(f"compute_mode must be one of {_MODES}, but got {compute_mode!r}.")
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise RuntimeError(f"cdist takes (..., P, M) and (..., R, M), but got {a.shape} and {b.shape}.")
    if a.dtype != b.dtype or a.dtype not in (np.float32, np.float64):
        raise RuntimeError(
            f"cdist takes floats of one dtype, but got {a.dtype} and {b.dtype}. Call .float()."
        )
    if p < 0:
        raise RuntimeError(f"cdist's p can't be negative, but got {p}.")
    is_large = max(a.shape[-2], b.shape[-2]) > 25
    if p == 2 and (compute_mode == _MODES[1] or (compute_mode == _MODES[0] and is_large)):
        squares = np.sum(a * a, -1)[..., :, None] + np.sum(b * b, -1)[..., None, :] - 2 * a @ b.mT
        return wrap(np.sqrt(np.maximum(squares, 0)))
    # A row at a time, since all of the differences together would take M times the result's memory.
    result = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-2]), a.dtype)
    for row in range(a.shape[-2] if a.shape[-1] else 0):
        result[..., row, :] = np.linalg.norm(a[..., row, None, :] - b, p, axis=-1)
    return wrap(result)
