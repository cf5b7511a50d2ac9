"""A shard's bytes, read by offset."""

import abc
import io
import os


class StorageError(OSError):
    """A shard is gone, has changed or can't be reached. No sample is at fault, so it is never skipped."""


class MissingShardError(StorageError, FileNotFoundError):
    """A shard is not where its name says."""


class ShardFile(abc.ABC):
    """A file that is read in ranges. It holds nothing open, so threads, forks and pickled copies can read it.

    Attributes:
        name: how messages show it: the absolute path, or the URL without anything that may be secret.
        identity: text that tells it from every other file. It may be secret, so only its hash is stored.
        size: the length in bytes.
        stamp: text that changes when the content does.
        remote: whether a read has to wait for the network.
    """

    name: str
    identity: str
    size: int
    stamp: str
    remote: bool

    def read(self, offset: int, length: int) -> bytes:
        """Exactly `length` bytes. The range is checked before anything is allocated."""
        if offset < 0 or length < 0 or offset + length > self.size:
            raise self.damaged(f"{length} bytes should lie at {offset}, but it has only {self.size}")
        return self._read(offset, length) if length else b""

    def damaged(self, problem: str) -> OSError:
        return OSError(f"{self.name} is truncated or damaged: {problem}. Copy or download it again.")

    def changed(self) -> OSError:
        return StorageError(f"{self.name} has changed since it was opened. Make the dataset again.")

    @abc.abstractmethod
    def _read(self, offset: int, length: int) -> bytes: ...


class LocalFile(ShardFile):
    """A shard on a local or mounted disk."""

    remote = False

    def __init__(self, path: str) -> None:
        status = os.stat(path)
        self.name = self.identity = path
        self.size, self._written = status.st_size, status.st_mtime_ns
        # A copy can keep the old time of writing, but not the time of the last change.
        self.stamp = f"{self.size} {self._written} {status.st_ctime_ns}"

    def check(self, status: os.stat_result) -> None:
        if (status.st_size, status.st_mtime_ns) != (self.size, self._written):
            raise self.changed()

    def lost(self, error: OSError) -> OSError:
        kind = MissingShardError if isinstance(error, FileNotFoundError) else StorageError
        return kind(
            f"Cannot read {self.name} ({error.strerror or error}). Check that its storage is still there."
        )

    def _read(self, offset: int, length: int) -> bytes:
        try:
            with open(self.name, "rb", buffering=0) as file:
                file.seek(offset)
                data = file.read(length)
                # One call gives at most 2 GB.
                while len(data) < length and (more := file.read(length - len(data))):
                    data += more
                status = os.fstat(file.fileno())
        except OSError as error:
            raise self.lost(error) from error
        self.check(status)
        if len(data) < length:
            raise self.changed()
        return data


class Cursor(io.RawIOBase):
    """A `ShardFile` as a file object, for one thread. Each request asks for at least `buffer` bytes."""

    def __init__(self, file: ShardFile, buffer: int = 0) -> None:
        self._file, self._buffer = file, buffer
        self._position = self._start = 0
        self._held = b""

    @classmethod
    def for_walking(cls, file: ShardFile) -> "Cursor":
        """For going from header to header. Over a network, it is quicker to read what lies between too."""
        return cls(file, 8 << 20 if file.remote else 8 << 10)

    def at(self, offset: int, length: int) -> bytes:
        """Exactly `length` bytes from `offset`."""
        if not self._start <= offset <= offset + length <= self._start + len(self._held):
            wanted = max(length, min(self._buffer, self._file.size - offset))
            self._start, self._held = offset, self._file.read(offset, wanted)
        return self._held[offset - self._start : offset - self._start + length]

    def read(self, size: int = -1) -> bytes:
        left = max(self._file.size - self._position, 0)
        data = self.at(self._position, left if size < 0 else min(size, left)) if left else b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise self._file.damaged("an offset in it lies before its start")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
