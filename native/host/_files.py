"""Reading a chunk of files, with all their reads in flight at once for the sake of slow storage."""

import ctypes
import functools
import os
from collections.abc import Sequence

from PIL import Image

from native.host import _compiled
from native.host._calls import Kernels, Table, addresses
from native.host._kernels import jobs
from native.host._limits import usable_cores

_LARGEST_UNSEEN = 4 << 20
"""A larger file is read only if it starts as an image does. A directory reports a size beyond it too."""
_LARGEST = 128 << 20
"""A larger file is left to Pillow, which reads only what it needs."""
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
"""Given no string, it makes bytes that may be filled in until they are shared. `bytes(size)` would first
write zeros to them, under the GIL, which makes reading a photo a fifth slower."""


def read_files(paths: Sequence[str | os.PathLike[str]]) -> list[bytes | None]:
    """Each file's bytes, or None where the read failed, or where Pillow had better read the file itself."""
    kernels = _compiled.current()
    if kernels is None or os.name != "posix":
        return [_read(path) for path in paths]
    step = _most_open()
    return [
        data for at in range(0, len(paths), step) for data in _read_together(kernels, paths[at : at + step])
    ]


@functools.cache
def _most_open() -> int:
    """The files that a thread may hold open, so that a thread for each core takes a quarter of the limit."""
    limit = os.sysconf("SC_OPEN_MAX")
    return min(max(limit // (4 * usable_cores()), 1), 32) if limit > 0 else 32


def _read_together(kernels: Kernels, paths: Sequence[str | os.PathLike[str]]) -> list[bytes | None]:
    try:
        names = os.fsencode("\0".join([os.fspath(path) for path in paths])).split(b"\0")
    except (TypeError, UnicodeError):
        names = []
    # C would take a zero byte for the end of a name, and open another file.
    if len(names) != len(paths):
        return [_read(path) for path in paths]
    table = Table(len(names), jobs.FILE_FIELDS)
    table[jobs.PATH], table[jobs.DESCRIPTOR] = addresses(names), [-1] * len(names)
    try:
        kernels.functions["open_files"](*table.place)
        buffers = [
            _new_bytes(None, size) if 1 < size <= _LARGEST_UNSEEN else None for size in table[jobs.SIZE]
        ]
        table[jobs.BUFFER] = addresses(buffers)
    finally:
        kernels.functions["read_files"](*table.place)
    # Python has a second try at whatever is unusual: a failure, a short read, a large or a sizeless file.
    rows = zip(paths, buffers, table[jobs.SIZE], strict=True)
    return [data if data and len(data) == count else _read(path) for path, data, count in rows]


def _read(path: str | os.PathLike[str]) -> bytes | None:
    try:
        with open(path, "rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > _LARGEST:
                return None
            if size > _LARGEST_UNSEEN:
                Image.open(file)
                file.seek(0)
            return file.read()
    except Exception:
        # Each of Pillow's plugins has errors of its own, and decoding the file raises them again.
        return None
