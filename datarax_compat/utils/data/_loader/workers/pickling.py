"""Pickling for workers: the dataset on its way to a spawned one, and batches on their way back."""

import functools
import io
import mmap
import os
import pickle
import pkgutil
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle
import numpy as np

Reducer = Callable[[Any], Any]
"""Gives an object's reduction, `NotImplemented` for plain pickle's, or None for cloudpickle's."""

_OUT_OF_BAND_BYTES = 4096
"""An array of this many bytes goes beside the pickle, where it is read without another copy."""
_GLOBAL_GENERATORS = (
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("datarax_compat._random", "default_generator"),
    ("torch", "default_generator"),
)


class _Pickler(cloudpickle.Pickler):
    """cloudpickle's pickler, which asks a `Reducer` first."""

    reducer: Reducer | None = None

    def reducer_override(self, value: Any) -> Any:
        reduced = self.reducer(value) if self.reducer else None
        return super().reducer_override(value) if reduced is None else reduced


def dumps(value: Any, reducer: Reducer | None = None) -> list[memoryview]:
    """The pickle, and then its large buffers."""
    buffers: list[memoryview] = []

    def buffer_callback(buffer: pickle.PickleBuffer) -> bool:
        if (in_band := buffer.raw().nbytes < _OUT_OF_BAND_BYTES) is False:
            buffers.append(buffer.raw())
        return in_band

    stream = io.BytesIO()
    pickler = _Pickler(stream, 5, buffer_callback)
    pickler.reducer = reducer
    pickler.dump(value)
    return [stream.getbuffer(), *buffers]


def loads(parts: Sequence[memoryview]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


class DatasetReducer:
    """Keeps shared what torch's spawn keeps shared, and what `reduce_shared` does.

    Attributes:
        classes: those that were pickled, by id.
    """

    def __init__(self) -> None:
        self.classes: dict[int, type] = {}
        self._named: dict[str, None] = {}
        # Libraries register how their locks, pipes and shared tensors go to a child with this pickler.
        self._registered = ForkingPickler(io.BytesIO()).dispatch_table

    def modules(self) -> list[str]:
        """Those that the pickle imports."""
        by_value = ("__main__.", *(f"{name}." for name in cloudpickle.list_registry_pickle_by_value()))
        return [name for name in self._named if name in sys.modules and not f"{name}.".startswith(by_value)]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            self._named[value.__name__] = None
        elif isinstance(value, type | types.FunctionType) and _is_importable(value):
            self._named[value.__module__] = None
        if isinstance(value, type):
            self.classes[id(value)] = value
        elif type(value) in self._registered and not callable(value):
            return self._registered[type(value)](value)
        return reduce_shared(value)


def reduce_shared(value: Any) -> Any:
    """A `Reducer` for what a copy would cut off: a memory map, or a generator that the loader seeds.

    A function such as `random.uniform` is a method of such a generator.
    """
    for module, name in _GLOBAL_GENERATORS:
        if value is getattr(sys.modules.get(module), name, _GLOBAL_GENERATORS):
            return pkgutil.resolve_name, (f"{module}:{name}",)
    return _reduce_mapped(value)


def _reduce_mapped(array: Any) -> Any:
    """A view of a memory map as its file and its place in it."""
    root = array
    while isinstance(root, np.ndarray) and isinstance(root.base, np.ndarray):
        root = root.base
    # The changes to a copy-on-write map aren't in its file.
    if not isinstance(root, np.memmap) or not isinstance(root.base, mmap.mmap) or root.mode == "c":
        return None
    if root.filename is None or not os.path.exists(root.filename):
        return None
    whole = root.filename, "r" if root.mode == "r" else "r+", root.offset, root.nbytes
    view = array.shape, array.dtype, array.ctypes.data - root.ctypes.data, array.strides
    return _mapped, (*whole, *view)


def _mapped(
    path: str, mode: Any, offset: int, size: int, shape: Any, dtype: Any, start: int, strides: Any
) -> Any:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, mode, offset, (size,)), start, strides)


class ResultReducer:
    """Sends a worker's classes back as the main process's own.

    Args:
        ids: for a spawned worker, the id that each class it was sent has in the main process. A fork's
            classes have the same ids there.
    """

    def __init__(self, ids: dict[int, int] | None) -> None:
        self._ids = ids
        self._pickled: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()

    def __call__(self, value: Any) -> Any:
        if isinstance(value, type) and not _is_importable(value):
            token = id(value) if self._ids is None else self._ids.get(id(value), 0)
            return _own_class, (token, value.__qualname__, self._by_value(value))
        if isinstance(value, types.FunctionType) and not _is_importable(value):
            return _function, (cloudpickle.dumps(value),)
        return None

    def _by_value(self, cls: type) -> bytes:
        """For a class that the main process doesn't have. Empty if it can't be pickled."""
        if cls not in self._pickled:
            is_global = self._ids is None and _found_by_name(cls) is cls
            try:
                # By name, a class of the script doesn't take the script's globals along.
                self._pickled[cls] = (pickle if is_global else cloudpickle).dumps(cls)
            except Exception:
                self._pickled[cls] = b""
        return self._pickled[cls]


def _found_by_name(value: Any) -> Any:
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found


def _is_importable(value: Any) -> bool:
    return value.__module__ == "builtins" or (
        value.__module__ != "__main__" and _found_by_name(value) is value
    )


_classes: weakref.WeakValueDictionary[tuple[int, str], type] = weakref.WeakValueDictionary()


def _own_class(token: int, name: str, pickled: bytes) -> type:
    """This process's class. A copy would fail `isinstance`, or overwrite the original's methods."""
    cls = _classes.get((token, name))
    waiting = [object] if cls is None else []
    while waiting and cls is None:
        children = type.__subclasses__(waiting.pop())
        cls = next((each for each in children if id(each) == token and each.__qualname__ == name), None)
        waiting += children
    if cls is None and not pickled:
        raise TypeError(
            f"A worker made the class {name}, which can't be pickled. Define it outside __getitem__."
        )
    if cls is None:
        return _function(pickled)
    _classes[token, name] = cls
    return cls


@functools.lru_cache(maxsize=64)
def _function(pickled: bytes) -> Any:
    """The same function each time, since another would need another compiled program."""
    return pickle.loads(pickled)
