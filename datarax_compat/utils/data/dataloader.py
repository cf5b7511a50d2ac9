"""torch's DataLoader, which yields `jax.Array`s."""

import dataclasses
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal

from jax.sharding import NamedSharding
from typing_extensions import TypeVar

import native
from datarax_compat._chains import Output
from datarax_compat._random import like_torch_enabled
from datarax_compat.utils.data._block_sampler import prepare_for_shards
from datarax_compat.utils.data._loader import arguments
from datarax_compat.utils.data._loader.explain.report import Report, explain
from datarax_compat.utils.data._loader.iterator import EpochIterator
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order.positions import Positions
from datarax_compat.utils.data._loader.output import kinds
from datarax_compat.utils.data._loader.routes.session import Session
from datarax_compat.utils.data._loader.routes.skipping import Skipped
from datarax_compat.utils.data._loader.to_pipeline import to_pipeline
from datarax_compat.utils.data._utils.collate import default_collate, default_convert
from datarax_compat.utils.data._utils.worker import get_worker_info
from datarax_compat.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_T_co = TypeVar("_T_co", covariant=True, default=Any)
_FIXED = frozenset(
    {"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"}
    | {"channels_last", "dtype", "pad_last", "sharding", "on_error", "cache", "cache_limit"}
    | {"return_tensors"}
)


class _Base:
    """The loader gains torch's as a base later, which Python allows only if that changes no layout."""


