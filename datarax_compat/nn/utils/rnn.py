"""Padding sequences of different lengths into one batch."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from datarax_compat._tensor.arguments import array_of, number_as
from datarax_compat._tensor.core import Tensor, wrap

__all__ = ["pad_sequence"]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack B tensors `(length, ...)` as `(longest, B, ...)`, or with `batch_first` as `(B, longest, ...)`.

    The result has the first tensor's dtype. `padding_side` is "right" or "left".

    >>> from datarax_compat import tensor
    >>> pad_sequence([tensor([1, 2]), tensor([3])], batch_first=True).tolist()
    [[1, 2], [3, 0]]
    """
    if not isinstance(sequences, Iterable):
        raise RuntimeError(f"pad_sequence takes a list of tensors, but got {type(sequences).__name__}.")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', but got {padding_side!r}.")
    arrays = list(map(array_of, sequences))
    if not arrays:
        raise RuntimeError("pad_sequence needs at least one sequence, but the list is empty.")
    if not all(array.ndim for array in arrays):
        raise RuntimeError(
            "A sequence needs a dimension for its length. Call .unsqueeze(0) on a single value."
        )
    count, longest, rest = len(arrays), max(map(len, arrays)), arrays[0].shape[1:]
    lead = (count, longest) if batch_first else (longest, count)
    padded = np.full((*lead, *rest), number_as(float(padding_value), arrays[0].dtype))
    rows = padded if batch_first else padded.swapaxes(0, 1)
    for place, array in enumerate(arrays):
        start = longest - len(array) if padding_side == "left" else 0
        try:
            rows[place, start : start + len(array)] = array
        except ValueError:
            raise RuntimeError(
                f"Sequences may differ only in their first size, but entry 0 has the shape {arrays[0].shape} "
                f"and entry {place} has {array.shape}."
            ) from None
    return wrap(padded)
