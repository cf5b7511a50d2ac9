"""Reads pickles of plain values and numeric arrays, and refuses any that would call other code."""

import pickle
from pathlib import Path
from typing import IO, Any

import numpy as np


def load_plain(file: IO[bytes], path: str | Path) -> Any:
    """Unpickles from `file`. `path` is for the error, a `pickle.UnpicklingError`."""
    try:
        return _PlainUnpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError) as error:
        raise pickle.UnpicklingError(
            f"Cannot read {path}: {error}. Delete it, and get it again from a source you trust."
        ) from error


def _dtype(code: str, *_flags: bool) -> np.dtype:
    dtype = np.dtype(code, copy=True)
    # An array of objects built from bytes is an array of raw pointers.
    if dtype.kind not in "biufSU":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, where only numbers and text may be")
    return dtype


def _empty_array(*_placeholders: object) -> np.ndarray:
    return np.empty(0, np.uint8)


def _array(buffer: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


def _scalar(dtype: np.dtype, raw: bytes | str) -> Any:
    return np.frombuffer(raw.encode("latin1") if isinstance(raw, str) else raw, dtype)[0]


_STAND_INS = {
    ("_codecs", "encode"): str.encode,
    ("numpy", "dtype"): _dtype,
    ("numpy", "ndarray"): None,
    ("numpy.core.multiarray", "_reconstruct"): _empty_array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _array,
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core.", "numpy.core."), name)
        if key not in _STAND_INS:
            raise pickle.UnpicklingError(f"it calls {module}.{name}, and a data file may not run code")
        return _STAND_INS[key]
