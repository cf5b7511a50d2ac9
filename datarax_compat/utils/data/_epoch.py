"""One pass over a loader's data."""

import contextlib
import warnings
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

import native
from datarax_compat._random import like_torch_enabled
from datarax_compat.utils.data import _order
from datarax_compat.utils.data._fetch import Round
from datarax_compat.utils.data._leaving import check_options_apply, with_mask
from datarax_compat.utils.data._skipping import refilled
from datarax_compat.utils.data._state import Place
from datarax_compat.utils.data._streams import fetcher_for
from datarax_compat.utils.data._tasks import Backlog, Result
from datarax_compat.utils.data._utils.collate import default_collate
from datarax_compat.utils.data._whole import Whole
from datarax_compat.utils.data._workers import Pool, Unshippable


class Epoch:
    """A loader's iterator. After an error in one batch it can go on with the next, as torch's can."""

    def __init__(self, loader: Any, resumed: Place | None) -> None:
        self._loader = loader
        like_torch = like_torch_enabled()
        seed, self._backlog, self.place = _order.begin(loader, resumed, like_torch)
        if resumed and self._backlog.error:
            raise self._backlog.error
        self._broken: BaseException | None = None
        self._checked = False
        self._results = _results(
            loader, Round(seed, like_torch, dict(self.place.progress)), self._backlog, self.place
        )
        next(self._results)

    def __iter__(self) -> "Epoch":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._broken is not None:
            raise RuntimeError(
                "This iterator was ended by an earlier error. Start another."
            ) from self._broken
        try:
            result = next(self._results, None)
        except BaseException as error:
            # A copy with no traceback, which would keep this iterator alive.
            self._broken = RuntimeError(f"{type(error).__name__}: {error}")
            raise
        if result is None:
            self.place.over = True
            failure, self._backlog.error = self._backlog.error, None
            raise failure or StopIteration
        self.place.advance(result.task)
        if result.error is not None:
            try:
                raise result.error
            finally:
                del result
        loader = self._loader
        if not self._checked:
            check_options_apply(result.batch, loader._output)
            _check_cache_helps(loader)
            self._checked = True
        if not loader.pad_last:
            return result.batch
        mask = np.arange(loader.batch_size) < result.real_size
        rows = result.task.rows
        return with_mask(
            result.batch, native.to_device(mask if rows is None else mask[rows], "mask", loader.sharding)
        )


def _check_cache_helps(loader: Any) -> None:
    if loader._cache is not None and not len(loader._cache) and not loader._tally.warned:
        loader._tally.warned = True
        warnings.warn(
            "The cache holds nothing after a batch. It keeps the files that the stock datasets decode, and "
            f"{type(loader.dataset).__name__} has decoded none that fits cache_limit. In a dataset of your "
            "own, open images with datasets.folder.default_loader.",
            stacklevel=3,
        )


def _results(loader: Any, round: Round, backlog: Backlog, place: Place) -> Generator[Any, None, None]:
    """None once any workers have started, and then each batch as the user gets it."""
    whole = loader._whole_batches(round.like_torch)
    if whole is not None:
        yield None
    while whole is not None and backlog.first() is not None:
        yield from _whole_batches(loader, whole, round, backlog)
        if not loader.num_workers and not _still_fits(loader, whole):
            whole = loader._whole_batches(round.like_torch)
            if whole is None:
                with contextlib.closing(_by_sample(loader, round, backlog, place)) as rest:
                    next(rest)
                    yield from rest
                return
    if whole is None:
        yield from _by_sample(loader, round, backlog, place)


def _still_fits(loader: Any, whole: Whole) -> bool:
    return whole.is_current() and loader.collate_fn is default_collate


def _whole_batches(loader: Any, whole: Whole, round: Round, backlog: Backlog) -> Iterator[Result]:
    """With no workers, a change to the transform shows in the next batch, as it does in torch."""
    results = whole.results(backlog, round.seed, loader._output, **loader._pipeline_options())
    with contextlib.closing(results):
        while (loader.num_workers or _still_fits(loader, whole)) and (result := next(results, None)):
            backlog.finish(result.task)
            loader._tally.add(result)
            yield result
            del result


def _by_sample(loader: Any, round: Round, backlog: Backlog, place: Place) -> Generator[Any, None, None]:
    recipe = loader._recipe()
    with _workers(loader) as pool:
        workers = loader.num_workers if pool else 1
        if place.progress and place.workers != workers:
            raise ValueError(
                f"Can't resume exactly: {place.workers} worker(s) shared this iterable dataset, but now "
                f"there are {workers}. Use the same num_workers."
            )
        place.workers = workers
        loaded: Any
        if pool:
            loaded = pool.run(
                round, iter(backlog), loader.prefetch_factor, loader.timeout, loader.in_order, place.turn
            )
            next(loaded)
        else:
            loaded = _in_process(loader, round, backlog)
        with contextlib.closing(loaded):
            yield None
            results = _noted(loaded, backlog, place, loader)
            if recipe.skips:
                results = refilled(results, recipe, fetcher_for(recipe, round), loader.skipped)
            private = bool(pool and not recipe.skips) or loader.collate_fn is default_collate
            for result in results:
                yield _on_device(loader, result, private)


def _on_device(loader: Any, result: Result, private: bool) -> Result:
    if result.error is not None:
        return result
    try:
        return result._replace(batch=loader._exit(result.batch, private))
    except Exception as error:
        return result._replace(error=error)


def _noted(
    loaded: Iterator[tuple[int, Result]], backlog: Backlog, place: Place, loader: Any
) -> Iterator[Result]:
    for worker, result in loaded:
        backlog.finish(result.task)
        loader._tally.add(result)
        if result.note is not None:
            place.progress[worker] = result.note
            place.turn = (worker + 1) % place.workers
        yield result


def _in_process(loader: Any, round: Round, backlog: Backlog) -> Iterator[tuple[int, Result]]:
    fetch = fetcher_for(loader._recipe(), round)
    for task in backlog:
        if (result := fetch(task)) is None:
            return
        yield 0, result


@contextlib.contextmanager
def _workers(loader: Any) -> Iterator[Pool | None]:
    """The loader's idle persistent workers, or new ones; or None where the work stays in this process."""
    pool, loader._pool = loader._pool, None
    if pool is None and loader.num_workers and not loader._unshippable:
        try:
            pool = Pool(loader._recipe(), loader.num_workers, loader._server)
        except Unshippable as error:
            loader._unshippable = str(error)
            _warn_of_no_workers(loader)
    try:
        yield pool
    finally:
        if pool and pool.alive and loader.persistent_workers and loader._pool is None:
            loader._pool = pool
        elif pool:
            pool.close()


def _warn_of_no_workers(loader: Any) -> None:
    lost = [name for name in ("worker_init_fn", "timeout") if getattr(loader, name)]
    lost += ["torch's draws for each worker"] if like_torch_enabled() else []
    warnings.warn(
        f"{type(loader.dataset).__name__} can't go to worker processes, because {loader._unshippable}. It "
        f"loads in the main process, up to {loader.num_workers} times "
        f"slower{', and without ' if lost else ''}{' or '.join(lost)}. To mend this, open files and "
        "connections on first use in __getitem__, not in __init__.",
        stacklevel=8,
    )