class DataLoader(_Base, Generic[_T_co]):
    """Batches of a dataset, as `jax.Array`s in torch's layout.

    >>> from datarax_compat.utils.data import DataLoader
    >>> [batch.tolist() for batch in DataLoader(range(5), batch_size=2)]
    [[0, 1], [2, 3], [4]]

    A built-in dataset with built-in transforms is decoded on threads and transformed by one compiled program.
    Any other dataset is called for each sample, in `num_workers` processes. A sample's draws depend on the
    seed, the rank, the epoch and its position in the epoch, and not on `num_workers` or `batch_size`.

    The arguments up to `in_order` are torch's. `pin_memory` has a meaning only with `return_tensors="pt"`,
    and `pin_memory_device` has none, as in torch.

    Args:
        num_workers: processes for the user's own code, or threads for built-in work. With 0, built-in work
            takes a thread for each core, and the user's code runs in the main process.
        multiprocessing_context: how workers start. The default is "fork" on Linux, and "spawn" elsewhere.
        return_tensors: "jax" for `jax.Array`s on the default device, "np" for NumPy arrays, or "pt" for
            torch's tensors. The last two are computed on the CPU, and keep 64-bit dtypes. The default is the
            class's attribute of this name, which is "jax" unless a subclass sets another.
        channels_last: yield images as `(N, H, W, C)`.
        dtype: yield float images in this dtype, such as `jax.numpy.bfloat16`.
        pad_last: fill the last batch by repeating its samples. Every batch then has one more item, or the
            field "valid": a `(N,)` mask that is False for the filling.
        sharding: a `NamedSharding` that splits the batch axis. `batch_size` is then the global one.
        on_error: "skip" leaves out the samples that fail to load, with a warning, and keeps batches full.
        cache: "memory" or a directory, in which to keep a built-in dataset's decoded images.
        cache_limit: the most bytes to cache. The rest is decoded as usual.

    Attributes:
        skipped: the `(index, reason)` of each sample that the latest epoch has skipped.
    """

    # Subclasses written for torch clear this, by its mangled name, to replace the sampler.
    __initialized = False
    return_tensors: str = "jax"
    # This hides a property of torch's loader.
    multiprocessing_context: Any = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        return_tensors: Literal["jax", "np", "pt"] | None = None,
        channels_last: bool = False,
        dtype: Any = None,
        pad_last: bool = False,
        sharding: NamedSharding | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        cache: str | os.PathLike[str] | None = None,
        cache_limit: int | None = None,
    ) -> None:
        self._iterable = arguments.is_iterable(dataset)
        arguments.check_workers(
            num_workers, timeout, prefetch_factor, persistent_workers, multiprocessing_context
        )
        arguments.check_order(self._iterable, batch_size, shuffle, sampler, batch_sampler, drop_last)
        if sampler is None and not self._iterable:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(() if sampler is None else sampler, batch_size, drop_last)
        self.dataset = dataset
        self.batch_size = batch_size
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.pin_memory = pin_memory
        self.drop_last = drop_last
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self.return_tensors = type(self).return_tensors if return_tensors is None else return_tensors
        self.channels_last = bool(channels_last)
        self.dtype = arguments.float_dtype(dtype)
        self.pad_last = bool(pad_last)
        self.sharding = sharding
        self.on_error = on_error
        self.cache = cache
        self.cache_limit = cache_limit
        self.skipped: list[Skipped] = []
        arguments.check_extras(self._options(), on_error, cache, cache_limit)
        arguments.agree_on_order(self._options())
        prepare_for_shards(self._options())
        self._reset_runtime_state()
        self._session.open_cache()
        self.__initialized = True

    def _options(self) -> Options:
        return Options(
            dataset=self.dataset,
            iterable=self._iterable,
            batch_size=self.batch_size,
            sampler=self.sampler,
            batch_sampler=self.batch_sampler,
            drop_last=self.drop_last,
            collate_fn=self.collate_fn,
            generator=self.generator,
            num_workers=self.num_workers,
            prefetch_factor=self.prefetch_factor or 2,
            persistent_workers=self.persistent_workers,
            worker_init_fn=self.worker_init_fn,
            multiprocessing_context=self.multiprocessing_context,
            timeout=self.timeout,
            in_order=self.in_order,
            return_tensors=self.return_tensors,
            pin_memory=self.pin_memory,
            output=Output(self.channels_last, self.dtype, self.sharding),
            pad_last=self.pad_last,
            skips=self.on_error == "skip",
            like_torch=like_torch_enabled(),
        )

    def _reset_runtime_state(self) -> None:
        """Set all that belongs to this process and this run."""
        options = self._options()
        self._session = Session(options, self.cache, self.cache_limit)
        self._positions = Positions(options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_session", "_positions")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset_runtime_state()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(
                f"{name} can't be set once the {type(self).__name__} is made. Make another loader."
            )
        super().__setattr__(name, value)

    def __len__(self) -> int:
        if self._iterable:
            self._session.promised = len(self.dataset)
        return self._options().count_batches()

    def __iter__(self) -> Iterator[Any]:
        if self.timeout and not self.num_workers:
            raise AssertionError(
                "timeout is for workers, but num_workers is 0. Leave it out, or set num_workers."
            )
        if self.num_workers and self.prefetch_factor == 0:
            raise AssertionError("prefetch_factor must be at least 1, or workers would have nothing to do.")
        self.skipped = []
        options = dataclasses.replace(self._options(), evens_ranks=not self._positions.resumes_old_epoch)
        order, config = self._positions.start_epoch(options, self._session.has_idle_workers)
        with kinds.computing(self.return_tensors):
            return EpochIterator(options, self._session, order, config, self._positions.carry, self.skipped)

    def to_native(self) -> native.Pipeline:
        """The `Pipeline` for this loader's batches, with a pair as `{"image": ..., "label": ...}`.

        For a built-in dataset and built-in transforms it has their source and operators, and an order and
        draws of its own, seeded from the loader's generator. For any other its source is this loader.
        """
        if self.return_tensors != "jax":
            raise ValueError(
                f'A Pipeline gives jax.Arrays. Leave out return_tensors="{self.return_tensors}".'
            )
        return to_pipeline(self, self._options(), self._session.open_cache())

    def explain(self) -> Report:
        """What runs on the host and what is jitted, the time in each, and what keeps it from a faster way.

        The figures come from the batches so far. If there are none, a map-style loader first loads one.
        """
        with kinds.computing(self.return_tensors):
            return explain(self._options(), self._session)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded, as plain JSON values.

        Raises:
            RuntimeError: the loader couldn't resume exactly from here.
        """
        return self._positions.dump(self._options())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Have the next loop go on from the batch after the one at which `state_dict` was taken.

        It also sets the generators that later epochs draw from, the one of `manual_seed` among them.

        Args:
            strict: whether it is an error if the sampler or the stream doesn't give its order again. That
                shows here, or when the loop starts. With False, the loop goes on from the same count in the
                new order, so this one epoch may repeat some samples and miss others.
        """
        self._positions.load(self._options(), state_dict, strict)
        # Persistent workers have drawn on, and their copies of the dataset may have changed.
        self._session.close_pool()
