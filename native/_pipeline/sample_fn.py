"""Loading samples through the user's `sample_fn`."""

from collections.abc import Callable
from typing import Any

from native._core.keys import Key
from native._pipeline.loading import SampleLoader

_KEY = 2**31 - 2
"""Where the function's key branches off a sample's, clear of the stages' own."""


class SampleFnLoader(SampleLoader):
    """Calls `fn(sample, key)` between the source and the host part."""

    def __init__(self, source: Any, fn: Callable[[Any, Any], Any]) -> None:
        if not callable(fn):
            raise TypeError(f"sample_fn must be a function (sample, key) -> sample, but got {fn!r}.")
        super().__init__(source)
        self._fn = fn

    def _sample(self, source: Any, index: int, key: Key) -> Any:
        sample = source[index]
        # The function may assign into the dict, which the source can give again.
        sample = self._fn(dict(sample) if type(sample) is dict else sample, key.child(_KEY).to_jax())
        if sample is None:
            raise TypeError("sample_fn returned None. It must return the sample.")
        return sample
