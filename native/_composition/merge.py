"""Merging the outputs of operators that all took one input. Only the fields that they wrote are merged."""

import functools
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from native._core.fields import Blend, Views, expose, has_levels, is_wrapped, structure_of, wrap_like
from native._core.modes import Mode
from native.functional import Planes
from native.kernels import Array, namespace


class Merge(NamedTuple):
    """The settings of a merge."""

    how: str
    """One of the config's merges, "weighted", "max" or "min"."""
    axis: int | None = None
    weights: Any = None

    @property
    def keeps_outputs_apart(self) -> bool:
        return self.how in ("stack", "dict") or (self.how == "concat" and self.axis == 0)


def untouched(before: Any, after: Any) -> bool:
    old, new = jax.tree.leaves(before), jax.tree.leaves(after)
    return structure_of(before) == structure_of(after) and all(map(operator.is_, old, new))


_ABSENT = object()


def _walk(
    before: Any, afters: list[Any], path: str, written: Collection[Any], combine: Callable[..., Any]
) -> Any:
    """`before`, with `combine(path, before, afters)` in place of each leaf that an operator wrote.

    An output that lacks a field of the input counts as leaving it alone. A new field is merged among the
    outputs that have it.
    """
    if all(isinstance(after, Mapping) for after in afters):
        old = before if isinstance(before, Mapping) else {}
        result = {}
        for name in dict.fromkeys(name for mapping in (old, *afters) for name in mapping):
            was = old.get(name, _ABSENT)
            values = [after.get(name, was) for after in afters]
            present = [value for value in values if value is not _ABSENT]
            if name not in written and all(untouched(was, value) for value in values):
                result[name] = was
            elif len(present) == 1 < len(values):
                result[name] = present[0]
            elif len(present) < len(values):
                raise ValueError(
                    f"Only {len(present)} of the {len(values)} operators give the new field "
                    f"sample{path}[{name!r}]. Let one of them write it, or all."
                )
            else:
                result[name] = _walk(was, values, f"{path}[{name!r}]", (), combine)
        return result
    structures = {structure_of(after, is_leaf=is_wrapped) for after in afters}
    if len(structures) > 1:
        raise ValueError(f"The operators give different structures for sample{path}: {structures}.")
    structure = structures.pop()
    if jax.tree_util.treedef_is_leaf(structure):
        return combine(path, before, afters)
    columns = zip(*map(structure.flatten_up_to, afters), strict=True)
    same = structure_of(before, is_leaf=is_wrapped) == structure
    olds = structure.flatten_up_to(before) if same else [_ABSENT] * structure.num_leaves
    return structure.unflatten(
        old if all(untouched(old, value) for value in values) else combine(f"{path}[{at}]", old, list(values))
        for at, (old, values) in enumerate(zip(olds, columns, strict=True))
    )


def merge_outputs(
    merge: Merge,
    before: Any,
    afters: list[Any],
    labels: Sequence[str],
    written: Collection[Any],
    active: list[Any] | None,
    mode: Mode,
) -> Any:
    """Merge `afters`. `written` names fields known to be written; `active` says which outputs count."""

    def combine(path: str, old: Any, values: list[Any]) -> Any:
        if merge.how == "dict":
            return {f"op_{index}": value for index, value in enumerate(values)}
        old = None if old is _ABSENT else old
        return mode.each(functools.partial(_combine_levels, merge, path, labels), values, old, active)

    return _walk(before, afters, "", written, combine)


def merge_with(
    fn: Callable[[list[Any]], Any], before: Any, afters: list[Any], written: Collection[Any], mode: Mode
) -> Any:
    """Merge with the user's function, which sees only the written fields."""
    if not all(isinstance(value, Mapping) for value in (before, *afters)):
        return mode.each(lambda outputs: fn(expose(outputs)), afters)
    names = {
        name
        for after in afters
        for name, value in after.items()
        if name in written or not untouched(before.get(name, _ABSENT), value)
    }

    def one(outputs: list[Any]) -> Any:
        merged = fn([expose(output) for output in outputs])
        if not isinstance(merged, Mapping):
            raise TypeError(
                f"merge_fn must return a dict of merged fields, but returned {type(merged).__name__}."
            )
        return merged

    parts = [
        {name: value for name, value in {**before, **after}.items() if name in names} for after in afters
    ]
    return {**before, **mode.each(one, parts)} if names else before


