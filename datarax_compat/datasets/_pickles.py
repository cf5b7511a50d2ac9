"""Reads pickles of plain values and numeric arrays, and refuses any that would call other code."""

import io
import pickle
import pickletools
from pathlib import Path
from typing import IO, Any

import numpy as np


def safe_unpickle(file: IO[bytes], path: str | Path) -> Any:
    """Unpickles from `file`. `path` is for the error, a `pickle.UnpicklingError`."""
    try:
        start, data = file.tell(), file.read()
        file.seek(start + _checked_length(data))
        return _RestrictedUnpickler(io.BytesIO(data), encoding="latin1").load()
    except Exception as error:
        # Damaged opcodes can raise nearly anything.
        raise pickle.UnpicklingError(
            f"Cannot read {path}: {error}. Delete it, and get it again from a source you trust."
        ) from error


def _checked_length(data: bytes) -> int:
    """The length of the first pickle. The unpickler allocates whatever a length or a memo index claims."""
    stream = io.BytesIO(data)
    for opcode, argument, _ in pickletools.genops(stream):
        if opcode.name.endswith("PUT") and int(argument or 0) > len(data):
            raise pickle.UnpicklingError(f"it numbers a value {argument}, but has only {len(data)} bytes")
    return stream.tell()


class _Dtype:
    """A stand-in for a pickled dtype. It takes only the byte order, as NumPy would believe any flags."""

    def __init__(self, code: str, *_flags: bool) -> None:
        self.dtype = np.dtype(code)
        # An array of objects built from bytes is an array of raw pointers.
        if self.dtype.kind not in "biufSU":
            raise pickle.UnpicklingError(
                f"it holds an array of {self.dtype}, where only numbers and text may be"
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    """An array that unpickles with a `_Dtype` in place of its dtype."""

    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, fortran, raw = state
        super().__setstate__((version, shape, dtype.dtype, fortran, raw))


def _empty_array(*_placeholders: object) -> np.ndarray:
    return _Array(0, np.uint8)


def _array(buffer: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(buffer, dtype.dtype).reshape(shape, order=order)


def _scalar(dtype: _Dtype, raw: bytes | str) -> Any:
    return np.frombuffer(raw.encode("latin1") if isinstance(raw, str) else raw, dtype.dtype)[0]


# No class is among them, because a pickle can set the attributes of what it names.
_ALLOWED_GLOBALS = {
    ("_codecs", "encode"): str.encode,
    ("numpy", "dtype"): lambda *args: _Dtype(*args),
    ("numpy", "ndarray"): None,
    ("numpy.core.multiarray", "_reconstruct"): _empty_array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _array,
}


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that resolves only the names in `_ALLOWED_GLOBALS`."""

    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core.", "numpy.core."), name)
        if key not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it calls {module}.{name}, and a data file may not run code")
        return _ALLOWED_GLOBALS[key]
