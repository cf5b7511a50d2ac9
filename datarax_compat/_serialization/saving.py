"""`save`, which writes what `torch.load` reads: a zip archive of a pickle, and of its tensors' bytes."""

import collections
import io
import math
import os
import pickle
import struct
import zipfile
from typing import IO, Any, NamedTuple

import jax
import numpy as np

from datarax_compat._tensor import Size, Tensor, dtype_of
from datarax_compat._tensor.arguments import array_of
from datarax_compat._tensor.conversion import DTYPE_OF_TYPE_NAME
from datarax_compat._tensor.devices import device
from datarax_compat._tensor.dtypes import dtype

_STORAGES = {kind: name.replace("Tensor", "Storage") for name, kind in DTYPE_OF_TYPE_NAME.items()}
_UNTYPED = "torch.storage.UntypedStorage"
_ALIGNMENT = 64
_HEADER_BYTES = 30 + 4 + 20
"""Those of a zip member's header, of the start of its padding, and of its 64-bit sizes."""


def save(obj: Any, f: str | os.PathLike[str] | IO[bytes], *, pickle_protocol: int = 2) -> None:
    """Writes a value to a path or a binary file, for `load` or `torch.load` to read.

    A `Tensor` or a `jax.Array` comes back as a tensor on the CPU, with memory of its own even if it was a
    view. Anything else is pickled, and `load` reads only plain values and NumPy arrays among those.

    Raises:
        TypeError: the value holds one of the `tv_tensors`, whose role neither library would load.
    """
    # The pickle comes first, so that a value that can't be saved leaves an existing file as it was.
    pickler = _Pickler(stream := io.BytesIO(), pickle_protocol)
    pickler.dump(obj)
    members: dict[str, Any] = {"data.pkl": stream.getvalue(), "byteorder": b"little", "version": b"3\n"}
    members |= {f"data/{key}": data for key, data in enumerate(pickler.storages)}
    with zipfile.ZipFile(f, "w") as archive:
        for name, data in members.items():
            member = zipfile.ZipInfo(f"archive/{name}")
            # With `mmap=True` the elements are used where they lie, so they have to be aligned.
            padding = -(archive.start_dir + _HEADER_BYTES + len(member.filename)) % _ALIGNMENT
            member.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
            with archive.open(member, "w", force_zip64=True) as file:
                file.write(data)


class _TorchName:
    """A function or a class of torch's, which the pickle names although torch may not be installed."""

    def __init__(self, path: str) -> None:
        self.module, _, self.name = path.rpartition(".")


class _Storage(NamedTuple):
    """The reference that stands in the pickle for a tensor's bytes."""

    kind: _TorchName
    key: str
    length: int


class _Pickler(pickle._Pickler):
    """Python's own pickler, as the compiled one would import each name that it writes."""

    memo: Any
    memoize: Any
    write: Any

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: list[np.ndarray] = []

    def persistent_id(self, obj: Any) -> Any:
        return ("storage", obj.kind, obj.key, "cpu", obj.length) if isinstance(obj, _Storage) else None

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, dtype):
            obj = _TorchName(f"torch.{obj.name}")
        if isinstance(obj, _TorchName):
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())
        elif id(obj) not in self.memo and (call := self._as_call(obj)):
            self.save(_TorchName(call[0]))
            self.save(call[1])
            self.write(pickle.REDUCE)
            self.memoize(obj)
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def _as_call(self, obj: Any) -> tuple[str, tuple[Any, ...]] | None:
        """The function of torch's that makes the value again, and its arguments."""
        if type(obj) is Size:
            return "torch.Size", (tuple(obj),)
        if type(obj) is device:
            return "torch.device", (str(obj),)
        is_torchs = any((cls.__module__, cls.__name__) == ("torch", "Tensor") for cls in type(obj).__mro__)
        if not (is_torchs or isinstance(obj, Tensor | jax.Array)):
            return None
        if any(cls.__name__ == "TVTensor" for cls in type(obj).__mro__):
            raise TypeError(
                f"Can't save a {type(obj).__name__}. Save x.as_subclass(Tensor), and wrap it again."
            )
        array = np.asarray(array_of(obj), order="C")
        kind, data = dtype_of(array.dtype), array.reshape(-1).view(np.uint8)
        name, length = (_STORAGES[kind], array.size) if kind in _STORAGES else (_UNTYPED, data.size)
        storage = _Storage(_TorchName(name), str(len(self.storages)), length)
        self.storages.append(data)
        strides = tuple(math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim))
        arguments: tuple[Any, ...] = (storage, 0, array.shape, strides, False, collections.OrderedDict())
        if kind in _STORAGES:
            return "torch._utils._rebuild_tensor_v2", arguments
        return "torch._utils._rebuild_tensor_v3", (*arguments, kind)
