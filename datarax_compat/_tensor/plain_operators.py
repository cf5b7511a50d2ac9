"""A short way through Python's operators, for operands that need no promotion.

Users' code for boxes makes hundreds of operations on a few numbers, where the checks cost more than NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from datarax_compat._tensor import forms
from datarax_compat._tensor.core import OwnTensor, Tensor, wrap

_FLOAT, _LONG, _BOOL = map(np.dtype, (np.float32, np.int64, bool))
_NUMBERS = {_FLOAT: (float, int), _LONG: (int,), _BOOL: ()}
"""The Python numbers that leave each dtype as it is, in torch and in NumPy."""
_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal}


def _shorten(name: str, ufunc: Any, dtypes: tuple[np.dtype, ...], reflected: bool = False) -> None:
    general: Callable[..., Tensor] = getattr(Tensor, name)
    quiet, numbers = np.errstate(all="ignore")(ufunc), {dtype: _NUMBERS[dtype] for dtype in dtypes}

    def apply(self: Tensor, other: Any) -> Tensor:
        if self._pending is None and forms.retype is None and (own := self._array).dtype in numbers:
            is_tensor = isinstance(other, OwnTensor) and other._pending is None
            given = other._array if is_tensor else other
            if given.dtype == own.dtype if is_tensor else type(other) in numbers[own.dtype]:
                try:
                    return wrap(quiet(given, own) if reflected else quiet(own, given))
                except (ValueError, OverflowError):
                    # The general way has torch's error.
                    pass
        return general(self, other)

    setattr(Tensor, name, apply)


for _name, _ufunc in (_ARITHMETIC | _COMPARISONS).items():
    _shorten(f"__{_name}__", _ufunc, (_FLOAT, _LONG))
for _name, _ufunc in _ARITHMETIC.items():
    _shorten(f"__r{_name}__", _ufunc, (_FLOAT, _LONG), reflected=True)
_shorten("__truediv__", np.divide, (_FLOAT,))
_shorten("__and__", np.bitwise_and, (_BOOL,))
_shorten("__or__", np.bitwise_or, (_BOOL,))
