"""`return_tensors`: whether batches hold `jax.Array`s, NumPy arrays or torch's tensors."""

import contextlib
import importlib.util
import types
import warnings
from typing import Any

import jax
import numpy as np

from datarax_compat._frames import users_stacklevel
from datarax_compat._tensor import Tensor
from datarax_compat._tensor.bridge import to_torch
from datarax_compat.tv_tensors import TVTensor
from datarax_compat.utils.data._loader.workers.jax_guard import has_jax_started

_ACCELERATOR_PLUGINS = ("jax_plugins", "libtpu")
_kept_on_cpu = False


def prepare(kind: str) -> None:
    """Ready the process for a loader of this kind."""
    global _kept_on_cpu
    if kind == "pt":
        # As JAX starts it opens every accelerator, which takes memory on each though no array goes there.
        if not jax.config.values["jax_platforms"] and not has_jax_started():
            jax.config.update("jax_platforms", "cpu")
            _kept_on_cpu = any(map(importlib.util.find_spec, _ACCELERATOR_PLUGINS))
    elif kind == "jax" and _kept_on_cpu:
        _kept_on_cpu = False
        warnings.warn(
            'An earlier loader with return_tensors="pt" has kept JAX on the CPU, so these batches are there '
            "too. To run a JAX model on an accelerator, call jax.devices() before making that loader.",
            stacklevel=users_stacklevel(),
        )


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
