"""A whole batch after its host part, in the form that the per-sample route goes on from."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._chains import Pending
from datarax_compat._contents import NeedsSamples, Picked
from datarax_compat.utils.data._dataset_view import DatasetView
from native._pipeline.engine import Result
from native.functional import Planes, as_picture


class HostRows(NamedTuple):
    """A job's images, which still lack their compiled tail, and their targets as the dataset holds them."""

    images: Pending
    targets: list[Any]
    target_transform: Callable[[Any], Any] | None
    failed: Collection[int]
    """The rows whose images didn't load. Their pixels mean nothing."""
    source: str
    """How the images were loaded, for `explain()`."""


def host_rows(view: DatasetView, picked: Picked, result: Result, failed: Collection[int]) -> HostRows:
    """From the engine's host batch.

    Raises:
        NeedsSamples: there is no batch, or its tail might fail. Each sample must then have its own error.
    """
    if result.error is not None:
        raise NeedsSamples(f"its samples don't load as one batch ({result.error!r})")
    planes = as_picture(result.batch["image"])
    assert isinstance(planes, Planes)
    pixels = np.moveaxis(planes.data, -3, -1)
    tail = view.chain.tail(view.image_size, pixels.shape[1:], pixels.dtype, planes.pillow)
    if isinstance(error := tail.probe(), Exception):
        raise NeedsSamples(f"a step may refuse the image ({str(error).splitlines()[0]})")
    targets = result.batch["label"].tolist() if picked.targets is None else picked.listed_targets()
    images = Pending(tail, pixels, np.stack(result.job.local_keys().words, axis=1), (len(pixels),))
    return HostRows(images, targets, view.target_transform, failed, "decode" if view.is_encoded else "load")
