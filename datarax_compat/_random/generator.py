"""Generators, and which of them is the default."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from datarax_compat._random import torch_interop
from datarax_compat._random.state import State
from datarax_compat._random.streams import Stream
from datarax_compat._random.torch_stream import TorchStream
from datarax_compat._random.tracing import refuse_host_draw
from datarax_compat._real_torch import torch_module
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat._tensor.devices import CPU, check_device

if TYPE_CHECKING:
    from datarax_compat._random.sample import SampleScope

# What a torch.Generator starts from until it is seeded.
_UNSEEDED = 67280421310721


class Generator:
    """A source of random numbers that gives what `torch.Generator` gives under the same seed.

    >>> Generator().manual_seed(42).initial_seed()
    42
    """

    __slots__ = ("_stream", "_watcher")
    device = CPU

    def __init__(self, device: Any = "cpu") -> None:
        check_device(device)
        self._stream = Stream(_UNSEEDED)
        self._watcher: torch_interop.TorchSeedWatcher | None = None

    @staticmethod
    def _default(source: Stream, watcher: torch_interop.TorchSeedWatcher | None) -> Generator:
        generator = object.__new__(Generator)
        generator._stream, generator._watcher = source, watcher
        return generator

    def _current(self) -> Stream:
        watcher = self._watcher
        if watcher is None:
            return self._stream
        if torch_interop.torch_seed() != watcher.last_seed:
            watcher.poll(self._stream.initial_seed)
        return watcher.torch_stream or self._stream

    def _use_own_stream(self) -> Generator:
        if self._watcher is not None:
            self._watcher.switch_to(self._stream)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (), self.get_state()

    def __setstate__(self, state: Tensor) -> None:
        self.set_state(state)

    def manual_seed(self, seed: int) -> Generator:
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
            raise RuntimeError(f"A seed must be an int, but got {type(seed).__name__}. Pass int(seed).")
        if not -(2**63) <= int(seed) < 2**64:
            raise ValueError(f"A seed must fit in 64 bits, but got {seed}. Pass seed % 2**64.")
        self._stream.reseed(int(seed) % 2**64)
        return self._use_own_stream()

    def seed(self) -> int:
        """Reseed from the operating system, and return the new seed."""
        return self.manual_seed(_fresh_seed()).initial_seed()

    def initial_seed(self) -> int:
        return self._current().initial_seed

    def get_state(self) -> Tensor:
        """The state as uint8, in torch's layout, so that a `torch.Generator` can continue from it."""
        return Tensor._wrap(self._current().get_state().to_bytes())

    def set_state(self, new_state: Any) -> Generator:
        data = as_numpy(new_state)
        if data.dtype != np.uint8:
            raise TypeError(f"A generator's state is a uint8 tensor from get_state(), but got {data.dtype}.")
        self._stream.set_state(State.from_bytes(data))
        return self._use_own_stream()

    def clone_state(self) -> Generator:
        return Generator().set_state(self.get_state())


class _Scope(threading.local):
    """The sample that this thread is loading, if any."""

    sample: SampleScope | None = None
    stream_seeds: tuple[int, ...] | None = None
    """For a stream's sample. They seed only generators that play no part in dividing the stream."""


def _fresh_seed() -> int:
    return int.from_bytes(os.urandom(8), "little")


scope = _Scope()
default_generator = Generator._default(Stream(_fresh_seed()), torch_interop.process_watcher)
_like_torch = False


def stream(generator: Any = None) -> Stream:
    """The stream of a `Generator`, ours or torch's, or else of the current default one."""
    refuse_host_draw()
    sample = scope.sample
    if generator is None:
        generator = default_generator if sample is None else sample.generator
        return generator._current() if torch_module() else generator._stream
    if isinstance(generator, Generator):
        return generator._current()
    torch = torch_module()
    if torch is not None and isinstance(generator, torch.Generator):
        check_device(generator.device)
        return TorchStream(generator)
    raise TypeError(
        f"generator must be a Generator or None, but got {type(generator).__name__}. "
        "Make one with datarax_compat.Generator().manual_seed(seed)."
    )


def _default() -> Generator:
    sample = scope.sample
    return default_generator if sample is None else sample.generator


def manual_seed(seed: int, like_torch: bool = False) -> Generator:
    """Seed the default generator, and return it.

    Random functions, samplers and transforms called outside a loader then draw what torch draws. With
    `like_torch=True` loaders do too, worker by worker, which may be slower. Inside a dataset's `__getitem__`
    in a loader, this seeds that one sample and leaves the process-wide generator and mode alone.
    """
    global _like_torch
    generator = _default().manual_seed(int(seed))
    if scope.sample is None:
        _like_torch = bool(like_torch)
    return generator


@contextlib.contextmanager
def shared_with_torch() -> Iterator[None]:
    """A block in which real torch and the default generator draw from one stream, as they would unported.

    A `manual_seed` inside it seeds that stream, and doesn't change `like_torch` for what comes after.
    """
    global _like_torch
    like_torch, own = _like_torch, default_generator._stream
    are_apart = torch_interop.torch_seed() is not None and default_generator._current() is own
    try:
        with torch_interop.process_watcher.sharing(own) if are_apart else contextlib.nullcontext():
            yield
    finally:
        _like_torch = like_torch


def like_torch_enabled() -> bool:
    """Whether the last process-wide `manual_seed` asked for `like_torch`."""
    return _like_torch


def seed() -> int:
    """Reseed the default generator from the operating system, and return the new seed."""
    return _default().seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return _default().initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state, in the bytes that `torch.set_rng_state` reads."""
    return _default().get_state()


def set_rng_state(new_state: Any) -> None:
    """Restore a state that `get_rng_state` returned, ours or torch's."""
    _default().set_state(new_state)


@contextlib.contextmanager
def restoring_torch() -> Iterator[None]:
    """A state that real torch is given in here is an old one put back, so our generator doesn't follow it."""
    default_generator._current()
    try:
        yield
    finally:
        torch_interop.process_watcher.last_seed = torch_interop.torch_seed()
