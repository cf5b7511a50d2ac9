"""Reading a transform's attributes live, without translating it on every call."""

import enum
from typing import Any

import numpy as np
from flax import nnx

from datarax_compat._chains.kinds import Untraceable
from datarax_compat._chains.translation import as_ours, is_torchvisions, name_of, own_code
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat.nn import ModuleList, Sequential
from native._core.snapshot import Snapshot, attributes_in

_PLAIN = (int, float, str, bytes, type(None), type, enum.Enum, np.generic, np.dtype)


class _Same:
    """Stands for an object in a key by its identity, and keeps it alive so that no other takes its place."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value


class Watch:
    """What a transform's attributes were, down through its built-in steps.

    Attributes:
        snapshot: tells whether any has changed.
        key: equal for transforms that translate alike.
        has_operators: whether any step is a native operator of the user's.
        has_torchvision: whether any step is an object of torchvision's.
        subclass: the name of a step whose class is the user's, whose properties no watch can follow.
        transforms: the built-in ones among its steps, at any depth.
    """

    def __init__(self, transform: Any) -> None:
        self.snapshot = Snapshot()
        self.has_operators = self.has_torchvision = False
        self.subclass = ""
        self.transforms: list[Any] = []
        self.key = self._read(transform)

    def _read(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return type(value), value
        if isinstance(value, list | dict):
            self.snapshot.add(value)
        if isinstance(value, list | tuple):
            return tuple(map(self._read, value))
        if isinstance(value, dict):
            return tuple((name, self._read(item)) for name, item in value.items())
        if isinstance(value, np.ndarray | Tensor) or is_torch_tensor(value):
            array = as_numpy(value)
            self.snapshot.add(array)
            return array.shape, array.dtype, array.tobytes()
        if isinstance(value, nnx.Module):
            self.has_operators = True
            modules = attributes_in(value)
            for attributes in modules:
                self.snapshot.add(attributes)
            return _Same(value), *(_Same(item) for attributes in modules for item in attributes.values())
        if hasattr(value, "_builtin_methods") or isinstance(value, ModuleList | Sequential):
            if not type(value).__module__.startswith("datarax_compat."):
                self.subclass = name_of(value)
            self.transforms += [value] if hasattr(value, "_builtin_methods") else []
            return type(value), own_code(value), self._read(vars(value))
        if is_torchvisions(value) or type(value).__module__ == "torch.nn.modules.container":
            return self._read_torchvisions(value)
        # The user's own code is called afresh each time, so only its name matters to a translation.
        return name_of(value) if callable(value) else _Same(value)

    def _read_torchvisions(self, value: Any) -> Any:
        # This keeps its attributes, so that an edit is seen. The key is that of what it translates to.
        self._read(vars(value))
        if not is_torchvisions(value):
            return name_of(value)
        try:
            ours = as_ours(value)
        except Untraceable as error:
            return str(error)
        self.has_torchvision = True
        return "torchvision", self._read(ours)
