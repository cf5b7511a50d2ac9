"""Going on from a position that was stored when the samples of class folders had their archives' order.

That holds for a loader's states up to version 2, and a pipeline's too. Their indices are called old here.
"""

import gc
import itertools
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from native._sources.shards.source import ShardSource
from native._sources.shards.tar import TarOfFolders, is_data

_NOT_ENTERED = (ShardSource, type, types.ModuleType, types.FunctionType, types.FrameType, types.GeneratorType)
"""What is looked for, and the objects that lead to the whole program."""


def from_old_indices(parts: Sequence[Any], takes_all: bool) -> np.ndarray | None:
    """Today's index for each old one in a dataset that is these parts end to end, or None if none differs.

    Args:
        takes_all: whether the order is sure to go through all samples, whatever they hold.

    Raises:
        ValueError: the old samples are not those that the dataset and the order have today.
    """
    tables, start = [], 0
    for part in parts:
        for source in filter(_has_moved, _sources_in(part)):
            if not (takes_all and source is part):
                raise ValueError(
                    f"The state is from a release that gave the samples of {source._shards[0].file.name} in "
                    "the archive's order, and today they have ImageFolder's. A subset, a sampler or a "
                    "dataset around them would now pick other samples. Pass stored_order=True wherever "
                    "these shards are opened, for validation too."
                )
            tables.append((start, np.argsort(source._rows(np.arange(len(source))))))
        # A stream has no length, and is the only part.
        start += len(part) if takes_all else 0
    if not tables:
        return None
    indices = np.arange(start)
    for first, table in tables:
        indices[first : first + len(table)] = first + table
    return indices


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


def _sources_in(root: Any) -> Iterator[ShardSource]:
    """Those among an object's attributes and items, at any depth."""
    level, seen = [root], {id(root): root}
    while level:
        # Not isinstance, which would run the code of a proxy.
        yield from (each for each in level if issubclass(type(each), ShardSource))
        held = gc.get_referents(*(each for each in level if not issubclass(type(each), _NOT_ENTERED)))
        new = {id(each): each for each in filter(gc.is_tracked, held) if id(each) not in seen}
        seen |= new
        level = list(new.values())
