"""Memory that a process shares with its forks."""

import mmap
import sys
from typing import Any

import numpy as np

# Python names this flag only from 3.13 on. Without it, Linux counts the whole length against its limit.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def shared_zeros(count: int, dtype: Any) -> np.ndarray:
    """An array that forks made later read and write too. A page takes memory only once it is used."""
    options: dict[str, Any] = {"flags": mmap.MAP_SHARED | _NO_RESERVE} if hasattr(mmap, "MAP_SHARED") else {}
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, **options), dtype)
