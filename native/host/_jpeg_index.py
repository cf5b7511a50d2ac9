"""The marks of the JPEGs that have been decoded, from which a later decode starts near its window."""

import contextlib
import os
import stat
import struct
import time
import weakref
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from native.host._calls import Kernels, Table, address, encoded_jobs
from native.host._kernels import jobs
from native.host._limits import is_shared_memory_full, memory_for_rank
from native.host._shared import shared_zeros
from native.host._store import Store, open_store, paths_in

VERSION = 1
"""Of the stored marks: their layout, their spacing, and the hash that is their key."""
LIMIT_VARIABLE = "DATARAX_COMPAT_JPEG_INDEX_LIMIT"
INDEX_SHARE = 1 / 8
"""The part of a rank's memory that the index may take by default."""
_KEY = struct.Struct("<qq")
"""The file's hash and its length."""
_PASSING_BYTES = 1 << 20
_BYTES_FOR_A_SIGHTING = 1024
"""With this much of the limit for each, there are sightings for three times the photos that fit."""


class _Memory:
    """The kernels' table of marks. Forks made after it share it.

    Args:
        yields: whether it stops growing while the machine's shared memory is full.
    """

    def __init__(self, limit: int, yields: bool = False) -> None:
        self.limit, self.words = limit, np.zeros(jobs.HEADS, np.int64)
        self.made = time.time()
        self.place = 0, 0
        """Its address and its length in words, or zeros if there is no table."""
        self._yields = yields
        self._used_with_room = -1
        """The words that were in use when shared memory was last found to have room."""
        # Under a limit on address space there may be no room, and photos are then decoded without marks.
        with contextlib.suppress(OSError, OverflowError):
            if limit:
                self._sightings = shared_zeros(1 + limit // _BYTES_FOR_A_SIGHTING, np.uint16)
                self.words = shared_zeros(jobs.RECORDS + limit // 8, np.int64)
                self.place = address(self.words), len(self.words)

    def place_to_add(self) -> tuple[int, int]:
        """`place`, or with a length that leaves no room for another record."""
        used = int(self.words[jobs.USED])
        # Asking takes several files, so a table that has stopped growing doesn't.
        if self._yields and self.place[1] and used != self._used_with_room:
            if is_shared_memory_full():
                return self.place[0], jobs.RECORDS + used
            self._used_with_room = used
        return self.place

    def was_seen(self, digest: int) -> bool:
        """Whether this hash has been asked about before. It forgets some, and is wrong once in 65,535."""
        slot, tag = (digest >> 16) % len(self._sightings), digest % 0xFFFF + 1
        before, self._sightings[slot] = self._sightings[slot], tag
        return before == tag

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
        limit: the most bytes of marks to hold. None shares the table of `hold_index`, while there is one.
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
        return self._own or _held() or _NO_TABLE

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
        memory = self._memory
        return bool(memory.place[1] and memory.look_up(kernels, encoded_jobs([data]))[0][2])

    def add_sound(self, kernels: Kernels, data: bytes) -> None:
        """Notes, in memory only, that a stream which needs no marks is sound."""
        if (memory := self._memory).place[1]:
            ((digest, size, _),) = memory.look_up(kernels, encoded_jobs([data]))
            kernels.functions["remember"](*memory.place_to_add(), digest, size, memory.place[0], 0)

    def for_file(self, kernels: Kernels, data: bytes, file: Any) -> "JpegIndex":
        """The index for a new file that the user's code has opened: this one, or one that soon forgets it.

        A file in memory, or one written during the run, may be made for one sample, as by an augmentation
        that compresses. It enters this index only when it comes a second time.
        """
        memory = self._memory
        if not memory.place[1] or _is_older(file, memory.made):
            return self
        ((digest, size, _),) = memory.look_up(kernels, encoded_jobs([data]))
        is_stored = self._store is not None and _KEY.pack(digest, size) in self._store
        return self if is_stored or memory.was_seen(digest) else _passing_index()

    def decode(self, kernels: Kernels, table: Table, interpolation: str, most_pixels: int) -> None:
        """Run the waiting jobs, from the marks that are known, and keep the new ones."""
        memory = self._memory
        store = self._store if memory.place[1] else None
        unstored = [] if store is None else _recall(kernels, table, memory, store)
        kernels.decode(table, interpolation, most_pixels, memory.place_to_add())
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
                *memory.place_to_add(), digest, size, address(found[0]), found[0].nbytes // 8
            )
    return unstored


def _is_older(file: Any, moment: float) -> bool:
    """Whether it is a file on disk that was written before then."""
    try:
        status = os.fstat(file.fileno())
    except (AttributeError, OSError, ValueError):
        return False
    return stat.S_ISREG(status.st_mode) and status.st_mtime < moment


_NO_TABLE = _Memory(0)
_held: Callable[[], _Memory | None] = lambda: None  # noqa: E731
_passing: JpegIndex | None = None


def hold_index() -> object:
    """The table of `default_index`, which lives for as long as a caller keeps it.

    Its limit is `DATARAX_COMPAT_JPEG_INDEX_LIMIT`, or else an eighth of this rank's memory.
    """
    global _held
    if (memory := _held()) is None:
        text = os.environ.get(LIMIT_VARIABLE)
        if text and not text.isdecimal():
            raise ValueError(
                f"{LIMIT_VARIABLE} must be a number of bytes, such as 4000000000, but is {text!r}."
            )
        memory = _Memory(int(text or memory_for_rank() * INDEX_SHARE), yields=not text)
        _held = weakref.ref(memory)
        weakref.finalize(memory, _drop_passing_index).atexit = False
    return memory


def _passing_index() -> JpegIndex:
    """A small index, which another replaces once it is half full."""
    global _passing
    if (index := _passing) is None or index.nbytes > _PASSING_BYTES // 2:
        index = _passing = JpegIndex(limit=_PASSING_BYTES)
    return index


def _drop_passing_index() -> None:
    global _passing
    _passing = None


_default = JpegIndex()


def default_index() -> JpegIndex:
    """The index of this process and its forks, in memory only. It is empty unless `hold_index` is held."""
    return _default
