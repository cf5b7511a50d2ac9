"""Batches of images that share an aspect ratio or a size."""

import contextlib
import itertools
import operator
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jax.sharding import NamedSharding
from PIL import Image

from datarax_compat.utils.data._block_order import checked_indices, sources_under
from datarax_compat.utils.data._mixture_sampler import MixtureSampler
from datarax_compat.utils.data._resumable_sampler import (
    STATE_VERSION,
    ResumableSampler,
    check_positive,
    checked_ranks,
    reading_state,
    rows_of_processes,
)
from datarax_compat.utils.data.dataset import ConcatDataset, Dataset, Subset
from datarax_compat.utils.data.sampler import Sampler

Size = tuple[int, int]
Queues = list[list[int]]
"""The samples that wait in a bucket, by the reader from whose blocks they come."""

_CHUNK = 1 << 16
_MOST_STEPS = 2
"""Once a bucket holds so many steps' samples, a reader that has too few of its own gets some of another's."""


class BucketSampler(Sampler[list[int]]):
    """A `batch_sampler` that sorts samples into buckets as they come, and gives a bucket when it is full.

    Give the loader the dataset that `with_transform` returns, which brings each image to its bucket's size.

    >>> sizes = [(100, 200), (200, 100), (90, 170), (300, 200)]
    >>> sampler = BucketSampler(range(4), [(32, 64), (64, 32)], 2, image_sizes=sizes)
    >>> sorted((sampler.size_of(batch[0]), sorted(batch)) for batch in sampler)
    [((32, 64), [0, 2]), ((64, 32), [1, 3])]

    Args:
        buckets: each one's (height, width).
        batch_size: that of one rank, or under `sharding=` that of all processes.
        image_sizes: each sample's (height, width), such as `Shards.metadata` gives. Those that are NaN, and
            by default all, are read from the images' headers.
        by: "aspect" picks the bucket of the nearest aspect ratio, and "size" that of the nearest sides.
        sampler: a `MixtureSampler` or a `BlockShuffleSampler` of the dataset, without `rank`. By default, a
            new shuffle in each epoch.
        drop_last: whether to leave out what is left in the buckets when the epoch ends.
        num_replicas, rank: which process's share to give. All get the same bucket in each step, and the same
            number of steps. A short batch is evened out by repeating samples, as it is under `sharding=`.
    """

    def __init__(
        self,
        dataset: Any,
        buckets: Sequence[Size],
        batch_size: int,
        *,
        image_sizes: Any = None,
        by: str = "aspect",
        sampler: Sampler[int] | None = None,
        drop_last: bool = False,
        num_replicas: int | None = None,
        rank: int | None = None,
    ) -> None:
        batch_size = check_positive("batch_size", batch_size)
        num_replicas, rank = checked_ranks(num_replicas, rank)
        if num_replicas not in (None, 1) and rank is None:
            raise ValueError("num_replicas needs rank too. With sharding=, leave out both.")
        if by not in ("aspect", "size"):
            raise ValueError(f'by must be "aspect" or "size", but is {by!r}.')
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.num_replicas, self.rank = num_replicas, rank
        self.buckets, self.sampler = _checked_buckets(buckets), _checked_sampler(sampler, dataset)
        sizes = _sizes_from_headers(dataset, np.arange(len(dataset))) if image_sizes is None else image_sizes
        self._bucket_of = _nearest(sizes := np.asarray(sizes), len(dataset), np.array(self.buckets), by)
        if image_sizes is not None and len(unknown := np.flatnonzero(~(sizes.min(axis=1) > 0))):
            sizes = _sizes_from_headers(dataset, unknown)
            self._bucket_of[unknown] = _nearest(sizes, len(unknown), np.array(self.buckets), by)
        self._checksum = zlib.crc32(self._bucket_of.data)
        self._own_rows = np.arange(batch_size * (num_replicas or 1)) % (num_replicas or 1) == (rank or 0)
        """Whether this process loads each row of a step, which is one batch of all processes."""
        self._shards, self._is_sharded = num_replicas or 1, False
        self.sampler._divide(self._shards)
        self._waiting = self._empty_buckets()
        self._is_flushing = self._resumes = False
        self._epoch = self.sampler.epoch
        self._counts: tuple[Any, np.ndarray] | None = None

    def set_epoch(self, epoch: int) -> None:
        self._resumes = self._resumes and epoch == self._epoch
        if not (self._resumes and self._is_flushing):
            self.sampler.set_epoch(epoch)
        if not self._resumes:
            self._waiting, self._is_flushing, self._epoch = self._empty_buckets(), False, epoch

    def size_of(self, index: int) -> Size:
        """The (height, width) of a sample's bucket."""
        return self.buckets[self._bucket_of[index]]

    def with_transform(self, make: Callable[[Size], Callable[[Any], Any]]) -> Dataset[Any]:
        """The dataset, with `make((height, width))` applied to the images of each bucket.

        The image is a sample's first item, or the sample itself if that is no tuple.
        """
        return _Bucketed(self.dataset, self._bucket_of, list(map(make, self.buckets)))

    def __len__(self) -> int:
        sampler, length = self.sampler, len(self._bucket_of)
        parts: Iterator[Any] = _slices(length)
        key = None
        # A mixture's epochs have different samples.
        if isinstance(sampler, MixtureSampler) and (len(sampler.weights) > 1 or len(sampler) != length):
            parts, key = sampler._epoch_indices(), (sampler.epoch, sampler._change, sampler._readers)
        if self._counts is None or self._counts[0] != key:
            counts = sum(np.bincount(self._bucket_of[part], minlength=len(self.buckets)) for part in parts)
            self._counts = key, np.asarray(counts)
        full, rests = np.divmod(self._counts[1], len(self._own_rows))
        return int(full.sum()) + (0 if self.drop_last else int(np.count_nonzero(rests)))

    def __iter__(self) -> Iterator[list[int]]:
        self._is_flushing &= self._resumes
        indices = iter(()) if self._is_flushing else iter(self.sampler)
        if not (self._resumes and any(itertools.chain(*self._waiting))):
            self._waiting = self._empty_buckets()
        self._epoch, self._resumes = self._epoch if self._is_flushing else self.sampler.epoch, False
        readers = len(self._waiting[0])
        own = np.array(self._readers_of(len(self._own_rows), readers))[self._own_rows]
        self.sampler._own_rows = np.isin(np.arange(readers), own)
        return self._batches(enumerate(indices, self.sampler._pass.position), self._waiting)

    def _follow(self, sharding: NamedSharding, batch_size: int) -> None:
        owners, self._own_rows = rows_of_processes(sharding, batch_size, self.rank)
        self._shards, self._is_sharded = batch_size // sharding.shard_shape((batch_size,))[0], True
        self.sampler._divide(int(owners.max()) + 1)

    def _empty_buckets(self) -> list[Queues]:
        return [[[] for _ in range(self.sampler._count_readers())] for _ in self.buckets]

    def _readers_of(self, size: int, readers: int) -> list[int]:
        """For each row of a step, the reader whose samples it should get."""
        return [row * readers // size if self._is_sharded else row % readers for row in range(size)]

    def _batches(self, indices: Iterator[tuple[int, int]], waiting: list[Queues]) -> Iterator[list[int]]:
        size, readers, bucket_of = len(self._own_rows), len(waiting[0]), self._bucket_of.item
        shares = np.bincount(self._readers_of(size, readers), minlength=readers).tolist()
        counts = [sum(map(len, queues)) for queues in waiting]

        def full_steps(bucket: int) -> Iterator[list[int]]:
            while counts[bucket] >= _MOST_STEPS * size or all(
                map(operator.ge, map(len, waiting[bucket]), shares)
            ):
                counts[bucket] -= size
                yield self._take(waiting[bucket])

        # A state of more processes may hold more than a step.
        yield from itertools.chain.from_iterable(map(full_steps, range(len(waiting))))
        for place, index in indices:
            waiting[bucket := bucket_of(index)][place % readers].append(index)
            counts[bucket] += 1
            if counts[bucket] >= size:
                yield from full_steps(bucket)
        for queues in waiting:
            while sum(map(len, queues)) >= (size if self.drop_last else 1):
                self._is_flushing |= waiting is self._waiting
                yield self._take(queues)
            for queue in queues:
                queue.clear()
        self._is_flushing &= waiting is not self._waiting

    def _take(self, queues: Queues) -> list[int]:
        """This process's batch of a step. A short step is evened out by repeating its samples."""
        count = min(sum(map(len, queues)), len(self._own_rows))
        readers = self._readers_of(count + -count % self._shards, len(queues))
        own = [queues[reader].pop(0) if queues[reader] else None for reader in readers]
        found = [index for index in own if index is not None]
        others = [max(queues, key=len).pop(0) for _ in range(count - len(found))]
        rest = itertools.chain(others, itertools.cycle(found + others))
        return [next(rest) if index is None else index for index in own][self.rank or 0 :: self.num_replicas]

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was given, as JSON values. It is the same on every rank."""
        return {
            "version": STATE_VERSION,
            "settings": self._settings(),
            "epoch": self._epoch,
            "sampler": self.sampler.state_dict(),
            "waiting": [list(map(list, queues)) for queues in self._waiting],
            "is_flushing": self._is_flushing,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next pass go on from a state, which any rank of any number of processes may have saved."""
        with reading_state(self, state, self._settings()):
            self.sampler.load_state_dict(state["sampler"])
            self._waiting = [[list(map(int, queue)) for queue in queues] for queues in state["waiting"]]
            self._epoch, self._is_flushing, self._resumes = (
                int(state["epoch"]),
                bool(state["is_flushing"]),
                True,
            )

    def _settings(self) -> dict[str, Any]:
        return {"number of buckets": len(self.buckets), "checksum of the samples' buckets": self._checksum}


class _Bucketed(Dataset[Any]):
    """A dataset whose images go through their bucket's transform."""

    def __init__(self, dataset: Any, bucket_of: np.ndarray, transforms: list[Callable[[Any], Any]]) -> None:
        self.dataset, self.transforms, self._bucket_of = dataset, transforms, bucket_of

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        sample, transform = self.dataset[index], self.transforms[self._bucket_of[index]]
        return (transform(sample[0]), *sample[1:]) if isinstance(sample, tuple) else transform(sample)


def _slices(length: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, length, _CHUNK))


