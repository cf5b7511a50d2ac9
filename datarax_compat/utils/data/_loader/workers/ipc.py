"""Messages between processes. Each is written to a file in memory, and a socket carries only its offset.

So a sender never waits for the reader, and no thread is needed. The files are shared as a process starts,
because Linux limits the descriptors that wait in all of a user's sockets together. There they have no name,
and nothing is left behind when a process is killed. Elsewhere they lie in a temporary folder.
"""

import collections
import mmap
import multiprocessing.reduction
import os
import socket
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from datarax_compat.utils.data._loader.workers.pickling import Reducer, dumps, loads
from native._pipeline.workspace import workspace

_ALIGNMENT = 64
_WORD = 8


def has_unnamed_files() -> bool:
    return hasattr(os, "memfd_create")


class Mailbox:
    """A file that one process writes messages to, and another takes them from, in order.

    A message is a count of parts, their sizes, and the parts. Taking it sets its count to 0, and the writer
    then uses its space again.
    """

    def __init__(self, path_or_descriptor: str | int) -> None:
        self._file = open(path_or_descriptor, "r+b", buffering=0)  # noqa: SIM115 (`close` closes it)
        self._untaken: collections.deque[tuple[int, int]] = collections.deque()
        """The start and the end of each message that the writer hasn't yet seen taken."""

    @classmethod
    def new(cls, folder: str | None) -> "Mailbox":
        """`folder` is for a system with no unnamed files."""
        if folder is None:
            return cls(os.memfd_create("datarax-compat"))
        open(path := os.path.join(folder, uuid.uuid4().hex), "xb").close()
        return cls(path)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._file.name, str):
            return Mailbox, (self._file.name,)
        return _inherited, (multiprocessing.reduction.DupFd(self._file.fileno()),)

    def close(self) -> None:
        self._file.close()

    def clear(self) -> None:
        """Give the memory back."""
        self._file.truncate(0)

    def clear_if_taken(self) -> None:
        """For the writer, which alone knows whether a message is still to be taken."""
        self._forget_taken()
        if not self._untaken:
            self.clear()

    def put(self, parts: Sequence[memoryview]) -> int:
        """Write a message, and return its offset."""
        sizes = [part.nbytes for part in parts]
        *starts, length = _starts(sizes)
        offset = self._free_space(length)
        self._write(np.array([len(parts), *sizes], np.int64).data.cast("B"), offset)
        for start, part in zip(starts, parts, strict=True):
            self._write(part, offset + start)
        self._untaken.append((offset, offset + length))
        return offset

    def take(self, offset: int) -> list[memoryview]:
        """A message's parts. Each has memory of its own, so that keeping labels doesn't keep their images."""
        sizes, buffers = self._sizes(offset), workspace().buffers
        parts = [buffers.take((size,), np.uint8).data for size in sizes]
        for start, part in zip(_starts(sizes), parts, strict=False):
            if not self._read(part, offset + start):
                raise EOFError
        self._write(memoryview(bytes(_WORD)), offset)
        return parts

    def mapped(self, offset: int) -> list[memoryview]:
        """A message's parts, in memory that its readers share until they write to it."""
        sizes = self._sizes(offset)
        data = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY))[offset:]
        return [data[start : start + size] for start, size in zip(_starts(sizes), sizes, strict=False)]

    def _sizes(self, offset: int) -> list[int]:
        return self._words(offset + _WORD, *self._words(offset, 1))

    def _words(self, offset: int, count: int) -> list[int]:
        words = np.zeros(count, np.int64)
        self._read(words.view(np.uint8).data, offset)
        return words.tolist()

    def _forget_taken(self) -> None:
        while self._untaken and self._words(self._untaken[0][0], 1) == [0]:
            self._untaken.popleft()

    def _free_space(self, length: int) -> int:
        self._forget_taken()
        offset = 0
        for start, end in sorted(self._untaken):
            if offset + length <= start:
                break
            offset = end
        return offset

    # Processes that were given one descriptor share its position. Where there is no call that leaves the
    # position alone, each process has opened the file by its name.

    def _read(self, data: memoryview, offset: int) -> bool:
        while data.nbytes:
            if hasattr(os, "preadv"):
                count = os.preadv(self._file.fileno(), [data], offset)
            else:
                self._file.seek(offset)
                count = self._file.readinto(data)
            if not count:
                return False
            data, offset = data[count:], offset + count
        return True

    def _write(self, data: memoryview, offset: int) -> None:
        while data.nbytes:
            if hasattr(os, "pwrite"):
                count = os.pwrite(self._file.fileno(), data, offset)
            else:
                self._file.seek(offset)
                count = self._file.write(data)
            data, offset = data[count:], offset + count


def _inherited(handle: Any) -> Mailbox:
    return Mailbox(handle.detach())


def _starts(sizes: Sequence[int]) -> Iterator[int]:
    """Where in a message each part starts, and then where the next message may."""
    end = _WORD * (1 + len(sizes))
    for size in (*sizes, 0):
        yield (start := end + -end % _ALIGNMENT)
        end = start + size


class Channel:
    """One end of a connection."""

    def __init__(self, connection: socket.socket, incoming: Mailbox, outgoing: Mailbox) -> None:
        self.connection = connection
        self.incoming = incoming
        self.outgoing = outgoing

    @classmethod
    def pair(cls, folder: str | None) -> tuple["Channel", "Channel"]:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(True)
        there, back = Mailbox.new(folder), Mailbox.new(folder)
        return cls(ours, back, there), cls(theirs, there, back)

    def close(self) -> None:
        for part in (self.connection, self.incoming, self.outgoing):
            part.close()

    def send(self, value: Any, reducer: Reducer | None = None) -> None:
        self.send_parts(dumps(value, reducer))

    def receive(self) -> Any:
        """The next value, or `EOFError`."""
        return loads(self.receive_parts())

    def send_parts(self, parts: Sequence[memoryview]) -> None:
        self.connection.sendall(self.outgoing.put(parts).to_bytes(_WORD, "little"))

    def receive_parts(self) -> list[memoryview]:
        try:
            offset = self.connection.recv(_WORD, socket.MSG_WAITALL)
        except ConnectionError:
            raise EOFError from None
        if len(offset) < _WORD:
            raise EOFError
        return self.incoming.take(int.from_bytes(offset, "little"))
