"""An order that shuffles blocks, and then the samples within a window of blocks."""

import numpy as np

from native._core.keys import Key

UNPLANNED = -1
"""The window of a block that is in none, or in several."""


def block_order(
    blocks: np.ndarray, sizes: np.ndarray, readers: np.ndarray, window: int, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The samples in their order, and the number of the window that each of those lies in.

    Each reader gets a stretch of the shuffled blocks, so a block has one reader, unless it is at an end of
    the stretch. A reader's windows have consecutive numbers, with a gap before the next reader's.

    Args:
        blocks: each sample's block.
        sizes: each block's bytes.
        readers: which process reads each place of the order. With more places than samples, the first samples
            are repeated, and with fewer, the last are left out.
        window: the most bytes in a window, which is at least one block.
        seed: None keeps the samples in their own order.
    """
    stream = np.arange(len(blocks))
    if seed is not None:
        stream = np.argsort(_ranks(Key.of(seed).child(0), np.arange(len(sizes)))[blocks], kind="stable")
    stream = np.resize(stream, len(readers))
    order, windows = np.empty_like(stream), np.empty_like(stream)
    start = first = 0
    for reader in np.unique(readers):
        places = np.flatnonzero(readers == reader)
        share = stream[start : start + len(places)]
        numbers = first + _windows(blocks[share], sizes, window)
        if seed is not None:
            share = share[np.lexsort((_ranks(Key.of(seed).child(1), share), numbers))]
        order[places], windows[places] = share, numbers
        start, first = start + len(places), numbers[-1] + 3
    return order, windows


def plan_of(blocks: np.ndarray, windows: np.ndarray, count: int) -> np.ndarray:
    """The window of each of `count` blocks, from the block and the window of each place in an order."""
    plan = np.full(count, UNPLANNED)
    plan[blocks] = windows
    plan[blocks[plan[blocks] != windows]] = UNPLANNED
    return plan


def _windows(blocks: np.ndarray, sizes: np.ndarray, window: int) -> np.ndarray:
    starts = np.flatnonzero(np.diff(blocks, prepend=-1))
    numbers, number, held = [], -1, window
    for size in sizes[blocks[starts]].tolist():
        if number < 0 or held + size > window:
            number, held = number + 1, 0
        held += size
        numbers.append(number)
    return np.repeat(numbers, np.diff(starts, append=len(blocks)))


def _ranks(key: Key, items: np.ndarray) -> np.ndarray:
    # Sorting by our own hash gives the same order in every version of NumPy, as a resumed run needs.
    high, low = key.child(items).words
    return high.astype(np.uint64) << 32 | low
