"""Opens a list of shards."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from native._sources.shards.block_cache import BlockCache
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import LocalFile
from native._sources.shards.offsets import OffsetStore
from native._sources.shards.remote import RemoteFile, is_url
from native._sources.shards.shard import Shard
from native.host._threads import ThreadPool

_THREADS = 16


def open_shards(
    names: Sequence[str],
    fields: Sequence[str],
    offsets_dir: str | os.PathLike[str] | None,
    options: Mapping[str, Any],
    decoded: DecodedCache,
    cache: BlockCache | None,
) -> list[Shard]:
    """`cache` is needed if any name is a URL."""
    store = OffsetStore(offsets_dir, len(names))

    def open_one(name: str) -> Shard:
        file = RemoteFile(name, options, cache) if cache and is_url(name) else LocalFile(name)
        shard = store.open(file, lambda kind, offsets: kind(file, offsets, fields, decoded))
        if isinstance(file, RemoteFile):
            file.blocks = shard.blocks().ranges
        return shard

    pool = ThreadPool(_THREADS)
    try:
        # Threads help only where the time goes into waiting.
        if cache is None:
            return [open_one(name) for name in names]
        openings = [pool.submit(open_one, name) for name in names]
        return [opening.result() for opening in openings if pool.wait([opening])]
    finally:
        pool.stop()
        store.finish()
