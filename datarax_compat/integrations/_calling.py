"""Calling a transform on another library's sample, as a loader's `__getitem__` would."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

import native
from datarax_compat._chains import BuiltinTransform, Kind, TranslationCache
from datarax_compat._random import SampleScope, Seeds, scope
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.utils.data._loader.nested import map_items
from datarax_compat.utils.data._loader.order.seeding import libraries_kept
from native import host
from native._pipeline.pending import lazy_images
from native._pipeline.workspace import hold_workspace
from native.functional import Planes

_libraries_lock = threading.RLock()
"""`random` and `np.random` have one state for all threads."""


class Caller:
    """A transform's results for a key. Those of a chain that ends in a tensor may still be pending."""

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        if isinstance(transform, native.Operator):
            raise TypeError(f"{type(transform).__name__} is a native operator. Use native.integrations.")
        if isinstance(transform, type) or not callable(transform):
            raise TypeError(f"transform must be a Compose, a transform or a function, but got {transform!r}.")
        self._transform = transform
        self._translations = TranslationCache()
        self._scope = SampleScope(owns_libraries=True)
        self._workspace = hold_workspace()

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self._transform,)

    def on_image(self, value: Any, key: native.Key) -> Any:
        """uint8 pixels go in as the PIL image that a dataset would give, unless the first step takes none."""
        is_pixels = isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim in (2, 3)
        if not is_pixels or (pixels := np.atleast_3d(value)).shape[2] > 4:
            return self(value, key)
        if isinstance(self._transform, BuiltinTransform):
            first = self._translations.steps_of(self._transform).steps[:1]
            if any(Kind.PIL not in step._takes for step in first if isinstance(step, BuiltinTransform)):
                return self(value, key)
        result = self._keyed(Planes.of(pixels), key)
        return self._called(host.from_pixels(pixels), key) if result is None else result

    def __call__(self, value: Any, key: native.Key) -> Any:
        result = self._keyed(value, key)
        return self._called(value, key) if result is None else result

    def _keyed(self, value: Any, key: native.Key) -> Any:
        """A chain that is wholly built in draws from the key, as whole batches do, and needs no lock."""
        if not isinstance(self._transform, BuiltinTransform):
            return None
        steps = self._translations.steps_of(self._transform)
        return None if steps.ends_in_torchvision else steps.keyed(value, key.words)

    def _called(self, value: Any, key: native.Key) -> Any:
        outer = scope.sample
        with _libraries_lock, libraries_kept(), lazy_images():
            self._scope.enter(Seeds.of(key.words))
            try:
                return self._transform(value)
            finally:
                scope.sample = outer


def to_numpy(value: Any) -> Any:
    """With arrays for tensors and PIL images, through dicts, lists and tuples."""
    if isinstance(value, Tensor):
        return as_numpy(value)
    return np.asarray(value) if isinstance(value, Image.Image) else map_items(to_numpy, value)
