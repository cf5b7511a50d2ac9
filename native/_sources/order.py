"""The order of an epoch."""

from collections.abc import Iterator

import numpy as np

from native._core.keys import Key


def epoch_batches(length: int, batch_size: int, drop_last: bool, shuffle: Key | None) -> Iterator[np.ndarray]:
    """The indices of each batch of one epoch."""
    order = np.arange(length)
    if shuffle is not None:
        # Sorting by our own hash gives the same order in every version of NumPy, as a resumed run needs.
        high, low = shuffle.child(order).words
        order = np.argsort(high.astype(np.uint64) << 32 | low)
    stop = length - length % batch_size if drop_last else length
    return (order[start : start + batch_size] for start in range(0, stop, batch_size))
