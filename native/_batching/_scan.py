"""`jax.lax.scan`, a batch at a time."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from native._batching._leaves import PyTree, count_rows, named_leaves, same_structure, slice_rows, to_jax
from native._batching._loop import Step, loop_over_batches
from native._batching._meshes import gathered, mesh_axes, split_over
from native._batching._remainder import (
    BatchRemainderStrategy,
    check_batch_size,
    check_key,
    check_strategy,
    pad_with_last,
    pad_with_samples,
    valid_mask,
)


def scan_batched(
    fn: Callable[..., tuple[Any, ...]],
    x: PyTree,
    batch_size: int,
    fn_carry_init: PyTree = None,
    batch_remainder_strategy: BatchRemainderStrategy | None = None,
    batch_remainder_call_change_carry: bool = True,
    rng_key_sample_padding: jax.Array | None = None,
    *,
    batch_remainder_stategy: BatchRemainderStrategy | None = None,
) -> tuple[Any, ...]:
    """Pass a carry through the batches of `x` in order, in one compiled loop, and join the outputs.

    Args:
        fn: `fn(carry, x) -> (carry, y)` or `(carry, y, summary)`, called on a whole batch. `y` is a pytree
            with a row for each row of `x`, or `None`. `summary` is a pytree of any fixed shapes.
        x: Leaves of shape `(n, ...)`, for any n from 0 up.
        batch_size: The rows in each batch.
        fn_carry_init: The first carry.
        batch_remainder_strategy: What becomes of the `n % batch_size` elements left over.

            - `"None"`, the default: they are an error.
            - `"ExtraLastBatch"`: `fn` gets them as one smaller batch.
            - `"Pad"`: copies of the last element fill up their batch. The carry and the summary see
              that padding, and the returned `y` leaves it out.
            - `"PadValidSampled"`: likewise, with elements drawn from `x` with replacement.
            - `"PadAndExtraLastBatch"`: every call is `fn(carry, x, valid_x_mask,
              invalid_last_n_elements_in_x)` with a full-size `x`, a NumPy bool mask of shape
              `(batch_size,)`, and the int count of padded rows. `fn` may return `y` or `y[valid_x_mask]`.
        batch_remainder_call_change_carry: False returns the carry from before an extra last batch.
        rng_key_sample_padding: The key that draws the padding, for `"PadValidSampled"` only.
        batch_remainder_stategy: `batch_remainder_strategy`, as Batchix's README spells it.

    Returns:
        `(carry, y)`, where the leaves of `y` have shape `(n, ...)`. If `fn` returns summaries, they follow
        as a third value, stacked to `(ceil(n / batch_size), ...)`.

    >>> import jax.numpy as jnp
    >>> from native import scan_batched
    >>> def step(total, x):
    ...     return total + x.sum(), 2 * x, x.max()
    >>> total, y, peaks = scan_batched(step, jnp.arange(5), 2, 0, "ExtraLastBatch")
    >>> int(total), y.tolist(), peaks.tolist()
    (10, [0, 2, 4, 6, 8], [1, 3, 4])
    """
    if batch_remainder_stategy is not None:
        if batch_remainder_strategy is not None:
            raise TypeError(
                "batch_remainder_stategy is another spelling of batch_remainder_strategy. Pass one."
            )
        batch_remainder_strategy = batch_remainder_stategy
    strategy = "None" if batch_remainder_strategy is None else batch_remainder_strategy
    batch_size = check_batch_size(batch_size)
    length = count_rows(x, "x")
    check_strategy(strategy, length, batch_size)
    check_key(rng_key_sample_padding, "rng_key_sample_padding", strategy)
    fn = _checked_function(fn, strategy)
    if not batch_remainder_call_change_carry and not strategy.endswith("ExtraLastBatch"):
        raise ValueError(
            f"batch_remainder_call_change_carry=False is for an extra last batch, which {strategy!r} doesn't "
            "make. Remove it, or use 'ExtraLastBatch' or 'PadAndExtraLastBatch'."
        )

    names, x = mesh_axes(x), gathered(to_jax(x, "x"))
    padding = -length % batch_size if strategy in ("Pad", "PadValidSampled") else 0
    if padding and rng_key_sample_padding is not None:
        x = pad_with_samples(x, padding, rng_key_sample_padding)
    elif padding:
        x = pad_with_last(x, padding)

    step = _masked_step(fn, batch_size) if strategy == "PadAndExtraLastBatch" else _plain_step(fn, names)
    if not batch_remainder_call_change_carry:
        step = _carrying_full_batches(step, batch_size)
    carry, y, summaries = loop_over_batches(step, fn_carry_init, x, batch_size)
    return carry, split_over(names, slice_rows(y, 0, length) if padding else y), *summaries


def _plain_step(fn: Callable[..., Any], names: Any) -> Step:
    def step(carry: PyTree, batch: PyTree) -> tuple[PyTree, tuple[PyTree, PyTree]]:
        return _unpack(fn(carry, split_over(names, batch)), carry, {count_rows(batch, "x")})

    return step


def _masked_step(fn: Callable[..., Any], batch_size: int) -> Step:
    def step(carry: PyTree, batch: PyTree) -> tuple[PyTree, tuple[PyTree, PyTree]]:
        valid = count_rows(batch, "x")
        padding = batch_size - valid
        if padding:
            batch = pad_with_last(batch, padding)
        result = fn(carry, batch, valid_mask(batch_size, padding), padding)
        carry, (y, summary) = _unpack(result, carry, {valid, batch_size})
        return carry, (slice_rows(y, 0, valid), summary)

    return step


def _carrying_full_batches(step: Step, batch_size: int) -> Step:
    def carrying(carry: PyTree, batch: PyTree) -> tuple[PyTree, tuple[PyTree, PyTree]]:
        new_carry, outputs = step(carry, batch)
        return new_carry if count_rows(batch, "x") == batch_size else carry, outputs

    return carrying


def _checked_function(fn: Any, strategy: BatchRemainderStrategy) -> Callable[..., Any]:
    """`fn`, taking all its arguments by position. Batchix passes the mask and the count by name."""
    extra = ["valid_x_mask", "invalid_last_n_elements_in_x"] if strategy == "PadAndExtraLastBatch" else []
    arguments = ["carry", "x", *extra]
    try:
        # A decorator may change the arguments, so the function that it wraps says nothing about them.
        signature = inspect.signature(fn, follow_wrapped=False)
        if extra and _takes_by_name(signature, extra):
            return lambda carry, x, *rest: fn(carry, x, **dict(zip(extra, rest, strict=True)))
        signature.bind(*arguments)
    except ValueError:
        pass  # Some compiled callables publish no signature.
    except TypeError as error:
        raise TypeError(
            f"With batch_remainder_strategy={strategy!r}, fn must accept ({', '.join(arguments)}): {error}."
        ) from None
    return fn


def _takes_by_name(signature: inspect.Signature, names: list[str]) -> bool:
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in signature.parameters.values()):
        return False  # A decorator's `*args` lead to a function whose names are unknown.
    try:
        signature.bind("carry", "x", **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _unpack(result: Any, carry: PyTree, lengths: set[int]) -> tuple[PyTree, tuple[PyTree, PyTree]]:
    new_carry, y, summary = split_result(result)
    _check_carry(new_carry, carry)
    check_rows(y, lengths)
    return new_carry, (gathered(y), summary)


def split_result(result: Any) -> tuple[PyTree, PyTree, PyTree]:
    """The carry, `y`, and the summary in a tuple that is empty when there is none."""
    if not isinstance(result, tuple | list) or len(result) not in (2, 3):
        got = f"{len(result)} values" if isinstance(result, tuple | list) else type(result).__name__
        raise TypeError(
            f"fn must return (carry, y) or (carry, y, summary), but it returned {got}. "
            "Use None for a carry or a y that you don't need."
        )
    return result[0], result[1], tuple(result[2:])


def check_rows(y: PyTree, lengths: set[int]) -> None:
    for name, leaf in named_leaves(y, "y"):
        shape = getattr(leaf, "shape", ())
        if not shape or shape[0] not in lengths:
            raise ValueError(
                f"fn returned {name} with shape {shape}, but it needs a row for each element of the batch: "
                f"{' or '.join(map(str, sorted(lengths)))} here. Return a value that describes the whole "
                "batch in third place, as (carry, y, summary)."
            )


def _check_carry(new: PyTree, old: PyTree) -> None:
    # lax.scan checks this too, but never sees the last batch, and doesn't know the argument's name.
    fix = "Start with an fn_carry_init of that form, and return the carry first."
    if not same_structure(new, old):
        raise TypeError(
            f"fn returned a carry of structure {jax.tree.structure(new)}, "
            f"but was given {jax.tree.structure(old)}. {fix}"
        )
    for (name, leaf), before in zip(named_leaves(new, "carry"), jax.tree.leaves(old), strict=True):
        if jnp.shape(leaf) != jnp.shape(before):
            raise TypeError(
                f"fn returned {name} with shape {jnp.shape(leaf)}, but was given {jnp.shape(before)}. {fix}"
            )
