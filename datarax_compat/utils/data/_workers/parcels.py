"""Messages between processes. Each is an unnamed file in memory, and the socket carries only its descriptor.

So a sender never waits for the reader, no thread is needed, and nothing is left behind when a process is
killed.
"""

import contextlib
import io
import mmap
import os
import pickle
import socket
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import numpy as np

from native.host import BufferPool

_ALIGNMENT = 64
_APART = 4096
"""An array of this many bytes goes beside the pickle, where it is read without another copy."""
_pool = BufferPool(16)

Reducer = Callable[[Any], Any]


class _Pickler(cloudpickle.Pickler):
    reducer: Reducer | None = None

    def reducer_override(self, value: Any) -> Any:
        reduced = self.reducer(value) if self.reducer else None
        return super().reducer_override(value) if reduced is None else reduced


@contextlib.contextmanager
def packed(value: Any, reducer: Reducer | None = None) -> Iterator[int]:
    """A descriptor of `value`, pickled. `reducer` gives an object's reduction, or None for the usual."""
    parts: list[memoryview] = []

    def keep_inside(buffer: pickle.PickleBuffer) -> bool:
        if (inside := buffer.raw().nbytes < _APART) is False:
            parts.append(buffer.raw())
        return inside

    stream = io.BytesIO()
    pickler = _Pickler(stream, 5, keep_inside)
    pickler.reducer = reducer
    pickler.dump(value)
    parts.insert(0, stream.getbuffer())
    sizes = np.array([len(parts), *(part.nbytes for part in parts)], np.int64)
    with _unnamed_file() as file:
        for part in (sizes.data, *parts):
            file.write(part)
            file.write(bytes(-part.nbytes % _ALIGNMENT))
        file.flush()
        yield file.fileno()


def _unnamed_file() -> Any:
    return (
        open(os.memfd_create("datarax-compat"), "wb")
        if hasattr(os, "memfd_create")
        else tempfile.TemporaryFile()
    )


def send(connection: socket.socket, value: Any, reducer: Reducer | None = None) -> None:
    with packed(value, reducer) as descriptor:
        send_packed(connection, descriptor)


def send_packed(connection: socket.socket, descriptor: int) -> None:
    socket.send_fds(connection, [b"."], [descriptor])


def receive(connection: socket.socket, *, shared: bool = False) -> Any:
    """The next value, or `EOFError`. With `shared`, readers share its arrays' memory until they write."""
    try:
        mark, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    except ConnectionResetError:
        raise EOFError from None
    if not mark:
        raise EOFError
    if not descriptors:
        raise OSError(
            "This process has too many open files to receive a batch. Raise the limit, `ulimit -n`."
        )
    try:
        data = _mapped(descriptors[0]) if shared else _copied(descriptors[0])
    finally:
        os.close(descriptors[0])
    sizes = data[8 : 8 + 8 * int(data[:8].view(np.int64)[0])].view(np.int64).tolist()
    parts, end = [], 8 + 8 * len(sizes)
    for size in sizes:
        start = end + -end % _ALIGNMENT
        end = start + size
        parts.append(data[start:end].data)
    return pickle.loads(parts[0], buffers=parts[1:])


def _mapped(descriptor: int) -> np.ndarray:
    return np.frombuffer(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY), np.uint8)


def _copied(descriptor: int) -> np.ndarray:
    # A mapping would hold a descriptor open for as long as the user keeps the batch.
    data, done = _pool.take((os.fstat(descriptor).st_size,), np.uint8), 0
    while done < len(data):
        done += os.preadv(descriptor, [data[done:].data], done)
    return data
