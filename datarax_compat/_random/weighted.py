"""Weighted choice, as `torch.multinomial` draws it."""

from __future__ import annotations

import numpy as np

from datarax_compat._random.streams import Stream
from datarax_compat._tensor.dtypes import is_float

# Past this, float32 no longer holds every integer, and torch refuses.
_MOST_CATEGORIES = 2**24


def choose(source: Stream, weights: np.ndarray, count: int, replacement: bool) -> np.ndarray:
    """`count` int64 indices for each row of `weights`, which has one or two dimensions."""
    _check(weights, count, replacement)
    rows = np.atleast_2d(weights)
    if replacement and count > 1:
        bounds = rows.cumsum(1)
        bounds /= bounds[:, -1:]
        chosen = np.array([row.searchsorted(source.uniforms(count, np.float64)) for row in bounds])
    else:
        # Each index waits an exponential time at its own rate, and they are taken as they arrive.
        waits = source.exponentials(rows.size).astype(rows.dtype).reshape(rows.shape)
        chosen = np.argsort(-rows / waits, 1, kind="stable")[:, :count]
    return chosen.astype(np.int64).reshape(*weights.shape[:-1], count)


def _check(weights: np.ndarray, count: int, replacement: bool) -> None:
    if weights.ndim not in (1, 2):
        raise RuntimeError(f"Weights must have 1 or 2 dimensions, but got the shape {weights.shape}.")
    if not is_float(weights.dtype):
        raise RuntimeError(f"Weights must be floating point, but got {weights.dtype}. Call .float() on them.")
    categories = weights.shape[-1]
    if count <= 0:
        raise RuntimeError(f"num_samples must be positive, but got {count}.")
    if count > categories and not replacement:
        raise RuntimeError(f"Can't draw {count} distinct indices of {categories}. Pass replacement=True.")
    if categories > _MOST_CATEGORIES:
        raise RuntimeError(f"There can be at most 2**24 weights in a row, but got {categories}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(-1).all()):
        raise RuntimeError("Weights must be finite and non-negative, with a positive one in each row.")
