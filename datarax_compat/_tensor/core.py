"""The Tensor class: its storage and Python's protocols. The sibling modules attach its named methods."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from datarax_compat._tensor import dtypes
from datarax_compat._tensor.devices import CPU

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple that also has `numel()`."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return Size(item) if isinstance(index, slice) else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"Size({list(self)})"


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        # A jax.Array is left to its own operator, so that the result stays on its device.
        if not (isinstance(other, Tensor | int | float | np.ndarray | np.generic) or is_torch_tensor(other)):
            return NotImplemented
        function = getattr(Tensor, name)
        return function(other, self) if reflected else function(self, other)

    return apply


def _augmented(name: str) -> Callable[[Tensor, Any], Tensor]:
    return lambda self, other: getattr(self, name)(other)


class Tensor:
    """A mutable array in host memory, with torch's methods and torch's meanings for them.

    It goes straight into `jax.jit`, `jax.numpy` and NumPy. Subclasses are registered with JAX as they are
    defined.
    """

    __slots__ = ("__weakref__", "_array")
    _array: np.ndarray

    # Makes `ndarray * tensor` a Tensor.
    __array_priority__ = 1000
    device = CPU
    is_cuda = False
    requires_grad = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _register(cls)

    @classmethod
    def _wrap(cls, array: np.ndarray) -> Self:
        """An instance over `array`, with no copy and no check."""
        tensor = object.__new__(cls)
        tensor._array = array
        return tensor

    def _like(self, array: np.ndarray) -> Tensor:
        """The result of `clone`, `to` and `detach`. A subclass overrides this to keep its type there."""
        return wrap(array)

    @classmethod
    def _stack_lazily(cls, tensors: Any, dim: int) -> Tensor | None:
        """A subclass that can stack without computing its values returns the result here."""
        return None

    @property
    def shape(self) -> Size:
        return Size(self._array.shape)

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.dtype_of(self._array.dtype)

    def numpy(self) -> np.ndarray:
        return self._array.view()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype=dtype, copy=copy)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Tensor:
        return wrap(array)

    def __jax_array__(self) -> jax.Array:
        # A copy, because JAX may alias host memory and this tensor may change later.
        return jnp.array(self._array)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self._like(self._array)
        return _rebuild, (type(kept), self._array), getattr(kept, "__dict__", None)

    def __len__(self) -> int:
        if not self._array.ndim:
            raise TypeError("A tensor with no dimensions has no length. Use .item() for its value.")
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        array = self._array
        return (wrap(array[i, ...]) for i in range(len(self)))

    def __getitem__(self, index: Any) -> Tensor:
        return wrap(self._array[index])

    def __repr__(self) -> str:
        return f"tensor({self._array})"

    __hash__ = object.__hash__


def wrap(array: Any) -> Tensor:
    """A plain Tensor over an array, or over the scalar that NumPy gives where no dimension is left."""
    tensor = object.__new__(Tensor)
    tensor._array = array if type(array) is np.ndarray else np.asarray(array)
    return tensor


def method(function: _Function) -> _Function:
    """Make a function a Tensor method as well, so that torch's two forms share one body."""
    setattr(Tensor, function.__name__, function)
    return function


def is_torch_tensor(value: object) -> bool:
    """Whether `value` is a real `torch.Tensor`. It can't be unless something else has imported torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_numpy(value: Any) -> np.ndarray:
    """The data of a Tensor, a torch tensor, a jax.Array or an ndarray, with no copy where that is possible.

    The result for a jax.Array is read-only.
    """
    if isinstance(value, Tensor):
        return value._array
    if is_torch_tensor(value):
        return value.numpy(force=True)
    return np.asarray(value)


def _rebuild(cls: type[Tensor], array: np.ndarray) -> Tensor:
    return cls._wrap(array)


def _register(cls: type[Tensor]) -> None:
    jax.tree_util.register_pytree_node(
        cls, lambda tensor: ((tensor._array,), None), lambda _, leaves: leaves[0]
    )


_register(Tensor)
