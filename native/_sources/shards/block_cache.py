"""Blocks of remote shards, kept as files that every thread and process of a machine shares."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

VERSION = 1
_ENDING = ".block"


class Scratch:
    """A temporary folder that forks and pickled copies share, and that goes with the original."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="datarax-compat-shards-")
        weakref.finalize(self, _remove, self.path, os.getpid())

    def renew(self) -> None:
        """Makes another folder, if this is a copy that has outlived its original or left its machine."""
        if not os.path.isdir(self.path):
            self.__init__()  # type: ignore[misc]


def _remove(path: str, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(path, ignore_errors=True)


class BlockCache:
    """A folder of at most `limit` bytes of blocks, which evicts the least recently used.

    A block is a file named by the hash of its key. `total` holds the sum of their sizes, and its lock guards
    every change. The locks in `locks/` see to it that only one reader downloads a block.
    """

    def __init__(self, location: str | Scratch, limit: int) -> None:
        self._location, self.limit = location, limit
        self._writes = True

    @property
    def _folder(self) -> str:
        parent = self._location.path if isinstance(self._location, Scratch) else self._location
        return f"{parent}/blocks-v{VERSION}"

    @property
    def nbytes(self) -> int:
        try:
            return int(Path(self._folder, "total").read_bytes())
        except (OSError, ValueError):
            return 0

    def read(self, key: str, offset: int, length: int) -> bytes | None:
        """A part of a block, or None if the block is not here."""
        try:
            # Each system call hands the GIL to another thread, and `open` makes several more.
            descriptor = os.open(self._path(key), os.O_RDONLY)
            try:
                data = os.pread(descriptor, length, offset)
            finally:
                os.close(descriptor)
        except OSError:
            return None
        return data if len(data) == length else None

    def fill(self, key: str, size: int, download: Callable[[], bytes]) -> None:
        """Has the block of `size` bytes here, if it can be kept. Only `download`'s errors are raised."""
        path = self._path(key)
        if size > self.limit or _refresh(path, size) or not self._writes:
            return
        with contextlib.ExitStack() as held:
            with self._giving_up():
                for folder in (self._folder, os.path.join(self._folder, "locks")):
                    # Not makedirs, which would bring back a scratch folder that was just removed.
                    Path(folder).mkdir(exist_ok=True)
                held.enter_context(_locked(os.path.join(self._folder, "locks", Path(path).name[:2])))
            if self._writes and not _refresh(path, size):
                data = download()
                with self._giving_up():
                    self._put(path, data)

    def _path(self, key: str) -> str:
        return f"{self._folder}/{hashlib.blake2b(key.encode(), digest_size=16).hexdigest()}{_ENDING}"

    def _put(self, path: str, data: bytes) -> None:
        with _locked(os.path.join(self._folder, "total")) as ledger:
            written = ledger.read()
            total = int(written) if written.isdigit() else None
            if total is None or total + len(data) > self.limit:
                # A tenth more than is needed, so that the folder is seldom listed.
                total = self._shrink(self.limit * 9 // 10 - len(data))
            # Counted first, so that a kill leaves the total too high, which the next listing corrects.
            ledger.seek(0)
            ledger.write(b"%020d" % (total + len(data)))
            incoming = Path(self._folder, "incoming")
            incoming.write_bytes(data)
            incoming.replace(path)

    def _shrink(self, size: int) -> int:
        with os.scandir(self._folder) as entries:
            blocks = [(entry.stat(), entry.path) for entry in entries if entry.name.endswith(_ENDING)]
        total = sum(status.st_size for status, _ in blocks)
        for status, path in sorted(blocks, key=lambda block: block[0].st_mtime_ns):
            if total <= size:
                break
            os.unlink(path)
            total -= status.st_size
        return total

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            # The folder was deleted, as a scratch folder is at exit while blocks are still coming.
            pass
        except OSError as error:
            self._writes = False
            warnings.warn(
                f"Cannot keep blocks in {self._folder}, so each sample is requested alone: {error}. "
                "Set cache_dir to a folder that has room and can be written to.",
                stacklevel=2,
            )


def _refresh(path: str, size: int) -> bool:
    """Whether the block is there and whole. If so, it is marked as wanted now."""
    try:
        if os.stat(path).st_size != size:
            return False
    except OSError:
        return False
    with contextlib.suppress(OSError):
        os.utime(path)
    return True


@contextlib.contextmanager
def _locked(path: str) -> Iterator[IO[Any]]:
    # Windows has no such module, and imports this one.
    import fcntl

    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield file
        finally:
            # Closing would not release it while a forked child still has the descriptor.
            fcntl.flock(file, fcntl.LOCK_UN)
