"""A stock dataset with stock transforms, as a `Pipeline`: no Python runs for a sample beyond decoding."""

import collections
import contextlib
import operator
from collections.abc import Generator, Iterator
from typing import Any

import jax
import numpy as np

import native
from datarax_compat._chains import Chain, Kind, Output, Steps
from datarax_compat._stock import StockData
from datarax_compat.utils.data._tasks import Backlog, Result, Task
from datarax_compat.utils.data.dataset import Subset

_DEVICE_BYTES = 256 << 20
"""A dataset up to this size, as CIFAR is, stays on an accelerator, so a batch sends only indices."""
_pair = operator.itemgetter("image", "label")


class NeedsSamples(Exception):
    """The loader has to call the dataset for each sample. Its message says why."""


class Whole:
    """What a dataset holds at one moment, and the chain that its transform translates to.

    Raises:
        NeedsSamples: the dataset or its transform has code of the user's in it.
    """

    def __init__(self, dataset: Any, cache: native.ImageCache | None) -> None:
        self._cache = cache
        subsets = []
        while type(dataset) is Subset:
            subsets.append(dataset.indices)
            dataset = dataset.dataset
        data = dataset._stock_data() if hasattr(type(dataset), "_stock_data") else None
        if data is None:
            raise NeedsSamples(f"{type(dataset).__name__} loads its samples with code of its own")
        if dataset.target_transform is not None:
            raise NeedsSamples("the dataset has a target_transform")
        self.steps = Steps(dataset.transform)
        chain = self.steps.chain(0, Kind.PIL) if dataset.transform is not None else "there is none"
        if not isinstance(chain, Chain):
            raise NeedsSamples(f"the transform doesn't translate: {chain}")
        self.chain = chain
        self.data: StockData = data
        self._dataset = dataset
        self._selection: np.ndarray | None = None
        for indices in reversed(subsets):
            chosen = np.asarray(indices if len(indices) else [], np.int64)
            self._selection = chosen if self._selection is None else self._selection[chosen]
        self._pipeline: tuple[Any, native.Pipeline] | None = None

    def is_current(self) -> bool:
        dataset = self._dataset
        return (
            dataset.transform is self.steps.transform
            and self.steps.watch.holds()
            and not dataset.target_transform
        )

    def inherit(self, older: "Whole") -> None:
        """Take over the last epoch's pipeline, and so its buffers, if its chain and data are the same."""
        new, old = self.data, older.data
        if new.images is None or old.images is None:
            same = new.paths == old.paths
        else:
            # A copy on an accelerator would miss an edit to the dataset's array.
            same = new.images.__array_interface__ == old.images.__array_interface__ and not _on_accelerator()
        if same and self.chain is older.chain and np.array_equal(new.labels, old.labels):
            self._pipeline = older._pipeline

    def pipeline(self, output: Output, *, subset: bool = False, **options: Any) -> native.Pipeline:
        """With `subset`, its source has only the samples that the dataset's `Subset`s select."""
        images, paths, labels = self.data.images, self.data.paths, np.asarray(self.data.labels, np.int64)
        if subset and self._selection is not None:
            images = None if images is None else images[self._selection]
            paths = paths and [paths[index] for index in self._selection]
            labels = labels[self._selection]
        source: Any
        if paths is None:
            arrays: dict[str, Any] = {"image": images, "label": labels}
            if self._lives_on_device(output):
                arrays = {
                    name: native.to_device(array, f"The dataset's {name}") for name, array in arrays.items()
                }
            source = native.MemorySource(arrays)
        else:
            source = native.ImageFileSource(paths, labels, cache=self._cache)
        return native.Pipeline(
            source, [self.chain.operator, *output.stages()], sharding=output.sharding, **options
        )

    def results(
        self, backlog: Backlog, seed: int, output: Output, **options: Any
    ) -> Generator[Result, None, None]:
        """The undone tasks' batches, up to and including the first that fails."""
        if self._pipeline is None or self._pipeline[0] != (output, options):
            self._pipeline = (output, options), self.pipeline(output, order=lambda epoch: (), **options)
        task = backlog.first()
        if task is None:
            return
        taken: collections.deque[Task] = collections.deque()
        batches = self._pipeline[1].load(self._indices(backlog, taken), seed=seed, start=task.start)
        # With no threads to keep the cores busy, the next program runs while Python prepares the one after.
        # A native operator's parameters may change with each step, so it is never run early.
        early = not self.steps.watch.has_operators and (self.data.images is not None or _on_accelerator())
        ready: collections.deque[Result] = collections.deque()
        with contextlib.closing(batches):
            try:
                for batch in batches:
                    ready.append(Result(taken.popleft(), list(_pair(batch))))
                    del batch
                    if len(ready) > early:
                        yield ready.popleft()
            except TimeoutError as error:
                raise RuntimeError(f"DataLoader timed out. {error}") from None
            except Exception as error:
                ready.append(Result(taken[0], error=error))
        while ready:
            yield ready.popleft()

    def explain(self) -> native.Explanation | None:
        return self._pipeline[1].explain() if self._pipeline else None

    def _lives_on_device(self, output: Output) -> bool:
        images = self.data.images
        return (
            images is not None
            and images.nbytes <= _DEVICE_BYTES
            and output.sharding is None
            and _on_accelerator()
        )

    def _indices(self, backlog: Backlog, taken: collections.deque[Task]) -> Iterator[Any]:
        for task in backlog:
            taken.append(task)
            yield task.indices if self._selection is None else self._selection[np.asarray(task.indices)]


def _on_accelerator() -> bool:
    return jax.default_backend() != "cpu"
