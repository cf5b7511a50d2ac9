"""`torch.nn`'s containers, as plain callables for transforms. Layers are in `flax.nnx`."""

from typing import Any as _Any

from datarax_compat._tensor.missing import missing as _missing
from datarax_compat.nn import functional
from datarax_compat.nn._modules import Identity, Module, ModuleList, Sequential

__all__ = ["Identity", "Module", "ModuleList", "Sequential", "functional"]


def __getattr__(name: str) -> _Any:
    raise _missing(__name__, name)
