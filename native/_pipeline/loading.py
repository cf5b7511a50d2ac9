"""How each kind of source becomes a host batch: the arrays that the compiled tail is given."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from native._core.keys import Key
from native._pipeline.cut import find_cut
from native._pipeline.decoding import EncodedBatch, NamingSample, ReadSizes
from native._pipeline.graph import Graph
from native._pipeline.job import Job
from native._pipeline.plan import Plan
from native._pipeline.stacking import Stacker
from native._pipeline.workspace import workspace
from native._sources.protocol import ArraySource, EncodedSource, is_indexed

_QUICK = 1 << 21
"""A batch of fewer bytes costs less to gather than to hand to a thread."""


class Selection(NamedTuple):
    """The samples of a job that this process loads."""

    source: Any
    indices: np.ndarray
    fields: Mapping[str, np.ndarray] = {}
    """More fields for the batch, with a row for each index. No step on the host sees them."""
    failed: set[int] | None = None
    """If given, a row whose encoded image fails is added to it, and doesn't fail the batch."""
    planar: bool = False
    """Whether to decode to `(N, C, H, W)`. On a CPU the decoder splits the colours faster than XLA does."""


class Work(NamedTuple):
    """The making of one host batch."""

    tasks: list[tuple[Callable[[], None], int]]
    """Functions that may run side by side, each with the number of samples that it loads."""
    batch: Callable[[], Any]
    """Gives the batch, once they have run."""
    quick: bool = False
    """Whether the consumer had better run them itself."""


class SampleLoader:
    """For any source: calls it for each sample, and runs the host part on that."""

    name = "load"
    thread_safe = False
    gathers = False
    """Whether the source takes an array of indices."""
    chunk = 8
    """The most samples in a task: enough to hide its cost, and few enough for threads to share a batch."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def cut(self, graph: Graph) -> int:
        """How many of the graph's first steps run on the host."""
        return find_cut(graph, samples=self._some_samples)

    def _some_samples(self) -> Iterator[Any]:
        """A few that are spread over the source, for a look at their form."""
        for index in range(0, len(self._source), max(len(self._source) // 16, 1)):
            with NamingSample(index):
                sample = self._sample(self._source, index, Key.of(index))
            yield sample

    def _sample(self, source: Any, index: int, key: Key) -> Any:
        return source[index]

    def work(self, job: Job, selection: Selection, plan: Plan, parts: int) -> Work:
        """`parts` is how many tasks the batch should be split into, at the least."""
        indices, keys = selection.indices.tolist(), job.local_keys().each()
        stacker = Stacker(len(indices), workspace().buffers)

        def load(rows: range) -> None:
            for row in rows:
                with NamingSample(indices[row]):
                    sample = self._sample(selection.source, indices[row], keys[row])
                    sample = plan.host.run(plan.with_colours(sample), keys[row])
                stacker.put(row, indices[row], sample)

        return Work(self._tasks(load, len(indices), parts), stacker.batch)

    def _tasks(self, load: Callable[[range], None], length: int, parts: int) -> list[Any]:
        parts = max(parts, -(-length // self.chunk))
        step = -(-length // parts)
        chunks = [range(at, min(at + step, length)) for at in range(0, length, step)]
        return [(functools.partial(load, rows), len(rows)) for rows in chunks]


class ArrayLoader(SampleLoader):
    """For an `ArraySource`: gathers a batch's rows at once, unless a step can't be compiled.

    Args:
        one_size: whether the images of a batch must still share a size after the steps.
    """

    thread_safe = gathers = True

    def __init__(self, source: ArraySource, one_size: bool) -> None:
        super().__init__(source)
        self._one_size = one_size

    def cut(self, graph: Graph) -> int:
        size = self._source._image_size()
        return find_cut(graph, size, one_size=self._one_size) if size else 0

    def work(self, job: Job, selection: Selection, plan: Plan, parts: int) -> Work:
        if plan.cut:
            return super().work(job, selection, plan, parts)
        source, indices = selection.source, selection.indices
        if plan.sharding is None and (rows := source._device_rows(indices)) is not None:
            return Work([], lambda: rows, quick=True)
        gathered: list[Any] = []

        def gather() -> None:
            gathered.append(source._gather(indices, workspace().buffers))

        return Work([(gather, len(indices))], gathered.pop, len(indices) * source._row_bytes() < _QUICK)


class EncodedLoader(SampleLoader):
    """For an `EncodedSource`: decodes only the pixels that the first steps read, straight into the batch."""

    name = "decode"
    thread_safe = True
    chunk = 64
    """Drawing the windows takes a few hundred NumPy calls for each task, whatever its size."""

    def __init__(self, source: EncodedSource) -> None:
        super().__init__(source)
        self._read_sizes = ReadSizes()

    def cut(self, graph: Graph) -> int:
        return find_cut(graph)

    def work(self, job: Job, selection: Selection, plan: Plan, parts: int) -> Work:
        source, indices, _, failed, planar = selection
        batch = EncodedBatch(source, indices, job.local_keys(), plan.host, self._read_sizes, failed, planar)
        return Work(self._tasks(batch.load, len(indices), parts), batch.arrays)


class StreamLoader(SampleLoader):
    """For a source that yields whole batches, which leaves the host nothing to do."""

    def cut(self, graph: Graph) -> int:
        return 0


def loader_for(source: Any, one_size: bool) -> SampleLoader:
    """The one place where a source's kind is asked."""
    if isinstance(source, ArraySource) and source._reads_batches():
        return ArrayLoader(source, one_size)
    if isinstance(source, EncodedSource) and source._reads_batches():
        return EncodedLoader(source)
    return (SampleLoader if is_indexed(source) else StreamLoader)(source)