def _checked_buckets(buckets: Any) -> list[Size]:
    sizes = np.array([])
    with contextlib.suppress(ValueError):
        sizes = np.array(buckets)
    if sizes.ndim != 2 or sizes.shape[1] != 2 or sizes.dtype.kind not in "iu" or not (sizes > 0).all():
        raise ValueError(f"buckets must be a list of (height, width) in pixels, but is {buckets!r}.")
    return [(height, width) for height, width in sizes.tolist()]


def _checked_sampler(sampler: Any, dataset: Any) -> ResumableSampler:
    if sampler is None:
        return MixtureSampler(ConcatDataset([dataset]), [1])
    if not isinstance(sampler, ResumableSampler):
        raise TypeError(
            f"sampler must be a MixtureSampler or a BlockShuffleSampler, but is a {type(sampler).__name__}."
        )
    if sampler.num_replicas is not None:
        raise ValueError("Pass num_replicas and rank to the BucketSampler, and not to its sampler.")
    if len(vars(sampler)["dataset"]) != len(dataset):
        raise ValueError("sampler is that of another dataset. Give both the same one.")
    return sampler


def _nearest(sizes: np.ndarray, length: int, buckets: np.ndarray, by: str) -> np.ndarray:
    """Each sample's bucket, or the first for an image that can't be read.

    Distances are between logarithms, so that twice and half are equally far.
    """
    if sizes.shape != (length, 2):
        raise ValueError(
            f"image_sizes must be a (height, width) for each of the {length} samples, but has the shape "
            f"{sizes.shape}."
        )
    nearest = np.zeros(length, np.min_scalar_type(len(buckets) - 1))
    for part in _slices(length):
        known = ((chunk := sizes[part].astype(np.float64)) > 0).all(axis=1)
        gaps = np.log(chunk[known])[:, None] - np.log(buckets)
        distances = np.abs(gaps[..., 0] - gaps[..., 1]) if by == "aspect" else (gaps**2).sum(axis=2)
        # Rounded, so that a tie goes to the first bucket on every machine.
        nearest[part][known] = distances.round(9).argmin(axis=1)
    return nearest


