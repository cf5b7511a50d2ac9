"""The base of every operator."""

import functools
import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import config, errors, nnx
from PIL import Image

from native import host
from native._core import stages
from native._core.closures import Captured, captured_by, read_by
from native._core.eager import is_compiling, is_eager
from native._core.fields import (
    batch_length,
    expose,
    finish,
    image_size,
    put_back,
    restore,
    set_aside,
    with_colours,
)
from native._core.host_draws import without_host_draws
from native._core.keys import Key
from native._core.mesh_constants import beside_constants
from native._core.meshes import explicit_sharding, on_auto_axes
from native._core.modes import ONE, Batched, Mode
from native._core.narrowing import narrow_batch
from native._core.tracing import Traced, is_traced
from native.functional import Size
from native.kernels._promotion import standard_promotion, users_promotion

_default_seeds = itertools.count()
_traced_copies: "weakref.WeakValueDictionary[int, Operator]" = weakref.WeakValueDictionary()
"""The operators that JAX's own transformations have made from their arguments. Their state is thrown away."""


class CallCount(nnx.Variable):
    """The seed and the number of calls of an operator that was given no `rngs`."""


class Operator(nnx.Module):
    """A change to one sample, in two halves: `draw` picks the parameters and `apply` uses them.

    Subclass it, write those for one sample, and call the instance on a batch: a dict of arrays with a leading
    axis N, in which images are `(N, H, W, C)`. Each sample gets its own draws.

    >>> class Shift(Operator):
    ...     def draw(self, key, size):
    ...         return jax.random.uniform(key)
    ...
    ...     def apply(self, sample, params):
    ...         return {**sample, "image": sample["image"] + params}
    >>> Shift()({"image": jnp.zeros((4, 8, 8, 3))}, key=jax.random.key(0))["image"].shape
    (4, 8, 8, 3)

    Args:
        rngs: where a call without a key gets one: the stream "augment", or else the default or first. Without
            `rngs`, operators are seeded in the order in which the program makes them.
    """

    _random: ClassVar[bool] = True
    _sets_channels: ClassVar[bool] = False
    """Whether its images have the same channels, whatever their modes were."""

    def __init__(self, *, rngs: nnx.Rngs | None = None) -> None:
        if rngs is not None and not isinstance(rngs, nnx.Rngs):
            raise TypeError(f"rngs must be an nnx.Rngs, such as nnx.Rngs(0), but got {rngs!r}.")
        self.rngs = nnx.data(rngs)
        if rngs is None and self._random:
            # NumPy, so that making an operator doesn't start a JAX backend.
            self._calls = CallCount(np.array([next(_default_seeds), 0], np.uint32))

    def draw(self, key: Any, size: Size | None) -> Any:
        """One sample's parameters, as a pytree, from a JAX key and the (height, width) of its image."""
        del key, size
        return None

    def apply(self, sample: Any, params: Any) -> Any:
        """The changed sample. It must be a pure function, and hand back the fields that it doesn't change."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(self, sample, params).")

    def output_size(self, size: Size | None) -> Size | None:
        """The image's size afterwards. None stands for a size that differs between samples.

        Override this in an operator that changes the size: a pipeline uses it to tell what it can compile.
        """
        return size

    def is_random(self) -> bool:
        """Whether its result may depend on its key. An operator of your own is taken to be random."""
        return self._random

    def __call__(self, batch: Any, *, key: Any = None) -> Any:
        """Run on a batch. With a `key` this is pure; without one it advances the operator's own `rngs`."""
        batch, aside = set_aside(batch)
        batch, length = narrow_batch(batch), batch_length(batch)
        stage = stages.running.get()
        if key is None and stage is not None:
            keys = stage.next_keys(self._label(), self._random)
            if keys.words[0].shape == (length,):
                with standard_promotion():
                    result = finish(self._run(batch, keys, stage.mode))
            else:
                # These are no longer the pipeline's samples, so they share the first one's key.
                result = _run_keyed(self, batch, Key(*(word[0] for word in keys.words)))
        else:
            key = self._next_key(batch) if key is None else key
            result = _run_keyed(self, batch, _lazy_key(key))
        return put_back(result, aside)

    def _next_key(self, batch: Any) -> Any:
        if not self._random:
            return Key(0, 0)
        try:
            if id(self) in _traced_copies:
                problem = "JAX gave this function a copy of it, whose rngs start anew in every call"
            elif (rngs := getattr(self, "rngs", None)) is not None:
                return key_from(rngs)
            elif not hasattr(self, "_calls"):
                problem = "its __init__ doesn't call super().__init__(rngs=...)"
            elif not is_traced(words := self._calls.get_value()) and is_compiling():
                problem = "its own rngs are constants of this compiled function"
            else:
                self._calls.set_value(words + np.array([0, 1], np.uint32))
                return words
        except errors.TraceContextError:
            problem = "it can't advance its own rngs from inside this JAX transformation"
        if Traced(lambda value, key: _run_batch(nnx.clone(self), value, key), batch, Key(0, 0)).uses_rest():
            raise ValueError(
                f"{type(self).__name__} needs random numbers, and {problem}. Call it with key=..., as in "
                "op(batch, key=key), or pass it to the function as an argument of nnx.jit."
            )
        return Key(0, 0)

    @classmethod
    def _pytree__unflatten(cls, static: Any, node_attrs: Any) -> Any:
        # Flax's transformations rebuild a module as a graph, and write its state back. JAX's come here. In
        # Flax's tree mode both do, and so can't be told apart.
        operator = super()._pytree__unflatten(static, node_attrs)
        if not is_eager() and config.nnx_graph_mode:
            _traced_copies[id(operator)] = operator
        return operator

    # What follows is the protocol among operators, composites and pipelines. Values are in their inner form.

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        """Apply to a sample or a batch. Where `params` is a `Key`, draw from it first."""
        return mode.each(self._run_one, value, params)

    def _run_one(self, sample: Any, params: Any) -> Any:
        def change(plain: Any, given: Any) -> Any:
            key = given.to_jax() if isinstance(given, Key) else None
            with users_promotion():
                result = self.apply(plain, given if key is None else self.draw(key, image_size(sample)))
            if result is None:
                raise TypeError(f"{self._label()} returned None. It must return the sample.")
            return result

        plain = expose(sample)
        if is_traced((plain, params)):
            result = Traced(change, plain, params)(plain, params)
        else:
            result = _on_host(change(as_arrays(plain), params), plain)
        return restore(result, plain, sample)

    def _label(self) -> str:
        """The name that errors and pictures use."""
        return type(self).__name__

    def _children(self) -> tuple["Operator", ...]:
        return ()

    def _steps(self) -> list[tuple["Operator", tuple[int, ...]]]:
        """The operators that this one runs in a row, each with the path from this one's key to its own."""
        return [(self, ())]

    def _traceable(self, size: Size) -> bool:
        """Whether it can be compiled for images of this size."""
        return self.output_size(size) is not None

    def _costly(self) -> bool:
        """Whether skipping it for a sample saves more than a step of a loop costs."""
        return True

    def _writes(self) -> frozenset[Any]:
        """The fields that it is known to write, even for a sample that it happens to leave alone."""
        return frozenset()

    def _sees_batch(self) -> bool:
        """Whether it needs a whole batch."""
        return self._mixes_samples() or self._has_stages()

    def _mixes_samples(self) -> bool:
        """Whether it holds a `BatchOperator`, which a random choice must give all of a batch or none."""
        return any(child._mixes_samples() for child in self._children())

    def _has_stages(self) -> bool:
        """Whether it holds modules that take whole batches, and may change their own state."""
        return any(child._has_stages() for child in self._children())

    def _subgraph(self) -> Any:
        """The graph that a pipeline may run in its place, or None."""
        return None

    def _is_built_in(self) -> bool:
        """Whether it runs on NumPy by itself, and holds none of the user's code or parameters."""
        return False


