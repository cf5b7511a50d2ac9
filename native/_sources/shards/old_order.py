"""Going on from a position that was stored when the samples of class folders had their archives' order.

That holds for a loader's states up to version 2, and a pipeline's too. Their indices are called old here.
Code of the user's may reach shards in any way, and keep what it read. So where such code gives the samples,
the state is refused if the process has opened any shards whose order has changed.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from native._sources.shards.source import ShardSource, reordered
from native._sources.shards.tar import TarOfFolders, is_data


def from_old_indices(parts: Sequence[Any], takes_all: bool) -> np.ndarray | None:
    """Today's index for each old one in a dataset that is these parts end to end, or None if none differs.

    Args:
        parts: each is a `ShardSource`, the length of a part that reads no shards, or else may read any.
        takes_all: whether the order is sure to go through all samples, whatever they hold.

    Raises:
        ValueError: the old samples are not those that the dataset and the order have today.
    """
    moved = {at: part for at, part in enumerate(parts) if isinstance(part, ShardSource) and _has_moved(part)}
    if moved and not takes_all:
        raise _refusal(min(source._shards[0].name for source in moved.values()))
    if not all(isinstance(part, ShardSource | int) for part in parts):
        check_none_reordered()
    if not moved:
        return None
    starts = np.cumsum([0, *(part if isinstance(part, int) else len(part) for part in parts)])
    indices = np.arange(starts[-1])
    for at, source in moved.items():
        indices[starts[at] : starts[at + 1]] = starts[at] + np.argsort(source._rows(np.arange(len(source))))
    return indices


def check_none_reordered() -> None:
    """Call it also before each batch of the user's code is delivered, since that may open shards late."""
    if reordered:
        raise _refusal(min(reordered))


def _refusal(name: str) -> ValueError:
    return ValueError(
        f"The state is from a release that gave the samples of {name} in the archive's order, and today they "
        "have ImageFolder's. A subset, a sampler or a dataset of your own that reads them would now pick "
        "other samples. Start the program again with stored_order=True wherever class folders are opened as "
        "shards, for validation too."
    )


def _has_moved(source: ShardSource) -> bool:
    if source.classes is None:
        return False
    rows = np.sort(source._rows(np.arange(len(source))))
    # The state is for as many samples. So if each of today's was one then, they are the same.
    for shard, start in zip(source._shards, source._starts, strict=False):
        own = rows[slice(*rows.searchsorted([start, start + shard.length]))] - start
        for before, key in itertools.pairwise(["", *map(shard.keys.__getitem__, own.tolist())]):
            is_field = isinstance(shard, TarOfFolders) and (key == before or "." in key.rpartition("/")[2])
            if is_field or not is_data(f"{key}."):
                raise ValueError(
                    f"The state is from a release in which {key!r} of {shard.file.name} was no sample, so "
                    "its position doesn't fit today's samples. Start a new epoch without the state."
                )
    return source._order is not None and bool((source._order != rows).any())
