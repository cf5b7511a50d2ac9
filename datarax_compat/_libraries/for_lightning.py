"""The adapters for Lightning and Fabric: replacing a loader's sampler, and resuming it in the right epoch."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from datarax_compat.utils.data import BatchSampler, BucketSampler, DataLoader

_UNSET_BY_BATCH_SAMPLER = {"sampler": None, "shuffle": False, "batch_size": 1, "drop_last": False}


def keep_batch_size(module: Any) -> None:
    """They take any batch sampler but torch's very class for the user's own, and drop `batch_size` for it."""
    if (resolve := getattr(module, "_dataloader_init_kwargs_resolve_sampler", None)) is None:
        return

    @functools.wraps(resolve)
    def resolve_sampler(dataloader: Any, sampler: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(ours := dataloader.batch_sampler, BucketSampler):
            # Lightning makes a loader again for `predict` too, and then gives it the sampler that it has.
            if sampler is dataloader.sampler:
                return {"batch_sampler": ours, **_UNSET_BY_BATCH_SAMPLER}
            raise TypeError(
                "Lightning and Fabric can't split a BucketSampler among processes. Give it num_replicas and "
                "rank, and pass use_distributed_sampler=False."
            )
        if type(ours) is BatchSampler and dataloader.batch_size is not None:
            theirs = module.BatchSampler(ours.sampler, ours.batch_size, ours.drop_last)
            dataloader = SimpleNamespace(batch_sampler=theirs)
        return resolve(dataloader, sampler, *args, **kwargs)

    module._dataloader_init_kwargs_resolve_sampler = resolve_sampler


def resume_in_epoch(module: Any) -> None:
    """Lightning makes its first iterator, which fixes our order, before it sets the sampler's epoch."""
    if (load := getattr(getattr(module, "_FitLoop", None), "_load_combined_loader_states", None)) is None:
        return

    @functools.wraps(load)
    def load_states(loop: Any) -> None:
        loaders, epochs = loop._combined_loader.flattened, loop.epoch_progress.current
        ours = [loader for loader in loaders if isinstance(loader, DataLoader)]
        for loader in ours:
            module._set_sampler_epoch(loader, epochs.processed)
        if len(ours) == len(loaders) and epochs.processed == epochs.started:
            # It ends an epoch by counting, so the state is of the last batch, and would give an empty epoch.
            loop._combined_loader_states_to_load = []
        load(loop)

    module._FitLoop._load_combined_loader_states = load_states


ADAPTERS: dict[str, Callable[[Any], None]] = {
    "lightning.fabric.utilities.data": keep_batch_size,
    "lightning.pytorch.loops.fit_loop": resume_in_epoch,
    "lightning.pytorch.utilities.data": keep_batch_size,
    "lightning_fabric.utilities.data": keep_batch_size,
    "pytorch_lightning.loops.fit_loop": resume_in_epoch,
    "pytorch_lightning.utilities.data": keep_batch_size,
}
