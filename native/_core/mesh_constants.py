"""Running code that closes over arrays on a mesh whose axes are explicit.

Operators run with the axes switched to automatic, where JAX refuses such arrays. They can't be switched too,
since only the code itself reaches them.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
from flax import nnx
from jax.sharding import AxisType, PartitionSpec

from native._core.closures import read_by
from native._core.keys import Key
from native._core.meshes import resharded, with_axes
from native._core.modes import Batched, Mode
from native._core.stages import written_state


def beside_constants(run: Callable[..., Any], module: Any, value: Any, keys: Key, mode: Mode) -> Any:
    """`run(module, value, keys, mode)`, with the axes explicit again if `module` closes over such arrays."""
    if mode.sharding is None or not read_by(holder := nnx.List([module])).is_on_mesh:
        return run(module, value, keys, mode)
    automatic, length = mode.sharding, len(keys.words[0])
    explicit = with_axes(automatic, AxisType.Explicit)
    definition, before = nnx.split(holder)

    def attempt(spec: PartitionSpec) -> Any:
        state = resharded(before, explicit)
        inputs = resharded((value, keys), explicit.update(spec=spec), length)
        with jax.sharding.use_abstract_mesh(explicit.mesh.abstract_mesh):
            copy = nnx.merge(definition, state, copy=True)
            result = run(copy[0], *inputs, Batched())
        nnx.update(holder, resharded(written_state(state, nnx.state(copy)), automatic))
        return resharded(result, automatic, length)

    # JAX can't tell how to split every operation. Then each device takes the whole batch, which raises any
    # other error again.
    with contextlib.suppress(Exception):
        return attempt(explicit.spec)
    return attempt(PartitionSpec())
