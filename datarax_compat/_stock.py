"""What a stock dataset hands to a loader, so that the loader can skip `__getitem__`."""

import dataclasses
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class StockData:
    """Every sample of a dataset, before `transform` and `target_transform`.

    A dataset's `_stock_data()` returns this, or None when `__getitem__` could give anything else.
    Exactly one of `images` and `paths` is set, and it is as long as `labels` and the dataset.

    Attributes:
        images: C-contiguous `(N, H, W, C)` uint8, where C is 1 (mode L) or 3 (mode RGB). It may share
            memory with the dataset, so it is not to be written to.
        paths: files that `native.host.read_rgb` decodes.
        labels: Python ints or an int64 array. `target_transform` expects `int(labels[i])`.
    """

    images: np.ndarray | None
    paths: Sequence[str] | None
    labels: Sequence[int] | np.ndarray
