"""The marks of the JPEGs that have been decoded, from which a later decode starts near its window."""

import contextlib
import os
import struct
from numbers import Integral
from typing import Any

import numpy as np

from native.host._calls import Kernels, Table, address, encoded_jobs
from native.host._kernels import jobs
from native.host._limits import usable_memory
from native.host._shared import shared_zeros
from native.host._store import Store, open_store, paths_in

VERSION = 1
"""Of the stored marks: their layout, their spacing, and the hash that is their key."""
LIMIT_VARIABLE = "DATARAX_COMPAT_JPEG_INDEX_LIMIT"
INDEX_SHARE = 1 / 8
"""The part of the usable memory that the index may take by default."""
_KEY = struct.Struct("<qq")
"""The file's hash and its length."""


class _Memory:
    """The kernels' table of marks. Forks made after it share it."""

    def __init__(self, limit: int) -> None:
        self.limit, self.words = limit, np.zeros(jobs.HEADS, np.int64)
        self.place = 0, 0
        """Its address and its length in words, or zeros if there is no table."""
        # Under a limit on address space there may be no room, and photos are then decoded without marks.
        with contextlib.suppress(OSError, OverflowError):
            if limit:
                self.words = shared_zeros(jobs.RECORDS + limit // 8, np.int64)
                self.place = address(self.words), len(self.words)

    def look_up(self, kernels: Kernels, table: Table) -> list[tuple[int, int, int]]:
        kernels.functions["look_up"](*table.place, *self.place)
        return _files_of(table)

    def marks(self, record: int) -> np.ndarray:
        """A record's marks, as the store takes them."""
        words = self.words[record + jobs.MARKS :][: self.words[record + jobs.MARK_COUNT]]
        return words.view(np.uint8).reshape(-1, 8, 1)


class JpegIndex:
    """Marks by the content of their file, in memory that threads and forked workers share.

    Args:
        directory: where to keep them too, for later runs. Damage there, or a full disk, costs only time.
        limit: the most bytes of marks to hold. None shares the process's own table, whose limit is
            `DATARAX_COMPAT_JPEG_INDEX_LIMIT`, or else an eighth of the usable memory.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None, limit: int | None = None) -> None:
        if limit is not None and (isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 0):
            raise ValueError(f"The JPEG index's limit must be a number of bytes, but got {limit!r}.")
        self._arguments = directory, limit
        self._own = None if limit is None else _Memory(int(limit))
        self._store: Store | None = None
        if directory is not None:
            folder = os.path.join(directory, f"jpeg-index-{VERSION}")
            with contextlib.suppress(OSError, ValueError):
                os.makedirs(folder, exist_ok=True)
                self._store = open_store(paths_in(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        return JpegIndex, self._arguments

    @property
    def _memory(self) -> _Memory:
        return self._own or _process_memory()

    @property
    def limit(self) -> int:
        return self._memory.limit

    @property
    def nbytes(self) -> int:
        return 8 * int(self._memory.words[jobs.USED])

    def __len__(self) -> int:
        """The number of photos whose marks are in memory."""
        return int(self._memory.words[jobs.PHOTOS])

    def holds(self, kernels: Kernels, data: bytes) -> bool:
        """Whether a file's marks are in memory, which shows that the file is sound."""
        return bool(self._memory.place[1] and self._memory.look_up(kernels, encoded_jobs([data]))[0][2])

    def decode(self, kernels: Kernels, table: Table, interpolation: str, most_pixels: int) -> None:
        """Run the waiting jobs, from the marks that are known, and keep the new ones."""
        memory = self._memory
        store = self._store if memory.place[1] else None
        unstored = [] if store is None else _recall(kernels, table, memory, store)
        kernels.decode(table, interpolation, most_pixels, memory.place)
        if store is not None and unstored:
            files = _files_of(table)
            for digest, size, record in (files[row] for row in unstored):
                if record:
                    with contextlib.suppress(OSError):
                        store.put(_KEY.pack(digest, size), memory.marks(record), True, memory.limit)


def _files_of(table: Table) -> list[tuple[int, int, int]]:
    """Each job's hash, length and record."""
    return list(zip(table[jobs.HASH], table[jobs.SOURCE_BYTES], table[jobs.RECORD], strict=True))


def _recall(kernels: Kernels, table: Table, memory: _Memory, store: Store) -> list[int]:
    """Bring the jobs' stored marks into memory. Returns the rows that have none stored."""
    unstored = []
    for row, (digest, size, record) in enumerate(memory.look_up(kernels, table)):
        key = _KEY.pack(digest, size)
        if record and key in store:
            continue
        if (found := store.get(key)) is None:
            unstored.append(row)
        else:
            kernels.functions["remember"](
                *memory.place, digest, size, address(found[0]), found[0].nbytes // 8
            )
    return unstored


_memories: dict[str, _Memory] = {}


def _process_memory() -> _Memory:
    if "own" not in _memories:
        text = os.environ.get(LIMIT_VARIABLE)
        if text and not text.isdecimal():
            raise ValueError(
                f"{LIMIT_VARIABLE} must be a number of bytes, such as 4000000000, but is {text!r}."
            )
        # Of two threads that get here at once, the first one's table is kept.
        _memories.setdefault("own", _Memory(int(text or usable_memory() * INDEX_SHARE)))
    return _memories["own"]


def _before_fork() -> None:
    # Workers share the table only if it is there before them. A bad limit is reported when it is used.
    with contextlib.suppress(ValueError):
        _process_memory()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)

_default = JpegIndex()


def default_index() -> JpegIndex:
    """The index of this process and its forks, which is in memory only."""
    return _default
