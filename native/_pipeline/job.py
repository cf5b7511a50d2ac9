"""The unit of work, which is one batch of an epoch, and the one definition of a sample's key."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax.sharding import NamedSharding

from native._core.keys import Key
from native._pipeline.placement import local_rows, put_on_devices
from native.kernels import namespace

T = TypeVar("T")


class Job(NamedTuple):
    """One batch of an epoch."""

    indices: Any
    """A list or an array. It is empty for a stream, which has its own order."""
    key: Key
    """The epoch's."""
    start: int = 0
    """How many samples of the epoch come before it."""
    size: int = 0
    """How many of `indices` aren't padding."""
    rows: np.ndarray | None = None
    """The rows of the batch that this process loads, where it shares the batch with others."""
    samples: Any = None
    """What `indices` index in place of the source, where that is a stream. It may be a whole batch."""
    moved_to: Any = None
    """Where the samples of `indices` lie today, in an epoch that began when they had another order."""

    @classmethod
    def each(
        cls, batches: Iterable[Any], key: Key, sharding: NamedSharding | None, start: int = 0, pad_to: int = 0
    ) -> Iterator["Job"]:
        """A job for each batch of indices. One that is shorter than `pad_to` is filled with its own."""
        for indices in batches:
            size = len(indices)
            filled = padded(indices, pad_to) if 0 < size < pad_to else indices
            yield cls(filled, key, start, size, local_rows(sharding, len(filled)) if size else None)
            start += size

    @property
    def local_indices(self) -> Any:
        indices = self.indices if self.moved_to is None else self.moved_to
        if self.rows is None:
            return indices
        if isinstance(indices, np.ndarray):
            return indices[self.rows]
        return [indices[row] for row in self.rows.tolist()]

    def moved(self, table: np.ndarray | None) -> "Job":
        """The job that loads sample `table[i]` for each index i."""
        if table is None:
            return self
        indices = table[self.indices]
        return self._replace(moved_to=indices if isinstance(self.indices, np.ndarray) else indices.tolist())

    @property
    def words(self) -> np.ndarray:
        """What `sample_keys` needs. A position wraps at 2**32, so an endless epoch goes on."""
        return np.array([*self.key.words, self.start % 2**32], np.uint32)

    def local_keys(self) -> Key:
        """The keys of the samples at `local_indices`."""
        keys = sample_keys(self.words, len(self.indices))
        return keys if self.rows is None else keys_at(keys, self.rows)

    def masked(
        self,
        batch: Any,
        size: int,
        length: int,
        sharding: NamedSharding | None,
        failed: Sequence[int] = (),
        place: Callable[[np.ndarray], Any] | None = None,
    ) -> Any:
        """The job's batch of `length` rows, with a mask of the first `size`, which aren't padding.

        `failed` are those of this process's rows that hold another sample in place of their own. `place`
        converts the mask, which otherwise goes to the devices.
        """
        mask = (np.arange(length) if self.rows is None else self.rows) < size
        mask[list(failed)] = False
        return with_mask(batch, place(mask) if place else put_on_devices(mask, sharding))


def sample_keys(words: Any, length: int) -> Key:
    """Each sample's key, on the host or under `jit`: the epoch's key's child at the sample's position.

    `words` are a job's, or else the `(N, 2)` words of the keys themselves.
    """
    if words.ndim == 2:
        return Key(words[:, 0], words[:, 1])
    return Key(words[0], words[1]).child(words[2] + namespace(words).arange(length, dtype=np.uint32))


def keys_at(keys: Key, rows: Any) -> Key:
    return Key(keys.words[0][rows], keys.words[1][rows])


def with_mask(batch: Any, mask: Any) -> Any:
    """The batch with one more item: the last of a list, or a dict's "valid"."""
    if not isinstance(batch, Mapping):
        return [*batch, mask] if isinstance(batch, list | tuple) else [batch, mask]
    if "valid" in batch:
        raise ValueError("pad_last=True adds the field 'valid', which the samples have. Rename theirs.")
    return {**batch, "valid": mask}


def padded(items: Sequence[T] | np.ndarray, size: int) -> Any:
    """`items`, repeated from the first on until there are `size`."""
    if isinstance(items, np.ndarray):
        return items[np.arange(size) % len(items)]
    return list(itertools.islice(itertools.cycle(items), size))
