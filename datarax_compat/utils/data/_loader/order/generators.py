"""Every kind of random generator that a sampler may draw from, behind one interface."""

import abc
import base64
import random
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from datarax_compat._random import Generator, default_generator, restoring_torch, stream
from datarax_compat._random.state import State
from datarax_compat._real_torch import torch_class, torch_module
from datarax_compat._tensor import Tensor
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order.seeding import torch_generator
from native._core.generators import state_of

_STATE_BYTES = 5056


class Handle(abc.ABC):
    """Reads and sets a generator's state, as a value that `==` compares."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator

    def get(self) -> Any:
        return state_of(self.generator)

    @abc.abstractmethod
    def set(self, state: Any) -> None: ...

    @abc.abstractmethod
    def stirred(self, state: Any) -> Any:
        """A state that `state` determines, from which quite other numbers follow."""

    @abc.abstractmethod
    def encode(self, state: Any) -> Any:
        """A state as JSON values."""

    @abc.abstractmethod
    def decode(self, stored: Any) -> Any:
        """The state that `encode` was given. Anything else raises."""


class TorchHandle(Handle):
    """For a `Generator`, ours or torch's. Its state is torch's bytes."""

    def set(self, state: bytes) -> None:
        array = np.frombuffer(state, np.uint8).copy()
        if isinstance(self.generator, Generator):
            self.generator.set_state(Tensor._wrap(array))
            return
        with restoring_torch():
            self.generator.set_state(torch_module().from_numpy(array))

    def stirred(self, state: bytes) -> bytes:
        other = stream(Generator().manual_seed(zlib.crc32(state))).get_state()
        return other._replace(seed=seed_of(state)).to_bytes().tobytes()

    def encode(self, state: bytes) -> str:
        return base64.b64encode(zlib.compress(state)).decode()

    def decode(self, stored: str) -> bytes:
        inflater = zlib.decompressobj()
        state = inflater.decompress(base64.b64decode(stored, validate=True), _STATE_BYTES + 1)
        if not inflater.eof:
            raise ValueError("a generator's state is cut short or too long")
        seed_of(state)
        return state


class PythonHandle(Handle):
    """For a `random.Random`, or the module itself."""

    def set(self, state: Any) -> None:
        self.generator.setstate(state)

    def stirred(self, state: Any) -> Any:
        return random.Random(repr(state)).getstate()

    def encode(self, state: Any) -> Any:
        return [state[0], list(state[1]), state[2]]

    def decode(self, stored: Any) -> Any:
        state = stored[0], tuple(stored[1]), stored[2]
        random.Random().setstate(state)
        return state


class NumpyHandle(Handle):
    """For a NumPy `Generator` or `RandomState`, or `np.random` itself. Its state is JSON already."""

    def set(self, state: Any) -> None:
        if isinstance(self.generator, np.random.Generator):
            self.generator.bit_generator.state = state
        else:
            self.generator.set_state(state)

    def stirred(self, state: Any) -> Any:
        bits = getattr(np.random, state["bit_generator"])(zlib.crc32(repr(state).encode()))
        return {**state, **state_of(np.random.Generator(bits))}

    def encode(self, state: Any) -> Any:
        return state

    def decode(self, stored: Any) -> Any:
        getattr(np.random, self.get()["bit_generator"])().state = stored
        return stored


def seed_of(state: bytes) -> int:
    """The seed that a state of torch's kind started from."""
    return State.from_bytes(np.frombuffer(state, np.uint8)).seed


def handle_of(value: Any) -> Handle | None:
    if isinstance(value, (Generator, torch_class("Generator"))):
        return TorchHandle(value)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return NumpyHandle(value)
    return PythonHandle(value) if type(value) is random.Random else None


def loader_generators(options: Options) -> list[TorchHandle]:
    """The process-wide generator, and then each that the loader or its samplers have as `generator`."""
    owners = [
        options,
        options.sampler,
        options.batch_sampler,
        getattr(options.batch_sampler, "sampler", None),
    ]
    found = [default_generator, *(getattr(owner, "generator", None) for owner in owners)]
    handles = map(handle_of, {id(each): each for each in found}.values())
    return [handle for handle in handles if isinstance(handle, TorchHandle)]


def stream_generators(
    ours: Any = default_generator, python: Any = random, numpy: Any = np.random
) -> dict[str, Handle]:
    """Those that a stream draws from. While it runs, torch's generator is ours."""
    return {"0": TorchHandle(ours), "random": PythonHandle(python), "np.random": NumpyHandle(numpy)}


def coded_states(states: Mapping[str, Any], way: str = "encode") -> dict[str, Any]:
    """States of the `stream_generators` as JSON values, or with "decode", back from those."""
    handles = stream_generators()
    return {name: getattr(handles[name], way)(state) for name, state in states.items()}


def other_generators(options: Options) -> dict[str, Handle]:
    """By name, the libraries' global generators, and any more that the samplers hold."""
    found: dict[str, Handle] = {"random": PythonHandle(random), "np.random": NumpyHandle(np.random)}
    if (generator := torch_generator()) is not None:
        found["torch"] = TorchHandle(generator)
    known = {id(handle.generator) for handle in [*loader_generators(options), *found.values()]}
    for depth, sampler in enumerate(options.samplers()):
        for name, value in getattr(sampler, "__dict__", {}).items():
            if id(value) not in known and (handle := handle_of(value)) is not None:
                known.add(id(value))
                found[f"{depth}.{name}"] = handle
    return found


LIBRARIES = ("random", "np.random", "torch")
