"""Opens a list of shards."""

import collections
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import LocalFile, ShardFile
from native._sources.shards.offsets import OffsetStore
from native._sources.shards.paths import check_named_once
from native._sources.shards.process import io_threads
from native._sources.shards.remote import RemoteFile, Stores
from native._sources.shards.shard import Request, Shard
from native._sources.shards.urls import is_url

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def open_files(names: list[str], stores: Stores) -> list[ShardFile]:
    def open_one(name: str) -> ShardFile:
        return RemoteFile(name, stores) if is_url(name) else LocalFile(name)

    files = _map(open_one, names, waits=any(map(is_url, names)))
    check_named_once([(file.identity, file.stamp) for file in files], names)
    counts = collections.Counter(file.name for file in files)
    for number, file in enumerate(files):
        # URLs may differ only in what is not shown.
        if counts[file.name] > 1:
            file.name += f" (files[{number}])"
    return files


def open_shards(
    files: Sequence[ShardFile],
    request: Request,
    offsets_dir: str | os.PathLike[str] | None,
    decoded: DecodedCache,
) -> list[Shard]:
    store = OffsetStore(offsets_dir, len(files))
    try:
        return _map(
            lambda file: store.open(file, request, decoded), files, any(file.remote for file in files)
        )
    finally:
        store.finish()


def _map(function: Callable[[_In], _Out], items: Sequence[_In], waits: bool) -> list[_Out]:
    # Threads help only where the time goes into waiting.
    if not waits:
        return list(map(function, items))
    threads = io_threads()
    futures = [threads.pool.submit(function, item) for item in items]
    try:
        return [future.result() for future in futures if threads.pool.wait([future])]
    finally:
        for future in futures:
            future.cancel()
