"""Transforms for Grain's `random_map`. This module needs Grain."""

from collections.abc import Callable, Mapping
from typing import Any

import grain
import numpy as np

from datarax_compat.integrations._calling import Caller, to_numpy
from datarax_compat.utils.data._loader.nested import items_of, with_items
from native.integrations.grain import key_from

__all__ = ["MapTransform"]


class MapTransform(grain.transforms.RandomMap):
    """A transform that draws from Grain's generator for the sample, and gives NumPy arrays.

    >>> from datarax_compat import transforms as T
    >>> samples = grain.MapDataset.source([{"image": np.zeros((8, 8, 3), np.uint8)}])
    >>> crop = MapTransform(T.Compose([T.RandomResizedCrop(4), T.ToTensor()]))
    >>> samples.random_map(crop, seed=0)[0]["image"].shape
    (3, 4, 4)

    `random` and `np.random` are seeded for your own steps. Threads share those two, so they take turns at
    any transform but a built-in chain from uint8 pixels to a tensor.

    Args:
        field: the key or the position of the sample's image. `(H, W, C)` and `(H, W)` uint8 go in as PIL
            images, unless the first step takes none. With None, `transform` gets the sample as it is.
    """

    def __init__(self, transform: Callable[[Any], Any], field: str | int | None = "image") -> None:
        self._caller = Caller(transform)
        self._field = field

    def random_map(self, element: Any, rng: np.random.Generator) -> Any:
        key = key_from(rng)
        if self._field is None:
            return to_numpy(self._caller(element, key))
        items = dict(items_of(element) or ())
        if self._field not in items:
            found = (
                f"a dict of {list(items)}" if isinstance(element, Mapping) else f"a {type(element).__name__}"
            )
            raise KeyError(
                f"The image is to be sample[{self._field!r}], but the sample is {found}. Give field= its key "
                "or position, or None for the whole sample."
            )
        items[self._field] = to_numpy(self._caller.on_image(items[self._field], key))
        return with_items(element, list(items.values()))
