"""A loader as a `native.Pipeline`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import native
from datarax_compat._chains import TranslationCache
from datarax_compat._contents import ImageRows, NeedsSamples
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order.start import draw_seed
from datarax_compat.utils.data._loader.routes import resident
from datarax_compat.utils.data._loader.routes.dataset_view import DatasetView, integer_labels
from datarax_compat.utils.data._loader.routes.whole_batches import has_functions, view_of
from datarax_compat.utils.data.sampler import RandomSampler, SequentialSampler
from native._pipeline.placement import on_accelerator


class _Batches:
    """A loader as a source of whole batches, with names for the items of a pair."""

    def __init__(self, batches: Iterable[Any], options: Options) -> None:
        self._batches = batches
        self._options = options

    def __len__(self) -> int:
        return self._options.count_batches()

    def __iter__(self) -> Iterator[Any]:
        names = ["image", "label", "valid"] if self._options.pad_last else ["image", "label"]
        for batch in self._batches:
            is_pair = type(batch) in (list, tuple) and len(batch) == len(names)
            yield dict(zip(names, batch, strict=True)) if is_pair else batch


def to_pipeline(batches: Iterable[Any], options: Options, cache: native.ImageCache | None) -> native.Pipeline:
    """`batches` is the loader, which becomes the source wherever its parts can't."""
    try:
        view, order = view_of(options, TranslationCache()), _order_of(options)
        if options.skips or view.reads_targets or has_functions(options, view):
            raise NeedsSamples("it is the loader that skips, collates, and calls the user's functions")
        source = _source_of(view, options, cache)
    except NeedsSamples:
        # The user's code keeps to the thread that it would have in the loader.
        return native.Pipeline(_Batches(batches, options), prefetch=0)
    seed, sharding = draw_seed(options), options.output.sharding
    if rank := options.rank():
        high, low = native.Key.of(seed).child(rank).words
        seed = high << 32 | low
    return native.Pipeline(
        source,
        [view.chain.operator, *options.output.stages()],
        rngs=seed,
        sharding=sharding,
        prefetch=options.prefetch_factor,
        num_threads=options.num_workers or None,
        timeout=options.timeout or None,
        **order,
    )


def _order_of(options: Options) -> dict[str, Any]:
    if options.pad_last:
        raise NeedsSamples("it is the loader that pads")
    sampler = options.sampler
    shuffles = type(sampler) is RandomSampler and not sampler.replacement
    is_usual = shuffles or type(sampler) is SequentialSampler
    if options.batch_size and is_usual and len(sampler) == len(options.dataset):
        return {"batch_size": options.batch_size, "shuffle": shuffles, "drop_last": options.drop_last}
    if options.spans_processes:
        raise NeedsSamples("it is the loader that makes processes agree on a sampler's order")
    return {"order": lambda epoch: options.batch_sampler}


def _source_of(view: DatasetView, options: Options, cache: native.ImageCache | None) -> Any:
    source, indices, targets, paths = view.pick(np.arange(len(options.dataset)), cache)
    is_all = np.array_equal(indices, np.arange(len(source)))
    if targets is None:
        if not is_all:
            raise NeedsSamples("it is the loader that selects the samples")
        return source
    labels = integer_labels(targets)
    if not isinstance(source, ImageRows):
        return native.ImageFileSource(paths, labels, cache=cache)
    arrays: dict[str, Any] = {"image": source.images if is_all else source.images[indices], "label": labels}
    is_small = arrays["image"].nbytes <= resident.MOST_BYTES
    if is_small and options.output.sharding is None and on_accelerator():
        arrays = {name: native.to_device(array, f"The dataset's {name}") for name, array in arrays.items()}
    return native.MemorySource(arrays)
