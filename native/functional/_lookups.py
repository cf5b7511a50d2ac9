"""Conversions of a pending image's values, each recorded by running it on a table of the 256 levels."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from native import kernels
from native.functional._planes import Planes
from native.functional._recording import Form, are_numbers, call_of
from native.host._pending.image import PendingImage
from native.host._pending.steps import split_lookup

_PLAIN = frozenset({int, float})


def converted(
    image: PendingImage, label: str, change: Callable[..., np.ndarray], *arguments: Hashable
) -> PendingImage | None:
    """The image after `change(values, *arguments)`, a pure function that treats each value by itself.

    It is None where that has to run at once.
    """
    if (parts := split_lookup(image)) is None:
        return None
    lookup = parts[1].mapped(label, (label, change, arguments), change, *arguments)
    return None if lookup is None else parts[0].then(lookup)


def _numbers(values: Any) -> tuple[Any, ...]:
    """As a tuple of what can't change later."""
    if type(values) in (list, tuple) and _PLAIN.issuperset(map(type, values)):
        return tuple(values)
    array = np.asarray(values)
    is_flat = array.dtype.kind in "iuf" and (array.ndim <= 1 or array.shape[1:] == (1, 1))
    return tuple(array.ravel().tolist()) if is_flat else ()


def normalized(image: PendingImage, mean: Any, std: Any) -> PendingImage | None:
    """As `converted`, for `normalize`, which can also wait on floats that are no longer levels."""
    if not (type(mean) is type(std) is tuple and _PLAIN.issuperset(map(type, mean + std))):
        mean, std = _numbers(mean), _numbers(std)
    if not (mean and std):
        return None
    if (result := converted(image, "Normalize", kernels.normalize, mean, std)) is not None:
        return result
    channels = image.shape[2]
    fits = image.dtype == np.float32 and {len(mean), len(std)} <= {1, channels} and are_numbers(*mean, *std)
    if not (fits and np.float32(std).all()):
        return None
    numbers = (*mean * (channels // len(mean)), *std * (channels // len(std)))
    form = Form(image.shape, image.dtype, False)
    return image.then(call_of("Normalize", normalize_by_numbers, form, "pixel", (), numbers))


def normalize_by_numbers(image: Planes, *numbers: Any) -> Planes:
    half = len(numbers) // 2
    return image.replace(kernels.normalize(image.data, numbers[:half], numbers[half:]))
