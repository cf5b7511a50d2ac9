"""Operators for Ray Data's `map_batches`. Nothing here imports Ray: a batch is a dict of NumPy columns."""

import abc
import collections
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from native import host
from native._core import checks
from native._core.fields import is_wrapped, structure_of
from native._core.image_operator import ImageOperator
from native._core.keys import Key
from native._core.operator import Operator
from native._pipeline.split import Split
from native._pipeline.stacking import Stacker, stackable
from native.integrations import _samples

__all__ = ["KeyedRows", "MapOperator"]

_CHUNK = 32


class KeyedRows(abc.ABC):
    """A function for `map_batches` that gives each row a key of its own.

    The key is the one that a `Pipeline` with `rngs=seed` gives the sample at that place of that epoch. So
    results don't depend on blocks, batch sizes, workers or retries.

    Args:
        index: the column that numbers the rows, with integers from 0 to 2**32 - 1.
    """

    def __init__(self, *, seed: int, epoch: int = 0, index: str = "index") -> None:
        self._key = Key.of(checks.count("seed", seed, 0)).child(checks.count("epoch", epoch, 0))
        self._index = index

    @abc.abstractmethod
    def map_rows(self, rows: list[dict[str, Any]], keys: list[Key]) -> list[dict[str, Any]]:
        """For each row, the columns to add or replace. A value of None in every row drops its column."""

    @staticmethod
    def chunks(kinds: Sequence[Hashable]) -> Iterator[list[int]]:
        """Lists of the places whose kinds are equal, filled to one length by repeating places.

        A program then compiles once for each kind, and is the same one whatever the size of Ray's batch.
        """
        groups = collections.defaultdict(list)
        for place, kind in enumerate(kinds):
            groups[kind].append(place)
        for places in groups.values():
            for start in range(0, len(places), _CHUNK):
                yield np.resize(places[start : start + _CHUNK], _CHUNK).tolist()

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise TypeError(
                f"A batch must be a dict of columns, but got a {type(batch).__name__}. Use "
                'batch_format="numpy".'
            )
        keys = self._key.child(self._places(batch)).each()
        if not keys:
            return dict(batch)
        rows = [dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True)]
        changes = self.map_rows(rows, keys)
        result = dict(batch)
        for name in dict.fromkeys(name for change in changes for name in change):
            values = [change.get(name, row.get(name)) for change, row in zip(changes, rows, strict=True)]
            result[name] = _column(values)
            if all(value is None for value in values):
                del result[name]
        return result

    def _places(self, batch: Mapping[str, Any]) -> np.ndarray:
        if self._index not in batch:
            raise KeyError(
                f"A row's draws come from its number in the column {self._index!r}, but the columns are "
                f"{list(batch)}. Add one, or name yours with index=..."
            )
        places = np.asarray(batch[self._index])
        is_whole = places.ndim == 1 and places.dtype.kind in "iu"
        if len(places) and not (is_whole and places.min() >= 0 and int(places.max()) < 2**32):
            raise ValueError(
                f"The column {self._index!r} must number the rows, with integers from 0 to 2**32 - 1, but it "
                f"holds {places!r}."
            )
        return places


def _column(values: list[Any]) -> np.ndarray:
    """One array if the values share a shape, and otherwise an array of objects, as Ray holds ragged data."""
    numeric = all(isinstance(value, np.ndarray | np.generic | int | float) for value in values)
    if numeric and len(set(map(np.shape, values))) == 1:
        return np.stack(values)
    return np.fromiter(values, object, len(values))


class MapOperator(KeyedRows):
    """An operator as a function for `map_batches`. Images are `(H, W, C)`, and may differ in size.

    >>> from native import RandomResizedCrop
    >>> crop = MapOperator(RandomResizedCrop(4), seed=0)
    >>> crop({"image": np.zeros((2, 8, 8, 3), np.uint8), "index": np.arange(2)})["image"].shape
    (2, 4, 4, 3)

    Args:
        columns: those that the operator gets. The others pass untouched. The default is "image" and each
            column that has a role for a built-in operator, such as "mask" and "boxes".
    """

    def __init__(
        self,
        operator: Operator,
        *,
        seed: int,
        epoch: int = 0,
        index: str = "index",
        columns: Sequence[str] | None = None,
    ) -> None:
        super().__init__(seed=seed, epoch=epoch, index=index)
        _samples.split(operator)
        if isinstance(columns, str):
            raise TypeError(f"columns must be a list of names, such as [{columns!r}].")
        self._operator = operator
        self._columns = columns

    def map_rows(self, rows: list[dict[str, Any]], keys: list[Key]) -> list[dict[str, Any]]:
        split, names = _samples.split(self._operator), self._names(rows[0])

        def each(fn: Callable[..., Any], samples: list[Any]) -> list[Any]:
            results = []
            for row, sample, key in zip(rows, samples, keys, strict=True):
                try:
                    results.append(fn(sample, key))
                except Exception as error:
                    host.add_context(error, f"in row {row[self._index]}")
                    raise
            return results

        samples = each(split.start, [{name: row[name] for name in names} for row in rows])
        # Each shape would cost a compile, and boxes come in as many shapes as photos do.
        if names == ["image"] and self._operator.output_size(None) is not None:
            samples = self._finish_together(split, samples, keys)
        else:
            samples = each(functools.partial(_samples.finish, split), samples)
        return [dict.fromkeys(names) | sample for sample in samples]

    def _names(self, row: dict[str, Any]) -> list[str]:
        if self._columns is None:
            known = {"image", *_fields_of(self._operator)}
            if names := [name for name in row if name in known]:
                return names
        elif set(self._columns) <= row.keys():
            return list(self._columns)
        raise KeyError(
            f"The operator is to get the columns {self._columns or ['image']}, but there are only "
            f"{list(row)}. Name its columns with columns=..."
        )

    def _finish_together(self, split: Split, samples: list[Any], keys: list[Key]) -> list[Any]:
        samples = [jax.tree.map(stackable, sample, is_leaf=is_wrapped) for sample in samples]
        kinds = [
            (structure_of(sample), *((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(sample)))
            for sample in samples
        ]
        words = np.array([key.words for key in keys], np.uint32)
        results: list[Any] = [None] * len(samples)
        for places in self.chunks(kinds):
            stacker = Stacker(len(places), host.BufferPool(0))
            for row, place in enumerate(places):
                stacker.put(row, place, samples[place])
            batch = jax.device_get(split.finish_batch(stacker.batch(), Key(*words[places].T)))
            for row, place in enumerate(dict.fromkeys(places)):
                results[place] = jax.tree.map(itemgetter(row), batch)
        return results


def _fields_of(operator: Operator) -> Iterator[str]:
    if isinstance(operator, ImageOperator):
        yield from dict(operator.roles)
    for child in operator._children():
        yield from _fields_of(child)
