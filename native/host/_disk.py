"""What the stores on disk share: their default folder, locks between processes, and atomic writes."""

import contextlib
import math
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.0001, 0.002


def cache_folder() -> Path:
    # Not platformdirs, which would lose what is stored there on macOS, or where the variable starts with ~.
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "datarax-compat")


def take_lock(path: str | Path, timeout: float = math.inf) -> int:
    """A descriptor of the file, which is made if need be. It holds the lock until every copy is closed.

    The lock belongs to this opening of the file, so it keeps threads apart too.

    Raises:
        TimeoutError: another holds the lock for over `timeout` seconds.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE_S
    try:
        while not filelock.lock_descriptor(descriptor, blocking=False):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{path} is locked")
            time.sleep(pause := min(1.5 * pause, _LONGEST_PAUSE_S))
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


@contextlib.contextmanager
def locked(path: str | Path, timeout: float = math.inf) -> Iterator[int]:
    """A block that holds `take_lock`'s lock."""
    descriptor = take_lock(path, timeout)
    try:
        yield descriptor
    finally:
        # Closing would not be enough, if a fork has copied the descriptor meanwhile.
        filelock.unlock_descriptor(descriptor)
        os.close(descriptor)


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def write_atomically(path: str | Path, parts: Iterable[bytes], partial: str | None = None) -> None:
    """Readers find the whole file or none. `partial` is its name meanwhile, by default one of its own."""
    partial = partial or f"{path}.{uuid.uuid4().hex}.part"
    try:
        with open(partial, "wb") as file:
            file.writelines(parts)
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise
