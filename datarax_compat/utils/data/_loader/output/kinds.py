"""`return_tensors`: whether batches hold `jax.Array`s, NumPy arrays or torch's tensors."""

import contextlib
import functools
import importlib.util
import types
from typing import Any

import jax
import numpy as np

from datarax_compat._tensor import Tensor
from datarax_compat._tensor.bridge import to_torch
from datarax_compat.tv_tensors import TVTensor
from datarax_compat.utils.data._loader.workers.jax_guard import has_jax_started

_ACCELERATOR_PLUGINS = ("jax_plugins", "libtpu")
_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
_KEPT_ON_CPU = (
    'A loader with return_tensors="pt" has started JAX on the CPU alone, to leave the accelerators to '
    "torch. To run JAX on them too, call jax.devices() before that loader's first batch. To run it on the "
    "CPU, set JAX_PLATFORMS=cpu."
)


@functools.cache
def _leave_accelerators_to_torch() -> None:
    """As JAX starts it opens every accelerator, which takes memory on each though no array goes there."""
    if not jax.config.values["jax_platforms"] and not has_jax_started():
        jax.config.update("jax_platforms", "cpu")
        if any(map(importlib.util.find_spec, _ACCELERATOR_PLUGINS)):
            jax.monitoring.register_scalar_listener(_refuse_other_programs)


def _refuse_other_programs(event: str, value: Any, **details: Any) -> None:
    """A JAX model would otherwise run on the CPU, and only its speed would show it."""
    if event == _COMPILE_EVENT and jax.config.values["jax_default_device"] is None:
        raise RuntimeError(_KEPT_ON_CPU)


def require(kind: str) -> None:
    """Import what batches of this kind need. A loader that is only looked at, as by `preview`, needs none."""
    if kind == "pt":
        try:
            importlib.import_module("torch")
        except ModuleNotFoundError as error:
            error.add_note('return_tensors="pt" needs torch. Install it, or use "np" or "jax".')
            raise


def computing(kind: str) -> contextlib.AbstractContextManager[Any]:
    """The context in which a loader's compiled programs run."""
    if kind == "pt":
        _leave_accelerators_to_torch()
    return contextlib.nullcontext() if kind == "jax" else jax.default_device("cpu")


def from_tensor(tensor: Tensor, kind: str) -> Any:
    """The same memory as an ndarray or as torch's tensor, which keeps a tv_tensor's role."""
    if kind == "np":
        return tensor.numpy()
    if isinstance(tensor, TVTensor):
        importlib.import_module("torchvision.tv_tensors")
    return to_torch(tensor, keep_roles=True)


def from_array(array: np.ndarray, kind: str) -> Any:
    return from_tensor(Tensor._wrap(array), kind)


def writable(result: jax.Array) -> np.ndarray:
    """The memory of a program's result on the CPU. Nothing else reads it, so the user may write to it."""
    array = np.asarray(result)
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    owner = types.SimpleNamespace(__array_interface__=interface, arrays=(array, result))
    return np.asarray(owner).view(array.dtype)


def can_pin() -> bool:
    """Whether torch has an accelerator that pinned memory would speed the copy to."""
    torch = importlib.import_module("torch")
    return getattr(torch, "accelerator", torch.cuda).is_available() and not torch.backends.mps.is_available()


def pinned(batch: Any) -> Any:
    return importlib.import_module("torch.utils.data._utils.pin_memory").pin_memory(batch)
