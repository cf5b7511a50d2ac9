"""Tells whether a dataset's `__getitem__` is still the one that its `_contents` stands for."""

from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)


def builtin(cls: _Class) -> _Class:
    """Records a class's methods, so that an override or a patch shows."""
    cls._builtin_readers = _methods(cls)  # type: ignore[attr-defined]
    return cls


def is_builtin(dataset: Any) -> bool:
    return _methods(type(dataset)) == dataset._builtin_readers and not hasattr(dataset, "__getitems__")


def _methods(cls: Any) -> tuple[object, object]:
    return cls.__getitem__, cls.__len__