def _combine_levels(merge: Merge, path: str, labels: Sequence[str], values: list[Any], *rest: Any) -> Any:
    """As `_combine`. Floats made of uint8 images are marked, so that `ToTensor` still scales them."""
    result = _combine(merge, path, labels, values, *rest)
    are_levels = all(has_levels(value if is_wrapped(value) else _as_array(value)) for value in values)
    if not are_levels or len(result.shape) < 2 or not jax.dtypes.issubdtype(result.dtype, np.floating):
        return result
    return Blend(result, all(value.pillow for value in values if isinstance(value, Planes | Blend)))


def _as_array(value: Any) -> Array:
    return namespace(value).asarray(value)


def _combine(merge: Merge, path: str, labels: Sequence[str], values: list[Any], old: Any, active: Any) -> Any:
    xp = namespace(*jax.tree.leaves((values, active, merge.weights)))
    arrays = [xp.asarray(expose(value)) for value in values]
    axis = _axis(merge, arrays[0].ndim, path)
    shapes = [
        [n for at, n in enumerate(array.shape, 1) if merge.how != "concat" or at != axis] for array in arrays
    ]
    for label, array, shape in zip(labels, arrays, shapes, strict=True):
        if shape != shapes[0] or array.ndim != arrays[0].ndim:
            raise ValueError(
                f"Can't merge sample{path} by {merge.how!r}: {labels[0]} gives the shape {arrays[0].shape}, "
                f"but {label} gives {array.shape}. Make them agree, or merge by 'dict'."
            )
    if axis == 0:
        return Views(xp.stack(arrays), joined=merge.how == "concat")
    if axis is not None:
        result = (xp.concatenate if merge.how == "concat" else xp.stack)(arrays, axis=axis - 1)
    else:
        result = _reduce(merge, arrays, active, xp)
        if active is not None:
            result = xp.where(
                functools.reduce(operator.or_, active), result, xp.asarray(expose(old)).astype(result.dtype)
            )
    inner = [value.image if isinstance(value, Blend) else value for value in values]
    wrapped = next((value for value in inner if is_wrapped(value)), None)
    return result if wrapped is None else wrap_like(wrapped, result)


def _axis(merge: Merge, sample_rank: int, path: str) -> int | None:
    """The axis of the merged batch, counted from its front."""
    if merge.how not in ("concat", "stack"):
        return None
    rank, usual = (sample_rank + 1, -1) if merge.how == "concat" else (sample_rank + 2, 0)
    axis = usual if merge.axis is None else merge.axis
    if not -rank <= axis < rank:
        raise ValueError(
            f"merge_axis is {axis}, but sample{path} has only {rank} axes once batched and merged."
        )
    return axis % rank


def _reduce(merge: Merge, arrays: list[Array], active: Any, xp: Any) -> Array:
    if merge.how in ("max", "min"):
        return functools.reduce(xp.maximum if merge.how == "max" else xp.minimum, arrays)
    dtype: Any = jax.numpy.result_type(*arrays)
    if not jax.dtypes.issubdtype(dtype, np.inexact):
        dtype = (dtype if dtype.itemsize >= 4 else np.int32) if merge.how == "sum" else np.float32
    terms = [array.astype(dtype) for array in arrays]
    if merge.how == "weighted":
        terms = [term * xp.asarray(merge.weights[index]).astype(dtype) for index, term in enumerate(terms)]
    if active is not None:
        terms = [xp.where(holds, term, 0) for holds, term in zip(active, terms, strict=True)]
    total = functools.reduce(operator.add, terms)
    if merge.how != "mean":
        return total
    return total / (
        len(terms) if active is None else xp.maximum(sum(holds * 1 for holds in active), 1).astype(dtype)
    )
