"""A small mutable tensor over NumPy, with torch's meanings."""

# Importing these attaches their methods to Tensor.
from datarax_compat._tensor import (  # noqa: F401
    conversion,
    creation,
    elementwise,
    indexing,
    joining,
    ordering,
    plain_operators,
    products,
    reductions,
    shapes,
)
from datarax_compat._tensor.core import (
    OwnTensor,
    Size,
    Tensor,
    as_numpy,
    canvas_behind,
    data_of,
    is_torch_tensor,
    pending_of,
)
from datarax_compat._tensor.dtypes import dtype_of, numpy_dtype

__all__ = [
    "OwnTensor",
    "Size",
    "Tensor",
    "as_numpy",
    "canvas_behind",
    "data_of",
    "dtype_of",
    "is_torch_tensor",
    "numpy_dtype",
    "pending_of",
]
