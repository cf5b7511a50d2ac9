"""torch's DataLoader, which yields `jax.Array`s."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypeVar

from jax.sharding import NamedSharding

import native
from datarax_compat._chains import Output
from datarax_compat._random import like_torch_enabled
from datarax_compat.utils.data import _arguments, _order, _state
from datarax_compat.utils.data._epoch import Epoch
from datarax_compat.utils.data._explain import Report, Tally, explain
from datarax_compat.utils.data._fetch import Recipe
from datarax_compat.utils.data._leaving import Exit
from datarax_compat.utils.data._native import to_pipeline
from datarax_compat.utils.data._skipping import Skipped
from datarax_compat.utils.data._utils.collate import default_collate, default_convert
from datarax_compat.utils.data._utils.worker import get_worker_info
from datarax_compat.utils.data._whole import NeedsSamples, Whole
from datarax_compat.utils.data._workers import Pool, Server, warm_up
from datarax_compat.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_T_co = TypeVar("_T_co", covariant=True)
_FIXED = frozenset(
    {"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"}
    | {"channels_last", "dtype", "pad_last", "sharding", "on_error", "cache", "cache_limit"}
)


class DataLoader(Generic[_T_co]):
    """Batches of a dataset, as `jax.Array`s in torch's layout.

    >>> from datarax_compat.utils.data import DataLoader
    >>> [batch.tolist() for batch in DataLoader(range(5), batch_size=2)]
    [[0, 1], [2, 3], [4]]

    A stock dataset with stock transforms is decoded on threads and transformed by one compiled program. Any
    other dataset is called for each sample, in `num_workers` processes. A sample's draws depend on the seed,
    the epoch and its place in the epoch, and not on `num_workers` or `batch_size`.

    The arguments up to `in_order` are torch's. `pin_memory`, `pin_memory_device` and
    `multiprocessing_context` have no meaning here: batches arrive on JAX's default device, and workers have
    one way of starting.

    Args:
        num_workers: processes for the user's own code, or threads for stock work. With 0, stock work takes a
            thread for each core, and the user's code runs in the main process.
        channels_last: yield images as `(N, H, W, C)`.
        dtype: yield float images in this dtype, such as `jax.numpy.bfloat16`.
        pad_last: fill the last batch by repeating its samples. Every batch then has one more item, or the
            field "valid": a `(N,)` mask that is False for the filling.
        sharding: a `NamedSharding` that splits the batch axis. `batch_size` is then the global one.
        on_error: "skip" leaves out the samples that fail to load, with a warning, and keeps batches full.
        cache: "memory" or a directory, in which to keep a stock dataset's decoded images.
        cache_limit: the most bytes to cache. The rest is decoded as usual.

    Attributes:
        skipped: the `(index, reason)` of each sample that the latest epoch has skipped.
    """

    # Subclasses written for torch clear this, by its mangled name, to replace the sampler.
    __initialized = False
    _server: Server | None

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
        channels_last: bool = False,
        dtype: Any = None,
        pad_last: bool = False,
        sharding: NamedSharding | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        cache: str | os.PathLike[str] | None = None,
        cache_limit: int | None = None,
    ) -> None:
        self._iterable = _arguments.is_iterable(dataset)
        _arguments.check_workers(
            num_workers, timeout, prefetch_factor, persistent_workers, multiprocessing_context
        )
        _arguments.check_order(self._iterable, batch_size, shuffle, sampler, batch_sampler, drop_last)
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
        self.multiprocessing_context = multiprocessing_context
        self.generator = generator
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self.channels_last = bool(channels_last)
        self.dtype = _arguments.float_dtype(dtype)
        self.pad_last = bool(pad_last)
        self.sharding = sharding
        self.on_error = on_error
        self.cache = cache
        self.cache_limit = cache_limit
        self.skipped: list[Skipped] = []
        _arguments.check_extras(self)
        self._output = Output(self.channels_last, self.dtype, sharding)
        self._forget()
        self._image_cache()
        self.__initialized = True
        if num_workers and self._whole_batches(like_torch_enabled()) is None:
            self._server = warm_up()

    def _forget(self) -> None:
        """Set all that belongs to this process and this run."""
        self._exit = Exit(self._output)
        self._whole: Whole | None = None
        self._why_samples = ""
        self._server = None
        self._pool: Pool | None = None
        self._unshippable = ""
        self._cache: native.ImageCache | None = None
        self._tally = Tally()
        self._seed = 0
        self._place: _state.Place | None = None
        self._resumes = False

    def __getstate__(self) -> dict[str, Any]:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        clone._forget()
        return vars(clone)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(
                f"{name} can't be set once the {type(self).__name__} is made. Make another loader."
            )
        super().__setattr__(name, value)

    def __len__(self) -> int:
        if not self._iterable:
            return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
        full, rest = divmod(len(self.dataset), self.batch_size or 1)
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        if self.timeout and not self.num_workers:
            raise AssertionError(
                "timeout is for workers, but num_workers is 0. Leave it out, or set num_workers."
            )
        if self.num_workers and self.prefetch_factor == 0:
            raise AssertionError("prefetch_factor must be at least 1, or workers would have nothing to do.")
        self.skipped = []
        epoch = Epoch(self, self._place if self._resumes else None)
        self._place, self._resumes = epoch.place, False
        return epoch

    def to_native(self) -> native.Pipeline:
        """The `Pipeline` for this loader's batches, with a pair as `{"image": ..., "label": ...}`.

        For a stock dataset and stock transforms it has their source and operators, and an order and draws of
        its own, seeded from the loader's generator. For any other its source is this loader.
        """
        return to_pipeline(self)

    def explain(self) -> Report:
        """What runs on the host and what is jitted, the time in each, and what keeps it from a faster way.

        The figures come from the batches so far. If there are none, a map-style loader first loads one.
        """
        return explain(self)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was yielded, as plain JSON values."""
        if like_torch_enabled() or not self.in_order:
            raise RuntimeError(
                "This loader can't resume exactly: with like_torch=True or in_order=False, a batch depends "
                "on what the workers did before it. Leave that option out."
            )
        return _state.dump(self._settings(), _state.generators_of(self), self._place)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Have the next loop go on from the batch after the one at which `state_dict` was taken.

        It also sets the generators that later epochs draw from, the one of `manual_seed` among them.
        """
        self._place = _state.load(state_dict, self._settings(), _state.generators_of(self))
        self._resumes = True

    def _settings(self) -> dict[str, Any]:
        length = None
        with contextlib.suppress(TypeError):
            length = len(self.dataset)
        return {"dataset length": length, "batch_size": self.batch_size, "iterable": self._iterable}

    def _image_cache(self) -> native.ImageCache | None:
        if self._cache is None and self.cache is not None:
            self._cache = native.ImageCache(self.cache, self.cache_limit)
        return self._cache

    def _draw_seed(self, like_torch: bool) -> int:
        if not (like_torch and self._pool):
            self._seed = _order.draw_seed(self.generator)
        return self._seed

    def _recipe(self) -> Recipe:
        return Recipe(
            dataset=self.dataset,
            collate_fn=self.collate_fn,
            batched=self.batch_sampler is not None,
            iterable=self._iterable,
            batch_size=self.batch_size,
            drop_last=self.drop_last,
            pad_last=self.pad_last,
            skips=self.on_error == "skip",
            worker_init_fn=self.worker_init_fn,
            cache=self._image_cache(),
        )

    def _pipeline_options(self) -> dict[str, Any]:
        return {
            "prefetch": self.prefetch_factor or 2,
            "num_threads": self.num_workers or None,
            "timeout": self.timeout or None,
        }

    def _whole_batches(self, like_torch: bool) -> Whole | None:
        """The way to run without calling the dataset, or None with the reason in `_why_samples`."""
        obstacles = {
            "like_torch=True follows torch's draws sample by sample": like_torch,
            "batch_size=None makes no batches": self.batch_sampler is None,
            "the loader has a collate_fn": self.collate_fn is not default_collate,
            "the loader has a worker_init_fn": self.worker_init_fn and self.num_workers,
            'on_error="skip" refills batches sample by sample': self.on_error == "skip",
        }
        older, self._whole = self._whole, None
        self._why_samples = next((reason for reason, holds in obstacles.items() if holds), "")
        try:
            self._whole = None if self._why_samples else Whole(self.dataset, self._image_cache())
        except NeedsSamples as error:
            self._why_samples = str(error)
        if self._whole and older:
            self._whole.inherit(older)
        return self._whole
