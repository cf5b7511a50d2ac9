"""Error messages for the parts of torch that this package doesn't have."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from datarax_compat._tensor.devices import TO_ACCELERATOR

NO_AUTOGRAD = (
    "There is no autograd here. Differentiate a function with jax.grad or flax.nnx.grad, or for torch's "
    "autograd convert the tensor with torch.as_tensor."
)

_ADVICE = {
    "autograd backward enable_grad grad grad_fn register_hook retain_grad set_grad_enabled": NO_AUTOGRAD,
    "accelerator backends cuda mps set_default_device xpu": TO_ACCELERATOR,
    "amp autocast": "Cast the batch that the loader yields: batch.astype(jax.numpy.bfloat16).",
    "compile script": "Compile a function with jax.jit. A DataLoader compiles built-in transforms by itself.",
    "distributions poisson": "Draw with jax.random or numpy.random, such as numpy.random.beta(a, b).",
    "hub models": "Models are out of scope. Write them with flax.nnx.",
    "interpolate upsample": "Use datarax_compat.nn.functional.interpolate, or jax.image.resize.",
    "multiprocessing share_memory_": "Share memory between processes with multiprocessing.shared_memory.",
    "optim": "Optimisers are in Optax.",
    "random": "Use manual_seed, initial_seed, get_rng_state and set_rng_state from datarax_compat itself.",
    "set_default_dtype set_default_tensor_type": "The default is always float32. Pass dtype= where needed.",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}
_IN_GENERAL = (
    "Only the part of torch that data code uses is here. For the rest, convert with "
    "jax.numpy.asarray(tensor) and use jax.numpy; layers are in flax.nnx, and losses in Optax."
)


def missing(owner: str, name: str) -> AttributeError:
    """The error for `owner.name`, with the JAX way to do it."""
    message = f"{owner} has no attribute {name!r}."
    return AttributeError(message if name.startswith("_") else f"{message} {_advice(name)}")


def _advice(name: str) -> str:
    if name in _BY_NAME:
        return _BY_NAME[name]
    plain = name.rstrip("_")
    for module in (jnp, jnp.linalg, jax.nn):
        if plain in dir(module):
            return (
                f"Use {module.__name__}.{plain}. jax.numpy.asarray(tensor) turns a Tensor into a jax.Array."
            )
    return _IN_GENERAL
