"""Noticing edits."""

import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any, Self

import jax
import numpy as np
from flax import nnx

from native._core.closures import Captured, captured_by
from native._core.tracing import is_traced

_END = object()
"""The last value, which is out of place if any container has grown or shrunk."""


class Snapshot:
    """Tells whether containers still hold the very same objects, and arrays the same values."""

    def __init__(self) -> None:
        self._views: list[Iterable[Any]] = [[_END]]
        self._values: list[Any] = [_END]
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        self._captured: Captured | None = None

    @classmethod
    def of(cls, root: nnx.Module) -> Self:
        """Of the attributes of a module and of those in it, and of what their functions capture."""
        snapshot = cls()
        for attributes in attributes_in(root):
            # Arrays in a plain dict or list can be replaced with no assignment to an attribute.
            for view in [attributes.values(), *_views_of_arrays(list(attributes.values()))]:
                snapshot.add(view)
        snapshot._captured = captured_by(root)
        return snapshot

    def add(self, container: Iterable[Any]) -> None:
        """A list, a mapping, a live view of one, or a NumPy array."""
        if isinstance(container, np.ndarray):
            self._arrays.append((container, container.tobytes()))
            return
        for view in (container.keys(), container.values()) if isinstance(container, Mapping) else [container]:
            self._views.insert(-1, view)
            self._values[-1:-1] = view

    def is_current(self) -> bool:
        if not all(map(operator.is_, itertools.chain.from_iterable(self._views), self._values)):
            return False
        if self._arrays and any(array.tobytes() != before for array, before in self._arrays):
            return False
        return self._captured is None or self._captured.is_current()


def attributes_in(root: nnx.Module) -> list[dict[str, Any]]:
    return [vars(node) for _, node in nnx.iter_graph(root) if isinstance(node, nnx.Pytree)]


def _views_of_arrays(values: Iterable[Any]) -> list[Iterable[Any]]:
    """A live view of each dict, list and tuple among `values`, at any depth, that leads to an array."""
    views: list[Iterable[Any]] = []
    for value in values:
        if isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            has_array = any(isinstance(one, np.ndarray | jax.Array) and not is_traced(one) for one in items)
            if (inner := _views_of_arrays(items)) or has_array:
                views += [items, *inner]
    return views
