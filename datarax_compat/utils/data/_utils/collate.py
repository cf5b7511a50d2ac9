"""Samples to batches, by torch's rules. The results are `Tensor`s until they leave the loader."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from PIL import Image

from datarax_compat._real_torch import torch_module
from datarax_compat._tensor import Tensor, as_numpy, is_torch_tensor
from datarax_compat._tensor.creation import tensor
from datarax_compat._tensor.joining import as_stack_of, stack, stack_later
from datarax_compat.utils.data._loader.nested import is_sequence, map_items, with_items
from native._pipeline.stacking import UnequalSamples
from native._pipeline.workspace import workspace

__all__ = ["collate", "default_collate", "default_collate_fn_map", "default_convert"]

_FnMap = dict[Any, Callable[..., Any]]


def _refusal(found: object) -> TypeError:
    is_image = isinstance(found, type) and issubclass(found, Image.Image)
    fix = "End the transform with ToTensor()" if is_image else "Convert it"
    return TypeError(
        "default_collate takes tensors, arrays, numbers, strings, and dicts or lists of them, but found "
        f"{found}. {fix}, or pass a collate_fn."
    )


def _only_torch_holds(value: Any) -> bool:
    """Whether it has a gradient or 8-bit floats, which a `Tensor` lacks."""
    return is_torch_tensor(value) and (
        value.requires_grad or (value.is_floating_point() and value.itemsize == 1)
    )


def _stack(batch: Sequence[Any], *, collate_fn_map: _FnMap | None = None) -> Tensor:
    if (later := stack_later(batch)) is not None:
        return later
    if is_torch_tensor(batch[0]) and any(map(_only_torch_holds, batch)):
        return torch_module().stack(list(batch))
    arrays = [as_numpy(value) for value in batch]
    first = arrays[0]
    if first.dtype.kind in "OSU":
        raise _refusal(f"an array of {first.dtype}")
    for row, array in enumerate(arrays):
        if array.shape != first.shape:
            raise UnequalSamples(
                f"A batch needs samples of equal size, but entry 0 has the shape {first.shape} and entry "
                f"{row} has {array.shape}. Resize or crop them to one (height, width), or pass a collate_fn "
                "that pads.",
                row=row,
            )
    if any(array.dtype != first.dtype for array in arrays):
        return as_stack_of(batch[0], stack([Tensor._wrap(array) for array in arrays]))
    stacked = workspace().buffers.take((len(arrays), *first.shape), first.dtype)
    if first.ndim:
        np.concatenate(arrays, out=stacked.reshape(len(arrays) * len(first), *first.shape[1:]))
    else:
        stacked[:] = arrays
    return as_stack_of(batch[0], Tensor._wrap(stacked))


def _numbers(batch: Sequence[Any], *, collate_fn_map: _FnMap | None = None) -> Tensor:
    array = np.array(batch)
    if array.dtype.kind not in "biufc":
        found = next((value for value in batch if np.asarray(value).dtype.kind not in "biufc"), batch[0])
        raise RuntimeError(
            f"Can't collate {found!r} among numbers. Give every sample a number there, or pass a collate_fn."
        )
    # Where kinds of number are mixed, torch gives 64-bit floats only if the first is a Python float.
    if array.dtype == np.float64 and not isinstance(batch[0], float):
        return tensor(list(batch))
    return Tensor._wrap(array)


def _unchanged(batch: Any, *, collate_fn_map: _FnMap | None = None) -> Any:
    return batch


default_collate_fn_map: _FnMap = {
    Tensor: _stack,
    np.ndarray: _stack,
    (np.bool_, np.number): _numbers,
    float: _numbers,
    int: _numbers,
    str: _unchanged,
    bytes: _unchanged,
    jax.Array: _stack,
}
"""The function for each type of value. Add to it to teach `default_collate` another."""


def collate(batch: Sequence[Any], *, collate_fn_map: _FnMap | None = None) -> Any:
    """Turn a list of samples inside out. Leaves go to `collate_fn_map[type](values, collate_fn_map=...)`."""
    first, functions = batch[0], collate_fn_map or {}
    kind = Tensor if is_torch_tensor(first) and type(first) not in functions else type(first)
    function = functions.get(kind) or next(
        (function for kinds, function in functions.items() if isinstance(first, kinds)), None
    )
    if function is not None:
        return function(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        columns = {key: [sample[key] for sample in batch] for key in first}
        return with_items(first, [collate(column, collate_fn_map=functions) for column in columns.values()])
    if not is_sequence(first):
        raise _refusal(type(first))
    if len(set(map(len, batch))) > 1:
        row = next(row for row, sample in enumerate(batch) if len(sample) != len(first))
        raise UnequalSamples(
            f"A batch needs lists of equal size, but entry 0 has {len(first)} items and entry {row} has "
            f"{len(batch[row])}. Pass a collate_fn, such as lambda batch: tuple(zip(*batch)).",
            row=row,
        )
    items = [collate(column, collate_fn_map=functions) for column in zip(*batch, strict=True)]
    return with_items(first, items, tuples_to_lists=True)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack each field of a list of samples. Tuples become lists; named tuples, dicts and strings are kept.

    >>> default_collate([(1, "a"), (2, "b")])
    [tensor([1, 2]), ('a', 'b')]
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)


def default_convert(data: Any) -> Any:
    """Make each NumPy array of one sample a `Tensor`. A loader with `batch_size=None` uses this."""
    if isinstance(data, np.ndarray | np.generic):
        return data if data.dtype.kind in "OSU" else Tensor._wrap(np.asarray(data))
    return map_items(default_convert, data, tuples_to_lists=True)
