"""Decoded images, kept so that later epochs and later runs skip decoding."""

import contextlib
import contextvars
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from PIL import ImageFile

from native.host import _image_info
from native.host._jpeg_index import INDEX_SHARE, JpegIndex, default_index
from native.host._limits import is_shared_memory_full, memory_for_rank
from native.host._store import INDEX, PIXELS, is_writable, open_store, paths_in

File = str | os.PathLike[str] | None
Entry = tuple[np.ndarray, bool]

_MEMORY_SHARE = 1 / 2 - INDEX_SHARE
"""The caches in memory and the JPEG index together take at most half of a rank's memory."""
_in_memory: dict[tuple[str, ...], "weakref.ref[ImageCache]"] = {}
"""The caches that count against that share, by their files."""

_REFUSALS_WHEN_FULL = 16
"""A cache that has had no room for so many images in a row is taken to be full."""

current: contextvars.ContextVar["ImageCache | None"] = contextvars.ContextVar("image_cache", default=None)


class ImageCache:
    """Pixels by their file and by what was done to them. A file that changes is decoded again.

    Threads and processes can share one, and a pickled copy uses the same storage.

    Args:
        location: "memory", or a directory, which is made if need be.
        limit: the most bytes to hold; further images are not kept. By default a directory takes half of the
            disk's free space, and all the caches in memory together take 3/8 of the memory that the machine,
            container or job allows. A machine's ranks share those defaults. Nothing is ever evicted: delete
            a directory to empty it.
    """

    def __init__(self, location: str | os.PathLike[str] = "memory", limit: int | None = None) -> None:
        if not isinstance(location, str | os.PathLike) or not location:
            raise TypeError(f'A cache is "memory" or the path of a directory, but got {location!r}.')
        if limit is not None and (isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 0):
            raise ValueError(
                f"A cache's limit must be a number of bytes, such as 8 * 2**30, but got {limit!r}."
            )
        if not hasattr(os, "pread"):
            raise NotImplementedError(
                "The image cache needs Linux or macOS, in memory as in a directory. Leave it out on Windows."
            )
        self.location = location
        self._shares_limit = limit is None
        if self.location == "memory":
            self._paths = self._make_in_memory()
        else:
            location = os.path.expanduser(location)
            os.makedirs(location, exist_ok=True)
            self._paths = paths_in(location)
        self._open()
        if limit is None and self.location == "memory":
            limit = int(memory_for_rank() * _MEMORY_SHARE)
        elif limit is None:
            limit = (self._store.free_bytes + self.nbytes) // 2
        self.limit = int(limit)

    def _make_in_memory(self) -> list[str]:
        """Paths by which other processes can open the two files, for as long as this object lives."""
        if not (hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")):
            folder = tempfile.mkdtemp(prefix="image-cache-")
            weakref.finalize(self, _remove, folder, os.getpid())
            return paths_in(folder)
        descriptors = [os.memfd_create(name) for name in (INDEX, PIXELS)]
        for descriptor in descriptors:
            weakref.finalize(self, os.close, descriptor)
        return [f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in descriptors]

    def _open(self) -> None:
        in_memory = self.location == "memory"
        self._writes = is_writable(self._paths)
        self._refusals = 0
        self._store = open_store(self._paths, private=in_memory)
        self._jpeg_index = default_index() if in_memory else JpegIndex(os.path.dirname(self._paths[0]))
        if in_memory and _in_memory.get(files := tuple(self._paths), lambda: None)() is None:
            _in_memory[files] = weakref.ref(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("location", "limit", "_paths", "_shares_limit")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_shares_limit": False, **state})
        self._open()

    def __len__(self) -> int:
        """The number of images held."""
        return len(self._store)

    @property
    def nbytes(self) -> int:
        return self._store.nbytes

    def load(self, path: File, recipe: str, make: Callable[[], Entry]) -> Entry:
        """What `make()` gave for this file and `recipe`: `(H, W, C)` pixels to read only, and a flag.

        `path` is None where `recipe` alone says what the image is.
        """
        key = _key_of(path, recipe)
        return self._store.get(key) or self._keep(key, make())

    def _load_if_room(self, path: File, recipe: str, make: Callable[[], Entry]) -> Entry | None:
        """As `load`, or None for an image that wouldn't be kept, of which a part is cheaper to decode."""
        return self._entry_if_room(_key_of(path, recipe), make)

    def _entry_if_room(self, key: bytes, make: Callable[[], Entry]) -> Entry | None:
        found = self._store.get(key)
        has_room = self._writes and self.limit > 0 and self._refusals < _REFUSALS_WHEN_FULL
        return self._keep(key, make()) if found is None and has_room else found

    def _load_with_info(
        self, path: File, recipe: str, make: Callable[[], Entry], read_info: Callable[[], dict[Any, Any]]
    ) -> tuple[np.ndarray, dict[Any, Any]] | None:
        """As `_load_if_room`, with the image's `info` in place of the flag."""
        if (found := self._entry_if_room(key := _key_of(path, recipe), make)) is None:
            return None
        key = hashlib.blake2b(key + _image_info.RECIPE.encode(), digest_size=16).digest()
        if (kept := self._store.get(key)) is None or (info := _image_info.unpack(kept[0])) is None:
            # Even a full cache takes it, since its image is of no use without it.
            self._put(key, (_image_info.pack(info := read_info()), True), sys.maxsize)
        return found[0], info

    def _keep(self, key: bytes, made: Entry) -> Entry:
        limit = self._own_limit()
        self._refusals = self._refusals + 1 if self.nbytes + made[0].nbytes > limit else 0
        self._put(key, made, limit)
        return made

    def _put(self, key: bytes, entry: Entry, limit: int) -> None:
        try:
            if self._writes:
                self._store.put(key, *entry, limit)
        except OSError as error:
            self._writes = False
            warnings.warn(
                f"The image cache {self.location} takes no more images, which are decoded as usual: {error}",
                stacklevel=4,
            )

    def _own_limit(self) -> int:
        """The limit. A default one is less by what other caches have taken of the same memory or disk."""
        if not self._shares_limit:
            return self.limit
        if self.location != "memory":
            # The limit is half of the room that there was, and the other half is to stay free.
            return min(self.limit, self.nbytes + self._store.free_bytes - self.limit)
        others = [cache() for files, cache in _in_memory.copy().items() if list(files) != self._paths]
        room = self.limit - sum(cache.nbytes for cache in others if cache is not None)
        return 0 if is_shared_memory_full() else room

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Have `open_rgb` use this cache, on this thread."""
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


def index_of(cache: ImageCache | None) -> JpegIndex:
    """The JPEG index to use beside a cache, which a directory keeps for later runs."""
    return default_index() if cache is None else cache._jpeg_index


def _key_of(path: File, recipe: str) -> bytes:
    name = facts = ""
    if path is not None:
        name, status = os.path.abspath(path), os.stat(path)
        facts = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    text = f"{name}\0{facts} {ImageFile.LOAD_TRUNCATED_IMAGES}\0{recipe}"
    return hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=16).digest()


def _remove(folder: str, owner: int) -> None:
    # A forked worker that drops its copy of a cache must leave the files to the others.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