class BuiltIn(Operator):
    """An operator that works on the inner form directly. Its subclasses are final."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not cls.__module__.startswith("native.") and {"draw", "apply"} & vars(cls).keys():
            raise TypeError(
                f"{cls.__name__} overrides draw or apply of a built-in operator, which batches would bypass. "
                "Subclass native.Operator, and call the built-in operator's draw and apply from there."
            )

    def apply(self, sample: Any, params: Any) -> Any:
        return expose(self._run(sample, params, ONE))

    # NNX searches each attribute for arrays, several times, which is most of the cost of making an operator.
    # Data code that builds its transforms in `__getitem__` makes some for each sample.

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            is_new_setting = name not in vars(self) and _is_plain(value)
            (object.__setattr__ if is_new_setting else Operator.__setattr__)(self, name, value)

    def _check_value(self, key: str, value: Any, new_status: Any) -> None:
        if not _is_plain(value):
            super()._check_value(key, value, new_status)


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


def as_arrays(sample: Any) -> Any:
    if type(sample) is dict and isinstance(image := sample.get("image"), Image.Image):
        sample = {**sample, "image": with_colours(image)}
    return jax.tree.map(lambda leaf: host.to_pixels(leaf) if isinstance(leaf, Image.Image) else leaf, sample)


def _on_host(result: Any, sample: Any) -> Any:
    """`result`, with NumPy arrays for the JAX arrays that are new. A merge knows the others by identity."""
    given = {id(leaf) for leaf in jax.tree.leaves(sample)}

    def move(leaf: Any) -> Any:
        is_new = isinstance(leaf, jax.Array) and id(leaf) not in given
        return np.asarray(leaf) if is_new and not is_traced(leaf) else leaf

    return jax.tree.map(move, result)


def as_operator(stage: Any) -> Any:
    """A transform's `to_native()`, since it would misread a batch and draw only once. Others stay."""
    if type(stage).__module__.startswith("torchvision."):
        raise TypeError(
            f"{type(stage).__name__} is torchvision's own, which leaves JAX's arrays as they are. Import it "
            "from datarax_compat.transforms."
        )
    is_transform = (
        callable(stage) and not isinstance(stage, type | nnx.Module) and hasattr(stage, "to_native")
    )
    return stage.to_native() if is_transform else stage


