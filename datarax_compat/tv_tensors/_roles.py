"""What a tensor holds: by its class, or by the class that it had before it was stacked or made plain."""

from typing import Any

from datarax_compat.tv_tensors._base import TVTensor
from datarax_compat.tv_tensors._foreign import is_foreign, own_class


def role_of(tensor: Any) -> type:
    """A class of `tv_tensors`, or `object` for a value with no role."""
    cls = getattr(tensor, "_stack_of", type(tensor))
    return own_class(cls) if is_foreign(cls) else cls if issubclass(cls, TVTensor) else object
