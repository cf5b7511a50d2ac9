"""A temporary folder for the blocks of one run."""

import contextlib
import glob
import os
import shutil
import tempfile
import time
import weakref
from typing import Any

from native._sources.shards.process import require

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
            weakref.finalize(self, _remove, self.path, os.getpid(), lock := file_lock(f"{self.path}/{_LOCK}"))
            lock.acquire()


def file_lock(path: str) -> Any:
    return require("filelock", "Keeping blocks of shards").FileLock(path, thread_local=False)


def _remove(path: str, maker: int, lock: Any) -> None:
    if os.getpid() == maker:
        lock.release()
        shutil.rmtree(path, ignore_errors=True)


def _remove_abandoned() -> None:
    for folder in glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_PREFIX}*")):
        # A lock that is held times out, and another user's folder can't be entered.
        with contextlib.suppress(OSError):
            if os.path.exists(lock := f"{folder}/{_LOCK}"):
                with file_lock(lock).acquire(blocking=False):
                    pass
            elif time.time() - os.stat(folder).st_mtime < _UNLOCKED_S:
                continue
            shutil.rmtree(folder)
