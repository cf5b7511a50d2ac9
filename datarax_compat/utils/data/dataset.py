"""The dataset base classes, and the wrappers that join and split datasets."""

from __future__ import annotations

import math
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from datarax_compat._random import Generator, stream
from datarax_compat._real_torch import torch_class

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_T_co = TypeVar("_T_co", covariant=True)


class Dataset(Generic[_T_co]):
    """A map from index to sample. A subclass defines `__getitem__`, and `__len__` for the built-in samplers.

    It may also define `__getitems__(indices)`, which returns a list of samples, to fetch a batch at once.
    """

    def __getitem__(self, index: Any) -> _T_co:
        raise NotImplementedError(f"{type(self).__name__} can't be indexed: define __getitem__ on it.")

    def __add__(self, other: Dataset[_T_co]) -> Dataset[_T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_T_co], Iterable[_T_co]):
    """A stream of samples. A subclass defines `__iter__`.

    Each worker of a loader iterates over its own copy, so use `get_worker_info()` to divide the stream.
    """

    def __add__(self, other: Dataset[_T_co]) -> Dataset[_T_co]:
        return ChainDataset([self, other])


def is_stream(dataset: Any) -> bool:
    """Whether it is an `IterableDataset`, ours or torch's, as those of other libraries are."""
    return isinstance(dataset, (IterableDataset, torch_class("IterableDataset", "torch.utils.data")))


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample i is the tuple of each tensor's row i.

    It takes Tensors, torch tensors, and NumPy and JAX arrays. A JAX array is kept as a NumPy array, because
    reading one row at a time from a device is slow.
    """

    def __init__(self, *tensors: Any) -> None:
        for index, tensor in enumerate(tensors):
            if not hasattr(tensor, "shape"):
                raise AttributeError(
                    f"TensorDataset takes tensors or arrays, but argument {index} is a "
                    f"{type(tensor).__name__}. Convert it with datarax_compat.tensor()."
                )
            if not tensor.shape:
                raise IndexError(f"Argument {index} of TensorDataset has no dimensions, and so no rows.")
        rows = [tensor.shape[0] for tensor in tensors]
        if len(set(rows)) > 1:
            raise AssertionError(f"TensorDataset needs the same first dimension throughout, but got {rows}.")
        self.tensors = tuple(np.asarray(t) if isinstance(t, jax.Array) else t for t in tensors)

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Datasets of one length, side by side: a sample is a tuple, or a dict if they are given by keyword."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset needs one or more datasets, all by position or all by keyword.")
        self.datasets: tuple[Any, ...] | dict[str, Any] = args or kwargs
        lengths = [len(dataset) for dataset in self._members()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset needs datasets of one length, but got {lengths}.")
        self._length = lengths[0]

    def _members(self) -> Iterable[Any]:
        return self.datasets.values() if isinstance(self.datasets, dict) else self.datasets

    def _pack(self, fields: Iterable[Any]) -> Any:
        if isinstance(self.datasets, dict):
            return dict(zip(self.datasets, fields, strict=True))
        return tuple(fields)

    def __getitem__(self, index: Any) -> Any:
        return self._pack([dataset[index] for dataset in self._members()])

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        columns = [_fetch(dataset, indices) for dataset in self._members()]
        for dataset, column in zip(self._members(), columns, strict=True):
            if len(column) != len(indices):
                raise ValueError(
                    f"{type(dataset).__name__}.__getitems__ must return one sample for each index, "
                    f"but gave {len(column)} for {len(indices)}."
                )
        return [self._pack(fields) for fields in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_T_co]):
    """Map-style datasets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset needs at least one dataset.")
        if any(map(is_stream, self.datasets)):
            raise AssertionError("ConcatDataset can't index an IterableDataset. Use ChainDataset for those.")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the items' lengths."""
        return list(accumulate(map(len, sequence)))

    @property
    def cummulative_sizes(self) -> list[int]:
        """torch's deprecated spelling of `cumulative_sizes`."""
        warnings.warn("Use cumulative_sizes in place of cummulative_sizes.", FutureWarning, stacklevel=2)
        return self.cumulative_sizes

    def __getitem__(self, idx: Any) -> _T_co:
        ends = self.cumulative_sizes
        if not -ends[-1] <= idx < ends[-1]:
            error = ValueError if idx < 0 else IndexError
            raise error(f"Index {idx} is out of range for a ConcatDataset of {ends[-1]} samples.")
        place = idx % ends[-1]
        member = bisect_right(ends, place)
        return self.datasets[member][place - ends[member - 1] if member else place]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Iterable datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def _members(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not is_stream(dataset):
                raise AssertionError(
                    f"ChainDataset takes IterableDatasets, but got {type(dataset).__name__}. "
                    "Use ConcatDataset for map-style datasets."
                )
            yield dataset

    def __iter__(self) -> Iterator[Any]:
        return (sample for dataset in self._members() for sample in dataset)

    def __len__(self) -> int:
        return sum(map(len, self._members()))


class Subset(Dataset[_T_co]):
    """The samples of `dataset` at `indices`, in that order."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        cls = type(self)
        if cls.__getitems__ is Subset.__getitems__ and cls.__getitem__ is not Subset.__getitem__:
            raise NotImplementedError(
                f"{cls.__name__} overrides __getitem__, which a loader would bypass by calling the inherited "
                "__getitems__. Add: def __getitems__(self, indices): return [self[i] for i in indices]"
            )
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> _T_co:
        return self.dataset[[self.indices[i] for i in idx] if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> list[_T_co]:
        return _fetch(self.dataset, [self.indices[i] for i in indices])

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Any, lengths: Sequence[int | float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets: the very ones that torch picks under the same seed.

    `lengths` are counts that add up to the dataset's length, or fractions that add up to 1.

    >>> [part.indices for part in random_split(range(5), [0.6, 0.4], Generator().manual_seed(42))]
    [[2, 4, 3], [0, 1]]
    """
    size, total = len(dataset), sum(lengths)
    counts: Sequence[Any] = lengths
    if total <= 1 and math.isclose(total, 1):
        counts = _share_out(size, lengths)
    if sum(counts) != size:
        raise ValueError(
            f"lengths must add up to the dataset's {size} samples, or be fractions that add up to 1, "
            f"but {list(lengths)} add up to {total}."
        )
    if any(isinstance(count, float) for count in counts):
        raise TypeError(f"Counts of samples must be ints, but got {list(lengths)}.")
    order = stream(generator).randperm(size).tolist()
    return [Subset(dataset, order[start:end]) for start, end in pairwise(accumulate(counts, initial=0))]


def _share_out(size: int, fractions: Sequence[float]) -> list[int]:
    """Round each share down, then deal what is left from the first share on."""
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"Each fraction must be between 0 and 1, but got {list(fractions)}.")
    floors = [math.floor(size * fraction) for fraction in fractions]
    rounds, extra = divmod(size - sum(floors), len(floors))
    counts = [floor + rounds + (place < extra) for place, floor in enumerate(floors)]
    for place, count in enumerate(counts):
        if not count:
            warnings.warn(f"Split {place} is empty: {fractions[place]} of {size} samples.", stacklevel=3)
    return counts


def _fetch(dataset: Any, indices: list[Any]) -> list[Any]:
    fetch_many = getattr(dataset, "__getitems__", None)
    return fetch_many(indices) if callable(fetch_many) else [dataset[index] for index in indices]
