"""The adapter for Hugging Face's `datasets`: splitting streams among workers, and hashing our modules."""

import builtins
import functools
import importlib
import mmap
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from datarax_compat._tensor import OwnTensor, creation, dtypes
from datarax_compat.utils.data import get_worker_info


def split_streams(module: Any) -> None:
    """A stream splits itself only where torch is imported. Otherwise each worker would yield all of it."""
    # `datasets` is also a common name for a project's own package.
    if not hasattr(module, "ExamplesIterable"):
        return
    cls = module.IterableDataset
    iterate = cls.__iter__

    @functools.wraps(iterate)
    def __iter__(self: Any) -> Iterator[Any]:
        theirs = sys.modules.get("torch.utils.data")
        if get_worker_info() is None or (
            theirs and isinstance(self, theirs.IterableDataset) and theirs.get_worker_info()
        ):
            return iterate(self)
        if not hasattr(cls, "_iter_pytorch"):
            raise RuntimeError(
                "This version of `datasets` can't be split among workers without torch, so each would yield "
                "the whole stream. Use num_workers=0, or install torch."
            )
        return _asking_us(cls._iter_pytorch)(self)

    cls.__iter__ = __iter__
    if share := getattr(module, "_maybe_share_with_torch_persistent_workers", None):
        module._maybe_share_with_torch_persistent_workers = lambda epoch: _seen_by_forks(share(epoch))


def _seen_by_forks(epoch: Any) -> Any:
    """The epoch in shared memory, if torch hasn't put it there, so `set_epoch` reaches persistent workers."""
    if not isinstance(epoch, int | OwnTensor):
        return epoch
    return creation.frombuffer(mmap.mmap(-1, 8), dtype=dtypes.int64).reshape(()).fill_(epoch)


def _asking_us(function: Any) -> Callable[..., Iterator[Any]]:
    """A copy of `function` in which `import torch` gives only our `get_worker_info`.

    Running the library's own split keeps its shards, its shuffles and its saved state as they are with torch.
    """
    torch = SimpleNamespace(utils=SimpleNamespace(data=SimpleNamespace(get_worker_info=get_worker_info)))

    def import_(name: str, *args: Any, **kwargs: Any) -> Any:
        return torch if name.partition(".")[0] == "torch" else builtins.__import__(name, *args, **kwargs)

    names = {**function.__globals__, "__builtins__": {**vars(builtins), "__import__": import_}}
    return FunctionType(
        function.__code__, names, function.__name__, function.__defaults__, function.__closure__
    )


def hash_modules_by_name(dill: Any) -> None:
    """It pickles the contents of a module that is outside site-packages, as in an editable install.

    Ours can't be pickled, so `map` would never find its cache.
    """
    save = dill.Pickler.dispatch[ModuleType]

    def save_module(pickler: Any, module: ModuleType) -> None:
        if module.__name__.partition(".")[0] in ("datarax_compat", "native"):
            pickler.save_reduce(importlib.import_module, (module.__name__,), obj=module)
        else:
            save(pickler, module)

    dill.Pickler.dispatch[ModuleType] = save_module