def key_from(rngs: nnx.Rngs) -> jax.Array:
    """The next key of the stream "augment", or else of the default stream, or else of the first."""
    streams = [name for name, value in vars(rngs).items() if isinstance(value, nnx.RngStream)]
    if not streams:
        raise ValueError("rngs has no stream. Give it a seed, as in nnx.Rngs(0).")
    return rngs[next((name for name in ("augment", "default") if name in streams), streams[0])]()


def _lazy_key(key: Any) -> Any:
    """Leave a JAX key for the compiled program to unpack, which saves a wait for the device."""
    return key if isinstance(key, jax.Array | np.ndarray) else Key.of(key)


def _run_batch(operator: Operator, batch: Any, key: Any) -> Any:
    def run(sharding: Any, _: None, operator: Operator, batch: Any, key: Key) -> tuple[None, Any]:
        return None, _run_rows(operator, batch, key, sharding)

    return _on_mesh(run, None, operator, batch, key)[1]


def _run_rows(operator: Operator, batch: Any, key: Key, sharding: Any) -> Any:
    keys = key.child(jnp.arange(batch_length(batch)))
    with standard_promotion():
        return finish(beside_constants(type(operator)._run, operator, batch, keys, Batched(sharding)))


def _on_mesh(run: Callable[..., Any], state: Any, operator: Any, batch: Any, key: Any) -> tuple[Any, Any]:
    if (sharding := explicit_sharding(batch)) is not None:
        return on_auto_axes(run, sharding, batch_length(batch), state, operator, batch, Key.of(key))
    return run(None, state, operator, batch, Key.of(key))


def _run_stages(definition: Any, state: Any, batch: Any, key: Any) -> tuple[Any, Any]:
    """As `_run_batch`, for a split operator whose state may change. It also gives the state that did."""

    def run(sharding: Any, state: Any, _: None, batch: Any, key: Key) -> tuple[Any, Any]:
        operator = nnx.merge(definition, state, copy=True)
        result = _run_rows(operator, batch, key, sharding)
        new_definition, new_state = nnx.split(operator)
        if new_definition != definition:
            raise ValueError(
                "A node added or changed a plain attribute while it ran, which a compiled program can't do. "
                "Hold whatever changes in an nnx.Variable that the node makes in __init__."
            )
        return stages.written_state(state, new_state), result

    return _on_mesh(run, state, None, batch, key)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(run: Callable[..., Any], captured: Captured | None, *arguments: Any) -> Any:
    return without_host_draws(captured.generators if captured else {}, lambda: run(*arguments))


def _run_keyed(operator: Operator, batch: Any, key: Any) -> Any:
    def call(run: Callable[..., Any], *arguments: Any) -> Any:
        if is_traced(batch):
            generators = {} if operator._is_built_in() else read_by(operator).generators
            return without_host_draws(generators, lambda: run(*arguments))
        return _compiled(run, None if operator._is_built_in() else captured_by(operator), *arguments)

    if not operator._has_stages():
        return call(_run_batch, operator, batch, key)
    changed, result = call(_run_stages, *nnx.split(operator), batch, key)
    nnx.update(operator, changed)
    return result
