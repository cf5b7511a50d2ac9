"""Messages between processes. Each is a file in memory, and the socket carries only a reference to it.

So a sender never waits for the reader, and no thread is needed. On Linux the file has no name, and nothing is
left behind when a process is killed. Elsewhere it lies in a temporary folder.
"""

import contextlib
import mmap
import os
import socket
import uuid
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from datarax_compat.utils.data._workers.pickling import Reducer, dumps, loads
from native._pipeline.engine import workspace

_ALIGNMENT = 64
_NAME_LENGTH = 32


def has_unnamed_files() -> bool:
    return hasattr(os, "memfd_create")


class Channel:
    """One end of a connection. `folder` is where messages go on a system with no unnamed files."""

    def __init__(self, connection: socket.socket, folder: str | None) -> None:
        self.connection = connection
        self._folder = folder

    def send(self, value: Any, reducer: Reducer | None = None) -> None:
        self.send_parts(dumps(value, reducer))

    def receive(self) -> Any:
        """The next value, or `EOFError`."""
        return loads(self.receive_parts())

    def send_parts(self, parts: Sequence[memoryview], others: Sequence["Channel"] = ()) -> None:
        """Send some buffers on this channel, and on `others`, whose readers may then share their memory."""
        if self._folder is None:
            with open(os.memfd_create("datarax-compat"), "wb") as file:
                _write(file, parts)
                for channel in (self, *others):
                    socket.send_fds(channel.connection, [b"."], [file.fileno()])
            return
        for channel in (self, *others):
            with open(os.path.join(self._folder, name := uuid.uuid4().hex), "wb") as file:
                _write(file, parts)
            channel.connection.sendall(name.encode())

    def receive_parts(self, *, mapped: bool = False) -> list[memoryview]:
        """With `mapped`, readers share the memory until they write to it."""
        with self._next_file() as file:
            if mapped and self._folder is None:
                data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
            else:
                # A mapping would hold a descriptor open for as long as the user keeps the batch.
                data = workspace().buffers.take((os.fstat(file.fileno()).st_size,), np.uint8)
                _read(file, data, has_shared_offset=self._folder is None)
        sizes = data[8 : 8 + 8 * int(data[:8].view(np.int64)[0])].view(np.int64).tolist()
        parts, end = [], 8 + 8 * len(sizes)
        for size in sizes:
            start = end + -end % _ALIGNMENT
            end = start + size
            parts.append(data[start:end].data)
        return parts

    @contextlib.contextmanager
    def _next_file(self) -> Iterator[Any]:
        try:
            if self._folder is None:
                mark, descriptors, _, _ = socket.recv_fds(self.connection, 1, 1)
            else:
                mark = self.connection.recv(_NAME_LENGTH, socket.MSG_WAITALL)
        except ConnectionError:
            raise EOFError from None
        if not mark:
            raise EOFError
        if self._folder is not None:
            with open(path := os.path.join(self._folder, mark.decode()), "rb", buffering=0) as file:
                yield file
            os.remove(path)
            return
        if not descriptors:
            raise OSError(
                "This process has too many open files to receive a batch. Raise the limit, `ulimit -n`."
            )
        with open(descriptors[0], "rb", buffering=0) as file:
            yield file


def _write(file: IO[bytes], parts: Sequence[memoryview]) -> None:
    sizes = np.array([len(parts), *(part.nbytes for part in parts)], np.int64)
    for part in (sizes.data, *parts):
        file.write(part)
        file.write(bytes(-part.nbytes % _ALIGNMENT))
    file.flush()


def _read(file: Any, data: np.ndarray, has_shared_offset: bool) -> None:
    done = 0
    while done < len(data):
        rest = data[done:].data
        count = os.preadv(file.fileno(), [rest], done) if has_shared_offset else file.readinto(rest)
        if not count:
            raise EOFError
        done += count
