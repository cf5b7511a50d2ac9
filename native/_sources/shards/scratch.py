"""A temporary folder for one run, and the files in it that the run's processes map."""

import contextlib
import glob
import mmap
import os
import shutil
import tempfile
import time
import weakref

from native._sources.shards.process import PerProcess
from native.host._disk import locked, take_lock, write_at

_PREFIX = "datarax-compat-shards-"
_LOCK = "in-use"
_UNLOCKED_S = 7 * 24 * 3600
"""A folder with no lock is still being made, or is an older release's. It is left alone for this long."""


class Scratch:
    """A temporary folder that forks and pickled copies share, and that goes with the original.

    Its maker holds a lock in it. A run that is killed leaves its folder, and the next run removes it.
    """

    def __init__(self) -> None:
        self.path = os.devnull
        self.renew()

    def renew(self) -> None:
        """Makes the folder unless it is there. A copy may have outlived its original, or left its machine."""
        if os.path.isdir(self.path):
            return
        # On a full disk there is no folder, and samples are read without one.
        with contextlib.suppress(OSError):
            _remove_abandoned()
            self.path = tempfile.mkdtemp(prefix=_PREFIX)
            weakref.finalize(self, _remove, self.path, os.getpid(), take_lock(f"{self.path}/{_LOCK}"))


class Mapped:
    """An open file, whose first `count` 64-bit `words` are mapped. They begin as zeros."""

    def __init__(self, path: str, count: int) -> None:
        self.path = path
        with locked(path) as descriptor:
            # Written out in full, since a map of a sparse file ends the process when the disk is full.
            size = os.fstat(descriptor).st_size
            write_at(descriptor, bytes(max(8 * count - size, 0)), size)
            self.descriptor = os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self.words = memoryview(mmap.mmap(self.descriptor, 8 * count)).cast("q")


class SharedFile:
    """A `Mapped` file in a scratch folder, which the first process to want it makes."""

    def __init__(self, scratch: Scratch, name: str, count: int) -> None:
        self._scratch, self._name, self._count = scratch, name, count
        self._held: PerProcess[list[Mapped]] = PerProcess(list)

    def current(self) -> Mapped | None:
        """The one that this process has opened, if any."""
        return held[0] if (held := self._held()) else None

    def open(self) -> Mapped:
        """It is made again if it has been deleted. Without room for it, this raises an `OSError`."""
        if not (held := self._held()) or not os.path.exists(held[0].path):
            self._scratch.renew()
            held[:] = [Mapped(os.path.join(self._scratch.path, self._name), self._count)]
        return held[0]


def _remove(path: str, maker: int, lock: int) -> None:
    os.close(lock)
    if os.getpid() == maker:
        shutil.rmtree(path, ignore_errors=True)


def _remove_abandoned() -> None:
    for folder in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*")):
        # A lock that is held times out, and another user's folder can't be entered.
        with contextlib.suppress(OSError):
            if os.path.exists(lock := f"{folder}/{_LOCK}"):
                os.close(take_lock(lock, 0))
            elif time.time() - os.stat(folder).st_mtime < _UNLOCKED_S:
                continue
            shutil.rmtree(folder)
