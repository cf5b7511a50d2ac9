"""torchvision's own tv_tensors, which reach us from half-ported code and from its datasets."""

import functools
from typing import Any

from datarax_compat import tv_tensors
from datarax_compat._real_torch import torch_class
from datarax_compat._tensor import Tensor


def is_foreign(cls: type) -> bool:
    """Whether `cls` is a TVTensor of torchvision's. It can't be unless something else has imported that."""
    return issubclass(cls, torch_class("TVTensor", "torchvision.tv_tensors"))


def own_class(cls: type) -> type[tv_tensors.TVTensor]:
    """Our class for one of torchvision's, or for a class derived from one."""
    name = next(base.__name__ for base in cls.__mro__ if base.__module__.startswith("torchvision."))
    return getattr(tv_tensors, name)


@functools.lru_cache(maxsize=256)
def counterpart(cls: type) -> type:
    """Our class for torch's `Tensor` or one of torchvision's own tv_tensors. Any other stays as it is."""
    if cls is torch_class("Tensor"):
        return Tensor
    return own_class(cls) if cls.__module__.startswith("torchvision.") and is_foreign(cls) else cls


def adopt(value: Any) -> Any:
    """Our tv_tensor over the memory of one of torchvision's. Any other value is returned as it is."""
    return own_class(type(value)).wrap(value, value) if is_foreign(type(value)) else value
