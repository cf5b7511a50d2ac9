"""A whole batch after its host part, in the form that the user's functions go on from."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from datarax_compat._contents import NeedsSamples, Picked, ReadTarget
from datarax_compat._tensor import Tensor
from datarax_compat.utils.data._loader.routes.dataset_view import DatasetView
from native._pipeline import pending
from native._pipeline.engine import Result
from native.functional import Planes, as_picture


class HostRows(NamedTuple):
    """A job's images, which still lack their compiled tail, and their targets as the dataset holds them."""

    view: DatasetView
    images: pending.PendingBatch
    targets: list[Any]
    failed: Collection[int]
    """The rows that didn't load. Their pixels and targets mean nothing."""

    def stacked(self) -> Tensor:
        return Tensor._wrap(self.images)

    def each(self) -> list[Tensor]:
        return list(map(self.view.chain.gives._wrap, self.images.rows()))


def host_rows(view: DatasetView, picked: Picked, result: Result, failed: Collection[int]) -> HostRows:
    """From the engine's host batch.

    Raises:
        NeedsSamples: there is no batch, or its tail might fail. Each sample must then have its own error.
    """
    if result.error is not None:
        raise NeedsSamples(f"its samples don't load as one batch ({result.error!r})")
    planes = as_picture(result.batch["image"])
    assert isinstance(planes, Planes)
    tail, words = view.chain.split(view.image_size).keyed_tail(), np.stack(result.job.local_keys().words, 1)
    images = pending.after_host_part(np.moveaxis(planes.data, -3, -1), planes.pillow, tail, words)
    if images is None:
        raise NeedsSamples("a step may refuse the images")
    targets = result.batch["label"].tolist() if picked.targets is None else picked.listed_targets()
    if type(targets[0]) is ReadTarget:
        failed = {*failed, *(row for row, target in enumerate(targets) if target.failed)}
        targets = [target.value for target in targets]
    return HostRows(view, images, targets, failed)
