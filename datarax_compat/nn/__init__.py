"""`torch.nn`'s containers, as plain callables for transforms. Layers are in `flax.nnx`."""

import typing as _typing

from datarax_compat._tensor.missing import missing as _missing
from datarax_compat.nn import functional, utils
from datarax_compat.nn._modules import Identity, Module, ModuleList, Sequential

__all__ = ["Identity", "Module", "ModuleList", "Sequential", "functional", "utils"]


if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        raise _missing(__name__, name)
