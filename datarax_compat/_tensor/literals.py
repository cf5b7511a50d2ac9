"""Python data as arrays, with the dtypes that torch infers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from datarax_compat._tensor.dtypes import OF_NUMBER, numpy_dtype, promote


def from_data(data: Any, dtype: np.dtype | None) -> np.ndarray:
    """A new array from a number, an array, or nested sequences of those. Python's floats give float32."""
    if hasattr(data, "__array__"):
        array = np.asarray(data)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return array.astype(numpy_dtype(array.dtype) if dtype is None else dtype)
    if isinstance(data, str):
        raise TypeError("A tensor holds numbers, but got a str. Map strings to integers first.")
    found: set[np.dtype] = set()
    plain = _unwrap(data, found)
    if dtype is None:
        dtype = reduce(promote, found) if found else OF_NUMBER[float]
    try:
        return np.array(plain, dtype)
    except OverflowError as error:
        kind = ValueError if dtype == np.int64 else RuntimeError
        raise kind(f"A value does not fit in {dtype}: {error}. Use a wider dtype.") from None
    except ValueError as error:
        raise ValueError(
            f"The sequences of a tensor must be of equal length; pad them first. {error}"
        ) from None


def from_legacy_arguments(arguments: tuple[Any, ...], dtype: np.dtype, sizes: type) -> np.ndarray:
    """What `Tensor(...)`, `FloatTensor(...)` and `.new(...)` make: zeros for sizes, or else the data."""
    if all(isinstance(size, int | np.integer) for size in arguments):
        return np.zeros(arguments or 0, dtype)
    data, *others = arguments
    if others or isinstance(data, float):
        raise TypeError("Expected integer sizes or one sequence of data. For a single number, use tensor().")
    if isinstance(data, sizes):
        return np.zeros(data, dtype)  # type: ignore[call-overload]
    if hasattr(data, "__array__") and (array := np.asarray(data)).dtype == dtype and array.flags.writeable:
        return array
    return from_data(data, dtype)


def _unwrap(data: Any, found: set[np.dtype]) -> Any:
    """`data` with each tensor replaced by its one value. The dtypes met on the way go into `found`."""
    if hasattr(data, "__array__"):
        array = np.asarray(data)
        found.add(numpy_dtype(array.dtype))
        if not hasattr(data, "numel"):
            return array
        if array.size != 1:
            raise ValueError(
                f"A list may hold only one-element tensors, but one has the shape {array.shape}. Use stack()."
            )
        return array.item()
    for kind, dtype in OF_NUMBER.items():
        if isinstance(data, kind):
            found.add(dtype)
            return data
    if isinstance(data, str):
        raise ValueError(f"A tensor holds numbers, but got {data!r}. Map strings to integers first.")
    if not isinstance(data, Sequence):
        raise RuntimeError(
            f"Can't make a tensor from {type(data).__name__}. Pass numbers, sequences or arrays; "
            "for a PIL image, use transforms.functional.pil_to_tensor."
        )
    kinds = set(map(type, data))
    if kinds <= OF_NUMBER.keys():
        found.update(OF_NUMBER[kind] for kind in kinds)
        return list(data)
    if kinds == {list} and (inner := set(map(type, chain.from_iterable(data)))) <= OF_NUMBER.keys():
        found.update(OF_NUMBER[kind] for kind in inner)
        return list(data)
    return [_unwrap(item, found) for item in data]
