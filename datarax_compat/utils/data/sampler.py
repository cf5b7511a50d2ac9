"""The orders in which a loader visits a dataset. Each random one draws what torch draws, when torch does."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import numpy as np

from datarax_compat._random import Generator, Stream, stream
from datarax_compat._random.weighted import choose
from datarax_compat._tensor import Tensor, as_numpy

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_T_co = TypeVar("_T_co", covariant=True)

# With replacement, torch draws this many indices at a time. That shows when other code shares the generator.
_SHARED_RUN = 32
_PRIVATE_RUN = 1 << 14


class Sampler(Generic[_T_co]):
    """An iterable of dataset indices. A subclass defines `__iter__`, and `__len__` for `len(loader)`.

    `data_source` is ignored. It is there because subclasses written for older versions of torch pass it.
    """

    def __init__(self, data_source: Sized | None = None) -> None:
        pass

    def __iter__(self) -> Iterator[_T_co]:
        raise NotImplementedError(f"{type(self).__name__} can't be iterated: define __iter__ on it.")


class SequentialSampler(Sampler[int]):
    """0, 1, 2 and so on."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new shuffle each epoch, or independent draws with `replacement`.

    Without replacement, a `num_samples` above the dataset's length goes on into further shuffles.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        _check_flag("replacement", replacement, TypeError)
        if num_samples is None and self.num_samples == 0:
            raise ValueError(
                "Can't shuffle an empty dataset (num_samples=0). Check where it finds its files."
            )
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(run.tolist() for run in self._runs())

    def _runs(self) -> Iterator[np.ndarray]:
        size, wanted = len(self.data_source), self.num_samples
        shared = self.generator is not None
        source = stream(self.generator) if shared else Stream(stream().random_int64())
        if self.replacement:
            run = _SHARED_RUN if shared else _PRIVATE_RUN
            for done in range(0, wanted, run):
                yield source.integers(0, size, min(run, wanted - done))
            return
        # torch ends with one more shuffle even if it needs none of it, which moves a shared generator on.
        for done in range(0, wanted + shared, size):
            yield source.randperm(size)[: wanted - done]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from map(self.indices.__getitem__, stream(self.generator).randperm(len(self.indices)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight. The weights need not add up to 1."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        _check_flag("replacement", replacement, ValueError)
        self.weights = Tensor._wrap(as_numpy(weights).astype(np.float64, copy=False))
        if self.weights.ndim != 1:
            raise ValueError(f"weights must be one number for each sample, but got {self.weights.shape}.")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        source = stream(self.generator)
        yield from choose(source, as_numpy(self.weights), self.num_samples, self.replacement).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`.

    >>> list(BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Sampler[int] | Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        _check_flag("drop_last", drop_last, ValueError)
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)
        return full + bool(rest and not self.drop_last)


def _check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value <= 0:
        raise ValueError(f"{name} must be a positive Python int, but got {value!r}.")


def _check_flag(name: str, value: object, error: type[Exception]) -> None:
    if not isinstance(value, bool):
        raise error(f"{name} must be True or False, but got {value!r}.")
