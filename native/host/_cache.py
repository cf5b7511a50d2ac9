"""Decoded images, kept so that later epochs and later runs skip decoding."""

import contextlib
import contextvars
import hashlib
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageFile

from native.host._jpeg_index import JpegIndex, default_index
from native.host._store import INDEX, PIXELS, Store

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

current: contextvars.ContextVar["ImageCache | None"] = contextvars.ContextVar("image_cache", default=None)


class ImageCache:
    """Pixels by their file and by what was done to them. A file that changes is decoded again.

    Threads and processes can share one, and a pickled copy uses the same storage.

    Args:
        location: "memory", or a directory, which is made if need be and is memory-mapped.
        limit: the most bytes to hold; further images are not kept. The default is half of the machine's
            memory, or half of the disk's free space. Nothing is ever evicted: delete a directory to empty it.
    """

    def __init__(self, location: str | os.PathLike[str] = "memory", limit: int | None = None) -> None:
        if not isinstance(location, str | os.PathLike) or not location:
            raise TypeError(f'A cache is "memory" or the path of a directory, but got {location!r}.')
        if limit is not None and (isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 0):
            raise ValueError(
                f"A cache's limit must be a number of bytes, such as 8 * 2**30, but got {limit!r}."
            )
        self.location = location
        if location == "memory":
            self._paths = self._make_in_memory()
        else:
            os.makedirs(location, exist_ok=True)
            self._paths = [os.path.abspath(os.path.join(location, name)) for name in (INDEX, PIXELS)]
        self._open()
        if limit is None and location == "memory":
            limit = _machine_memory() // 2
        elif limit is None:
            limit = (shutil.disk_usage(location).free + self.nbytes) // 2
        self.limit = int(limit)

    def _make_in_memory(self) -> list[str]:
        """Paths by which other processes can open the two files, for as long as this object lives."""
        if not (hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")):
            folder = tempfile.mkdtemp(prefix="image-cache-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            return [os.path.join(folder, name) for name in (INDEX, PIXELS)]
        descriptors = [os.memfd_create(name) for name in (INDEX, PIXELS)]
        for descriptor in descriptors:
            weakref.finalize(self, os.close, descriptor)
        return [f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in descriptors]

    def _open(self) -> None:
        self._writes = all(os.access(path, os.W_OK) or not os.path.exists(path) for path in self._paths)
        index, pixels = (
            os.open(path, os.O_RDWR | os.O_CREAT if self._writes else os.O_RDONLY, 0o666)
            for path in self._paths
        )
        self._store = Store(index, pixels, self._paths[0])
        in_memory = self.location == "memory"
        self._jpeg_index = default_index() if in_memory else JpegIndex(os.path.dirname(self._paths[0]))

    def __getstate__(self) -> dict[str, Any]:
        return {"location": self.location, "limit": self.limit, "_paths": self._paths}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __len__(self) -> int:
        """The number of images held."""
        return len(self._store)

    @property
    def nbytes(self) -> int:
        return self._store.nbytes

    def load(
        self, path: str | os.PathLike[str], recipe: str, make: Callable[[], tuple[np.ndarray, bool]]
    ) -> tuple[np.ndarray, bool]:
        """What `make()` gave for this file and `recipe`: `(H, W, C)` pixels to read only, and a flag."""
        status = os.stat(path)
        facts = (
            f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {ImageFile.LOAD_TRUNCATED_IMAGES}"
        )
        text = f"{os.path.abspath(path)}\0{facts}\0{recipe}"
        key = hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=16).digest()
        found = self._store.get(key)
        if found is not None:
            return found
        made = make()
        try:
            if self._writes:
                self._store.put(key, *made, self.limit)
        except OSError as error:
            self._writes = False
            warnings.warn(
                f"The image cache {self.location} takes no more images, which are decoded as usual: {error}",
                stacklevel=2,
            )
        return made

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Have `open_rgb` use this cache, on this thread."""
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)


def _machine_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
