"""Which of a DataLoader's arguments go together."""

import multiprocessing
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding

import native
from datarax_compat._tensor import numpy_dtype
from datarax_compat.utils.data._block_sampler import BlockShuffleSampler
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data.dataset import is_stream
from native.host import usable_cores


def is_iterable(dataset: Any) -> bool:
    """Whether it yields samples, and is not indexed. Another library's dataset goes by its methods."""
    if is_stream(dataset):
        return True
    return hasattr(dataset, "__iter__") and not (
        hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    )


def check_workers(
    workers: int, timeout: float, prefetch_factor: int | None, persistent: bool, context: Any
) -> None:
    for name, value in {
        "num_workers": workers,
        "timeout": timeout,
        "prefetch_factor": prefetch_factor or 0,
    }.items():
        if value < 0:
            raise ValueError(f"{name} must be 0 or more, but got {value}.")
    if not isinstance(workers, int | np.integer):
        raise TypeError(f"num_workers must be an integer, but got {workers!r}.")
    given = {
        "prefetch_factor": prefetch_factor is not None,
        "persistent_workers": persistent,
        "multiprocessing_context": context is not None,
    }
    for name, used in given.items():
        if used and not workers:
            raise ValueError(
                f"{name} is for workers, but num_workers is 0. Leave it out, or set num_workers."
            )
    if isinstance(context, str) and context not in (methods := multiprocessing.get_all_start_methods()):
        raise ValueError(f"multiprocessing_context must be one of {methods}, but got {context!r}.")
    if not isinstance(context, str | multiprocessing.context.BaseContext | None):
        raise TypeError(
            f"multiprocessing_context must be a start method's name or a context, but got {context!r}."
        )
    if workers > (cores := usable_cores()):
        warnings.warn(
            f"num_workers is {workers}, but this process can use only {cores} core(s). More workers than "
            "cores help only if they mostly wait for storage; otherwise lower num_workers.",
            stacklevel=3,
        )


def check_order(
    iterable: bool, batch_size: Any, shuffle: Any, sampler: Any, batch_sampler: Any, drop_last: Any
) -> None:
    given = {"shuffle": shuffle, "sampler": sampler is not None, "batch_sampler": batch_sampler is not None}
    ordering = [name for name, used in given.items() if used]
    if iterable and ordering:
        raise ValueError(
            f"An iterable dataset has its own order, so {ordering[0]} can't apply. Leave it out."
        )
    if len(ordering) > 1:
        raise ValueError(f"{' and '.join(ordering)} are mutually exclusive: each sets the order. Keep one.")
    if batch_sampler is not None and (batch_size != 1 or drop_last):
        raise ValueError(
            "batch_sampler is mutually exclusive with batch_size and drop_last: it makes the batches."
        )
    if batch_size is None and drop_last:
        raise ValueError("batch_size=None makes no batches, so it is mutually exclusive with drop_last.")


def float_dtype(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    try:
        found = np.dtype(dtype)
    except TypeError:
        found = numpy_dtype(dtype)
    if not jnp.issubdtype(found, jnp.floating):
        raise ValueError(
            f"dtype must be a float dtype, such as jax.numpy.bfloat16, but got {dtype!r}. "
            "For uint8 batches, end the transform with PILToTensor()."
        )
    if jax.dtypes.canonicalize_dtype(found) != found:
        raise ValueError('dtype=float64 needs jax.config.update("jax_enable_x64", True).')
    return found


def check_extras(options: Options, on_error: Any, cache: Any, cache_limit: Any) -> None:
    """The arguments that torch's loader doesn't have."""
    if on_error not in ("raise", "skip"):
        raise ValueError(f'on_error must be "raise" or "skip", but got {on_error!r}.')
    if options.return_tensors not in ("jax", "np", "pt"):
        raise ValueError(f'return_tensors must be "jax", "np" or "pt", but got {options.return_tensors!r}.')
    if options.return_tensors != "jax" and options.output.sharding is not None:
        raise ValueError(
            f'sharding places jax.Arrays, so it can\'t go with return_tensors="{options.return_tensors}". '
            "To give each process its share, use a DistributedSampler."
        )
    _check_split_once(options)
    if cache is None and cache_limit is not None:
        raise ValueError('cache_limit needs a cache, such as cache="memory".')
    if options.pad_last and (options.batch_size is None or options.drop_last):
        raise ValueError("pad_last needs a batch_size, and is mutually exclusive with drop_last.")
    if options.skips and options.iterable:
        raise ValueError(
            'on_error="skip" needs a map-style dataset, as an error ends an iterator. Catch it in __iter__.'
        )
    if options.output.sharding is not None:
        _check_sharding(options, options.output.sharding)


def _split_by_trainer(options: Options) -> tuple[list[Any], str]:
    """The samplers that Accelerate or Lightning has wrapped to split them, and how to keep it from that."""
    outer, *inner = [*options.samplers()] or [None]
    if type(outer).__name__ == "BatchSamplerShard":
        return inner, "leave this loader out of accelerator.prepare"
    inner = [getattr(getattr(each, "dataset", None), "_sampler", None) for each in options.samplers()]
    return inner, "pass use_distributed_sampler=False to Lightning"


def agree_on_order(options: Options) -> None:
    """Processes that split one order must all have it, though their generators may differ."""
    for sampler in _split_by_trainer(options)[0]:
        if isinstance(sampler, BlockShuffleSampler) and sampler.seed is None:
            sampler.seed = 0


def _check_split_once(options: Options) -> None:
    """A trainer splits a sampler among processes even if it is a share already."""
    inner, fix = _split_by_trainer(options)
    for sampler in inner:
        if (getattr(sampler, "num_replicas", None) or 1) > 1 and getattr(sampler, "rank", None) is not None:
            raise ValueError(
                f"{type(sampler).__name__} already gives this process its share, and splitting that again "
                f"would lose samples. Use a sampler of the whole dataset, or {fix}."
            )


def _check_sharding(options: Options, sharding: NamedSharding) -> None:
    samplers = options.sampler, getattr(options.batch_sampler, "sampler", None)
    if any(cls.__name__ == "DistributedSampler" for sampler in samplers for cls in type(sampler).__mro__):
        raise ValueError(
            "sharding already gives each process its share of a global batch, and a DistributedSampler would "
            "split the data again. Use shuffle=True in its place."
        )
    if options.batch_sampler is None:
        raise ValueError("sharding splits batches, so it needs a batch_size.")
    native.local_rows(sharding, options.batch_size or 0)
    if options.spans_processes and (options.iterable or not options.in_order):
        raise ValueError(
            "Processes that share a sharding must keep in step, which needs a map-style dataset and "
            "in_order=True."
        )
    if options.batch_size and not (options.pad_last or options.drop_last):
        uneven = options.iterable or options.refills
        if not uneven and hasattr(options.sampler, "__len__"):
            try:
                native.local_rows(sharding, len(options.sampler) % options.batch_size)
            except ValueError:
                uneven = True
        if uneven:
            raise ValueError(
                "The last batch may be too short for sharding to split evenly. Set pad_last=True to fill it "
                "and get a mask, or drop_last=True to leave it out."
            )