def _sizes_from_headers(dataset: Any, indices: np.ndarray) -> np.ndarray:
    sizes = np.zeros((len(indices), 2), np.int32)
    if isinstance(dataset, Subset):
        return _sizes_from_headers(dataset.dataset, checked_indices(dataset)[indices])
    if isinstance(dataset, ConcatDataset):
        starts = [0, *dataset.cumulative_sizes]
        for part, start, stop in zip(dataset.datasets, starts, starts[1:], strict=False):
            own = (start <= indices) & (indices < stop)
            sizes[own] = _sizes_from_headers(part, indices[own] - start)
        return sizes
    if sources := sources_under(dataset):
        return sources[0]._image_sizes(indices)
    samples = getattr(dataset, "samples", None)
    if not (samples and isinstance(samples[0], tuple) and isinstance(samples[0][0], str | os.PathLike)):
        raise TypeError(
            f"Cannot find the images of a {type(dataset).__name__}, which is no Shards, ImageFolder or "
            "ImageTable. Pass each sample's (height, width) as image_sizes."
        )
    for at, index in enumerate(map(int, indices)):
        # Such a sample fails when it is loaded, with its own error.
        with (
            contextlib.suppress(OSError, Image.DecompressionBombError),
            Image.open(samples[index][0]) as image,
        ):
            sizes[at] = image.size[::-1]
    return sizes
