"""Loading samples through the user's `sample_fn`."""

from collections.abc import Callable
from typing import Any

from native._core.fields import image_size
from native._core.keys import Key
from native._pipeline.decoding import with_sample_index
from native._pipeline.job import Job
from native._pipeline.loading import SampleLoader, Selection, Work
from native._pipeline.plan import Plan
from native._pipeline.stacking import Stacker
from native._pipeline.workspace import workspace

_KEY = 2**31 - 2
"""Where the function's key branches off a sample's, clear of the stages' own."""


class SampleFnLoader(SampleLoader):
    """Calls `fn(sample, key)` between the source and the host part."""

    def __init__(self, source: Any, fn: Callable[[Any, Any], Any]) -> None:
        if not callable(fn):
            raise TypeError(f"sample_fn must be a function (sample, key) -> sample, but got {fn!r}.")
        super().__init__(source)
        self._fn = fn

    def _sample(self, index: int, key: Key) -> Any:
        sample = self._fn(self._source[index], key.child(_KEY).to_jax())
        if sample is None:
            raise TypeError("sample_fn returned None. It must return the sample.")
        return sample

    def _sizes_vary(self) -> bool:
        length, sizes = len(self._source), set()
        for index in range(0, length, max(length // 16, 1)):
            with with_sample_index(index):
                sizes.add(image_size(self._sample(index, Key.of(index))))
        return len(sizes) > 1

    def work(self, job: Job, selection: Selection, plan: Plan, parts: int) -> Work:
        indices, keys = selection.indices.tolist(), job.local_keys().each()
        stacker = Stacker(len(indices), workspace().buffers)

        def load(rows: range) -> None:
            for row in rows:
                index, key = indices[row], keys[row]
                with with_sample_index(index):
                    sample = plan.host.run(self._sample(index, key), key)
                stacker.put(row, index, sample)

        return Work(self._tasks(load, len(indices), parts), stacker.batch)
