"""The adapter for Hugging Face's `datasets`: splitting and resuming streams, and hashing our modules."""

import builtins
import functools
import importlib
import itertools
import mmap
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from datarax_compat._chains import timing
from datarax_compat._real_torch import torch_module
from datarax_compat._tensor import OwnTensor, creation, dtypes
from datarax_compat.utils.data import get_worker_info


def adapt_streams(module: Any) -> None:
    # `datasets` is also a common name for a project's own package.
    if hasattr(module, "ExamplesIterable"):
        _split_streams(module)
        _resume_streams(module)


def _split_streams(module: Any) -> None:
    """A stream splits itself only where torch is imported. Otherwise each worker would yield all of it."""
    cls = module.IterableDataset
    iterate = cls.__iter__

    @functools.wraps(iterate)
    def __iter__(self: Any) -> Iterator[Any]:
        theirs = torch_module("torch.utils.data")
        if get_worker_info() is None or (
            theirs and isinstance(self, theirs.IterableDataset) and theirs.get_worker_info()
        ):
            return iterate(self)
        return _share_of(self, getattr(cls, "_iter_pytorch", None))

    cls.__iter__ = __iter__
    if share := getattr(module, "_maybe_share_with_torch_persistent_workers", None):
        module._maybe_share_with_torch_persistent_workers = lambda epoch: _seen_by_forks(share(epoch))


def _seen_by_forks(epoch: Any) -> Any:
    """The epoch in shared memory, if torch hasn't put it there, so `set_epoch` reaches persistent workers."""
    if not isinstance(epoch, int | OwnTensor):
        return epoch
    return creation.frombuffer(mmap.mmap(-1, 8), dtype=dtypes.int64).reshape(()).fill_(epoch)


def _share_of(stream: Any, split: Any) -> Iterator[Any]:
    """Runs a copy of the library's private `split`, in which `import torch` gives only our `get_worker_info`.

    That keeps its shards, its shuffles and its saved state as they are with torch. A version that doesn't ask
    which worker this is would give each the whole stream, so it is refused.
    """
    asked = []

    def ask() -> Any:
        asked.append(True)
        return get_worker_info()

    torch = SimpleNamespace(utils=SimpleNamespace(data=SimpleNamespace(get_worker_info=ask)))

    def import_(name: str, *args: Any, **kwargs: Any) -> Any:
        return torch if name.partition(".")[0] == "torch" else builtins.__import__(name, *args, **kwargs)

    if split is not None:
        names = {**split.__globals__, "__builtins__": {**vars(builtins), "__import__": import_}}
        copy = FunctionType(split.__code__, names, split.__name__, split.__defaults__, split.__closure__)
        yield from itertools.takewhile(lambda _: asked, copy(stream))
    if not asked:
        raise RuntimeError(
            "This version of `datasets` can't be split among workers without torch, so each would yield "
            "the whole stream. Use num_workers=0, or install torch."
        )


def _resume_streams(module: Any) -> None:
    """Inside our loader, a stream's state also says how many items its pass has given, and is used once.

    The library's own leaves out the shuffle buffer, and once it is loaded every later pass begins there.
    Before a pass it is also that of the whole stream, which doesn't fit a worker's share.
    """
    cls = module.IterableDataset
    # In old versions a stream has no state.
    if not hasattr(cls, "state_dict"):
        return
    read, load = cls.state_dict, cls.load_state_dict

    @functools.wraps(read)
    def state_dict(self: Any) -> Any:
        return {**read(self), "given": vars(self).get("_given", [0])[0]} if _in_loader() else read(self)

    @functools.wraps(load)
    def load_state_dict(self: Any, state_dict: Any) -> None:
        if _in_loader():
            self._goes_on_from = state_dict
        else:
            load(self, state_dict)

    def counted(self: Any, items: Iterator[Any]) -> Iterator[Any]:
        state, usual_start = vars(self).pop("_goes_on_from", None), self._starting_state_dict
        # A state with no count is from outside the loader, and so means what the library says.
        count = state.get("given") if state else 0
        if count and state.get("epoch", self.epoch) != self.epoch:
            raise ValueError(
                f"Can't resume: the stream's state is from its epoch {state['epoch']}, but it is now at "
                f"epoch {self.epoch}. Call its set_epoch({state['epoch']}) first."
            )
        self._given = given = [count or 0]
        try:
            if count and _has_buffer(module, self._ex_iterable):
                items = itertools.islice(items, count, None)
            elif count != 0:
                load(self, state)
            for item in items:
                load(self, usual_start)
                given[0] += 1
                yield item
        finally:
            given[0] = 0
            load(self, usual_start)

    def resuming(iterate: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
        @functools.wraps(iterate)
        def method(self: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
            items = iterate(self, *args, **kwargs)
            return counted(self, items) if _in_loader() else items

        return method

    cls.state_dict, cls.load_state_dict = state_dict, load_state_dict
    cls.__iter__, cls.iter = resuming(cls.__iter__), resuming(cls.iter)


def _in_loader() -> bool:
    return timing.clock is not None


def _has_buffer(module: Any, examples: Any) -> bool:
    inner = (
        [examples.ex_iterable] if hasattr(examples, "ex_iterable") else getattr(examples, "ex_iterables", ())
    )
    return isinstance(examples, module.BufferShuffledExamplesIterable) or any(
        _has_buffer(module, each) for each in inner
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
