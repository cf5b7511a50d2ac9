"""How a crop or a resize says which pixels of its input it reads, so that only those need decoding."""

from typing import Any, NamedTuple

import numpy as np

from native._core.keys import Key


class Window(NamedTuple):
    """What an operator does to N images: it crops each, and then may resize it."""

    box: np.ndarray
    """`(N, 4)` top, left, height and width. It reaches outside an image that would be padded or refused."""
    resized: np.ndarray | None = None
    """`(N, 2)` height and width."""


class Filter(NamedTuple):
    """The options of `functional.resize`."""

    interpolation: str
    antialias: bool
    eight_bit: bool


class ReadsWindow:
    """An image operator that is a `Window` and nothing more."""

    def _has_window(self) -> bool:
        """Whether its settings make it one."""
        return True

    def _window(self, keys: Key, sizes: np.ndarray) -> Window:
        """The draws of N keys, for images whose heights and widths are the `(N, 2)` `sizes`."""
        raise NotImplementedError

    def _filter(self) -> Filter | None:
        """None if it doesn't resize."""
        return None


def whole(sizes: np.ndarray) -> np.ndarray:
    """The box of all of each image."""
    return np.concatenate([np.zeros_like(sizes), sizes], axis=1)


def boxes_at(corners: Any, size: tuple[int, int]) -> np.ndarray:
    """Boxes of one size, at `(N, 2)` tops and lefts."""
    boxes = np.empty((len(corners), 4), np.int64)
    boxes[:, :2], boxes[:, 2:] = corners, size
    return boxes
