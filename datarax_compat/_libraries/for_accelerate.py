"""The adapter with which a loader that Accelerate has prepared is still this package's.

Accelerate works out a process's share, and makes a loader of torch's for it, inside a wrapper of its own.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from datarax_compat._random import Generator
from datarax_compat._real_torch import torch_module
from datarax_compat.utils.data import DataLoader

_OURS = (
    "return_tensors",
    "channels_last",
    "dtype",
    "pad_last",
    "sharding",
    "on_error",
    "cache",
    "cache_limit",
)


def keep_loaders(module: Any) -> None:
    for name in ("prepare_data_loader", "skip_first_batches"):
        theirs = getattr(module, name)
        ours = _keeping_loader(theirs)
        # If Accelerate was imported first, these have their own references.
        for holder in (module, sys.modules.get("accelerate.accelerator"), sys.modules["accelerate"]):
            if getattr(holder, name, None) is theirs:
                setattr(holder, name, ours)
    if hasattr(module, "SeedableRandomSampler"):
        _replace_our_generator(module.SeedableRandomSampler)


def _replace_our_generator(sampler_class: Any) -> None:
    """It passes the user's generator to torch. As it seeds that for each pass, a new one does as well."""
    init = sampler_class.__init__

    @functools.wraps(init)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        if isinstance(self.generator, Generator):
            self.generator = torch_module().Generator()

    sampler_class.__init__ = __init__


def _keeping_loader(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        result = function(dataloader, *args, **kwargs)
        original = getattr(dataloader, "base_dataloader", dataloader)
        if not isinstance(original, DataLoader):
            return result
        if not hasattr(result, "base_dataloader"):
            return _like(result, original)
        if result.use_stateful_dataloader:
            raise ValueError(
                "use_stateful_dataloader=True asks for torchdata's loader in place of this package's. Leave "
                "it out, and resume with accelerator.skip_first_batches."
            )
        result.base_dataloader = _like(result.base_dataloader, original)
        # The wrapper would take the loader's state after each batch, and edit it as if it were torchdata's.
        result._update_state_dict = _do_nothing
        return result

    return call


def _do_nothing() -> None:
    pass


def _like(theirs: Any, original: DataLoader) -> DataLoader:
    """A loader of the samples that `theirs` has, with the options of `original`."""
    order = "sampler" if original.batch_sampler is None else "batch_sampler"
    if theirs.dataset is original.dataset and (
        original._iterable or getattr(theirs, order) is getattr(original, order)
    ):
        return original
    arguments = {name: getattr(original, name) for name in _OURS}
    names = inspect.signature(DataLoader).parameters.keys() - {*_OURS, "shuffle"}
    if original._iterable:
        names -= {"sampler", "batch_sampler"}
    elif theirs.batch_sampler is None or theirs.batch_size is not None:
        names -= {"batch_sampler"}
    else:
        names -= {"sampler", "batch_size", "drop_last"}
    try:
        return DataLoader(
            **arguments, **{name: getattr(theirs, name) for name in names if hasattr(theirs, name)}
        )
    except ValueError as error:
        error.add_note("Accelerate gives each process its share through a batch_sampler.")
        raise
