"""`load`, which reads the files of `torch.save` and runs no code from them.

Such a file is a pickle whose tensors point into flat blocks of bytes, which torch calls storages. Since torch
1.6 it is a zip archive of `data.pkl` and a member for each storage. Before that, it was five pickles in a row
(a magic number, a version, facts of the system, the value, and the storages' keys) and then each storage
after its length.
"""

import collections
import contextlib
import io
import os
import pickle
import struct
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from datarax_compat._tensor import Size, Tensor, dtype_of, numpy_dtype
from datarax_compat._tensor.conversion import DTYPE_OF_TYPE_NAME
from datarax_compat._tensor.core import wrap
from datarax_compat._tensor.devices import check_device
from datarax_compat.datasets._pickles import _Array, _checked_length, _RestrictedUnpickler

_ZIP_START = b"PK\x03\x04"
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


def load(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """The value that `torch.save` wrote to a path or a binary file, with a `Tensor` for each tensor.

    It may hold dense tensors, NumPy arrays, numbers, strings, and lists, tuples, sets and dicts of them.
    Tensors that shared memory still do.

    Args:
        map_location: tensors always come to the CPU, and any other device that this names is an error.
        weights_only: True and False both refuse a file that would run code, such as a whole model.
        mmap: map the file's tensors into memory, and read them as they are used. Changes stay in memory.
        encoding: for the strings of a file from Python 2.

    Raises:
        pickle.UnpicklingError: names the file, and what in it can't be read.
    """
    del weights_only
    if not callable(map_location):
        for place in map_location.values() if isinstance(map_location, Mapping) else [map_location]:
            check_device(place)
    if mmap and not isinstance(f, str | os.PathLike):
        raise ValueError("mmap=True needs the file's path, but got an open file.")
    with open(f, "rb") if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        start = file.tell()
        is_zip = file.read(len(_ZIP_START)) == _ZIP_START
        file.seek(start)
        try:
            value, storages = (_read_zip if is_zip else _read_legacy)(file, bool(mmap), encoding)
        except Exception as error:
            # Damaged opcodes can raise nearly anything.
            raise pickle.UnpicklingError(
                f"Cannot read {getattr(file, 'name', 'the file')}: {error}. load takes a whole file of "
                "tensors and plain values from torch.save. Save anything else again in that form, as with "
                "torch.save(model.state_dict(), path)."
            ) from error
    for storage in storages if callable(map_location) else ():
        check_device(getattr(map_location(wrap(storage.data), storage.location), "device", None))
    return value


class _Storage(NamedTuple):
    """The flat memory that a file's tensors are views of."""

    data: np.ndarray
    location: str


def _tensor(storage: _Storage, offset: int, size: Any, stride: Any, *rest: Any, dtype: Any = None) -> Tensor:
    """`rest` is what torch keeps for autograd, and then flags."""
    if any(any(flags.values()) for flags in rest[2:] if flags):
        raise ValueError("it holds a lazily negated tensor, which needs .resolve_neg() before it is saved")
    dtype = storage.data.dtype if dtype is None else numpy_dtype(dtype)
    if 0 in size:
        return wrap(np.empty(size, dtype))
    # NumPy checks that every element lies inside the buffer.
    strides = [step * dtype.itemsize for step in stride]
    return wrap(np.ndarray(size, dtype, storage.data.view(np.uint8), offset * dtype.itemsize, strides))


def _tensor_with_dtype(*args: Any) -> Tensor:
    return _tensor(*args[:6], *args[7:], dtype=args[6])


# No class of ours is among them, because a pickle can set the attributes of what it names.
_STAND_INS: dict[str, Any] = {
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "builtins.bytes": lambda: b"",
    "builtins.complex": complex,
    "builtins.frozenset": frozenset,
    "builtins.set": set,
    "collections.Counter": lambda counts: collections.Counter(counts),
    "collections.OrderedDict": collections.OrderedDict,
    "torch.Size": lambda sizes: Size(sizes),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_tensor": lambda *args: _tensor(*args),
    "torch._utils._rebuild_tensor_v2": lambda *args: _tensor(*args),
    "torch._utils._rebuild_tensor_v3": lambda *args: _tensor_with_dtype(*args),
    "torch.device": lambda kind, index=None: kind if index is None else f"{kind}:{index}",
    "torch.storage.UntypedStorage": "uint8",
    **{name.replace("Tensor", "Storage"): dtype.name for name, dtype in DTYPE_OF_TYPE_NAME.items()},
    **{f"torch.{dtype.name}": dtype for dtype in DTYPE_OF_TYPE_NAME.values()},
    **{f"torch.uint{bits}": dtype_of(f"uint{bits}") for bits in (16, 32, 64)},
}


class _Unpickler(_RestrictedUnpickler):
    """Reads the next pickle in a file. `allocate(key, dtype, count)` gives a storage's elements."""

    def __init__(
        self, file: IO[bytes], encoding: str, allocate: Callable[[str, np.dtype, int], np.ndarray]
    ) -> None:
        start, data = file.tell(), file.read()
        length = _checked_length(data)
        file.seek(start + length)
        super().__init__(io.BytesIO(data[:length]), encoding=encoding)
        self.storages: dict[str, _Storage] = {}
        self._allocate = allocate
        self._has_arrays = False

    def find_class(self, module: str, name: str) -> Any:
        self._has_arrays |= module.startswith("numpy")
        known = _STAND_INS.get(f"{module.replace('__builtin__', 'builtins')}.{name}")
        return super().find_class(module, name) if known is None else known

    def persistent_load(self, pid: Any) -> _Storage:
        kind, dtype, key, location, count, *view = pid
        if kind != "storage" or any(view):
            raise ValueError("it holds a model's source or a view of a storage, as only early versions wrote")
        if key not in self.storages:
            self.storages[key] = _Storage(self._allocate(key, numpy_dtype(dtype), count), location)
        return self.storages[key]

    def load(self) -> Any:
        value = super().load()
        return _with_plain_arrays(value) if self._has_arrays else value


def _with_plain_arrays(value: Any) -> Any:
    """`value`, with ndarrays in place of the subclass that the unpickler builds them in."""
    if isinstance(value, dict):
        for key, item in value.items():
            value[key] = _with_plain_arrays(item)
    elif type(value) in (list, tuple):
        return type(value)(map(_with_plain_arrays, value))
    return np.asarray(value) if isinstance(value, _Array) else value


def _read_zip(file: IO[bytes], mapped: bool, encoding: str) -> tuple[Any, list[_Storage]]:
    whole = np.asarray(np.memmap(file, mode="c")) if mapped else None
    with zipfile.ZipFile(file) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        if "data.pkl" not in members or "constants.pkl" in members:
            raise ValueError("it is TorchScript or some other zip archive")
        if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
            raise ValueError("it was saved on a big-endian machine")

        def read(key: str, dtype: np.dtype, count: int) -> np.ndarray:
            member = members[f"data/{key}"]
            if member.file_size != count * dtype.itemsize:
                raise ValueError(f"its storage {key} has {member.file_size} bytes for {count} of {dtype}")
            if whole is not None and member.compress_type == zipfile.ZIP_STORED:
                # A member's bytes follow its header, whose last two fields give the lengths of two more.
                start = (
                    member.header_offset
                    + 30
                    + sum(struct.unpack_from("<26x2H", whole.data, member.header_offset))
                )
                return np.frombuffer(whole.data, dtype, count, start)
            with archive.open(member) as stream:
                return _fill(np.empty(count, dtype), stream)

        unpickler = _Unpickler(io.BytesIO(archive.read(members["data.pkl"])), encoding, read)
        return unpickler.load(), list(unpickler.storages.values())


def _read_legacy(file: IO[bytes], mapped: bool, encoding: str) -> tuple[Any, list[_Storage]]:
    def unpickler() -> _Unpickler:
        return _Unpickler(file, encoding, lambda key, dtype, count: np.zeros(count, dtype))

    try:
        magic = unpickler().load()
    except (pickle.UnpicklingError, ValueError):
        magic = None
    if not (isinstance(magic, int) and magic == _LEGACY_MAGIC):
        raise ValueError("it is not a file that torch.save wrote")
    if mapped:
        raise ValueError("mmap=True needs the zip format that torch has written since 1.6")
    _version, _system, main, listing = (unpickler() for _ in range(4))
    value, keys = main.load(), listing.load()
    if set(keys) != main.storages.keys():
        raise ValueError("its list of storages is not that of its tensors")
    for key in keys:
        data = main.storages[key].data
        if _fill(np.empty(1, "<i8"), file)[0] != len(data):
            raise ValueError(f"its storage {key} has the wrong length")
        _fill(data, file)
    return value, list(main.storages.values())


def _fill(array: np.ndarray, stream: Any) -> np.ndarray:
    """Read into `array` a part at a time, since a zip member would otherwise be held twice."""
    rest = array.view(np.uint8)
    while rest.size:
        if not (count := stream.readinto(rest[: 1 << 24].data)):
            raise ValueError("it ends early")
        rest = rest[count:]
    return array
