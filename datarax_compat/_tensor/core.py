"""The Tensor class: its storage and Python's protocols. The sibling modules attach its named methods."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from datarax_compat._real_torch import torch_class, torch_module
from datarax_compat._tensor import dtypes
from datarax_compat._tensor.bridge import TorchArgument, noted_rows
from datarax_compat._tensor.devices import CPU, check_device
from datarax_compat._tensor.literals import from_legacy_arguments
from datarax_compat._tensor.missing import NO_AUTOGRAD, missing
from datarax_compat._tensor.subscripts import locate, sliced_ranges
from native._pipeline import pending

_T = TypeVar("_T", bound="Tensor")
_PENDING = frozenset({pending.PendingArray, pending.PendingBatch, pending.PendingCanvas})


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


def _operator(name: str, reflected: bool = False) -> Callable[..., Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        # A jax.Array is left to its own operator, so that the result stays on its device.
        if not (isinstance(other, _OPERANDS) or is_torch_tensor(other)):
            return NotImplemented
        function = getattr(Tensor, name)
        return function(other, self) if reflected else function(self, other)

    return apply


def _operators(name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor], Callable[..., Tensor]]:
    """The plain, reflected and augmented operators for a method."""
    return _operator(name), _operator(name, True), lambda self, other: getattr(self, name + "_")(other)


if TYPE_CHECKING:
    from datarax_compat._tensor.declarations import Methods as _Base
else:

    class _Base(TorchArgument):
        __slots__ = ()

        def __getattr__(self, name: str) -> Any:
            if name == "_array" and (later := self._pending) is not None:
                self._array = array = later.values()
                self._pending = None
                return array
            raise missing(type(self).__name__, name)


class _TensorClass(abc.ABCMeta):
    """Counts torch's tensors as `Tensor`s. It derives from ABCMeta so that a subclass can also be an ABC."""

    def __new__(mcls, name: str, bases: tuple[type, ...], *args: Any, **kwargs: Any) -> Any:
        is_subclass = mcls is _TensorClass and bases != (_Base,)
        return super().__new__(_TensorSubclass if is_subclass else mcls, name, bases, *args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        return type.__instancecheck__(cls, value) or (cls is Tensor and is_torch_tensor(value))

    def __subclasscheck__(cls, other: type) -> bool:
        if type.__subclasscheck__(cls, other):
            return True
        return cls is Tensor and issubclass(other, torch_class("Tensor"))


class _TensorSubclass(_TensorClass):
    """The plain checks, which take no Python call. Transforms make them on every value of a sample."""

    __instancecheck__: Any = type.__instancecheck__
    __subclasscheck__: Any = type.__subclasscheck__


class Tensor(_Base, metaclass=_TensorClass):
    """A mutable array in host memory, with torch's methods and torch's meanings for them.

    It goes straight into `jax.jit`, `jax.numpy`, NumPy and torch's functions. Subclasses are registered with
    JAX as they are defined. `isinstance(x, Tensor)` also holds for a real torch tensor.
    """

    __slots__ = ("__weakref__", "_array", "_pending", "_stack_of")
    _array: np.ndarray
    _pending: Any
    """None, or values that don't exist yet. `_array` is then unset, and reading it computes them."""
    _stack_of: type
    """The subclass that it had before it was stacked or made plain, which tells masks from images."""

    # Makes `ndarray * tensor` a Tensor.
    __array_priority__ = 1000
    device = CPU
    is_cuda = False

    def __new__(cls, *args: Any, device: Any = None, **kwargs: Any) -> Self:
        """`Tensor(2, 3)` is float32 zeros, and `Tensor([2, 3])` is that data as float32."""
        if cls is not Tensor and (cls.__init__ is not object.__init__ or not args):
            # The subclass has a constructor of its own, which sets the data.
            tensor = object.__new__(cls)
            tensor._pending = None
            return tensor
        if kwargs:
            raise TypeError(f"Tensor() does not take {', '.join(kwargs)}. Use tensor(data, dtype=...).")
        check_device(device)
        is_tensor = len(args) == 1 and (isinstance(args[0], OwnTensor) or is_torch_tensor(args[0]))
        if is_tensor:
            args = (as_numpy(args[0]),)
        return cls._wrap(
            from_legacy_arguments(args, args[0].dtype if is_tensor else dtypes.float32.dtype, Size)
        )

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _register(cls)

    @classmethod
    def _wrap(cls, array: Any) -> Self:
        """An instance over an array or over pending values, with no copy and no check."""
        tensor = object.__new__(cls)
        if type(array) in _PENDING:
            tensor._pending = array
        else:
            tensor._array, tensor._pending = array, None
        return tensor

    @property
    def _data(self) -> Any:
        """Its pending values if it has such, and otherwise its array. Both have a shape and a dtype."""
        return self._array if self._pending is None else self._pending

    def _like(self, array: Any) -> Tensor:
        """The result of `clone`, `to` and `detach`. A subclass overrides this to keep its type there."""
        return wrap(array)

    def _with_role(self, array: np.ndarray) -> Any:
        """For `native.pad_boxes`: `array` as a tensor in this one's role, or as it is if this has none."""
        if (role := getattr(self, "_stack_of", None)) is None:
            return array if type(self) is Tensor else self._like(array)
        result = wrap(array)
        result._stack_of = role
        return result

    @property
    def shape(self) -> Size:
        return Size((self._pending or self._array).shape)

    @property
    def ndim(self) -> int:
        return len((self._pending or self._array).shape)

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.dtype_of((self._pending or self._array).dtype)

    @property
    def itemsize(self) -> int:
        return self._array.itemsize

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    @property
    def T(self) -> Tensor:
        return wrap(self._array.T)

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    @property
    def data(self) -> Tensor:
        return wrap(self._array)

    @data.setter
    def data(self, value: Any) -> None:
        self._array, self._pending = as_numpy(value), None

    @property
    def requires_grad(self) -> bool:
        return False

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted:
            raise RuntimeError(f"A Tensor can't require a gradient. {NO_AUTOGRAD}")

    def size(self, dim: int | None = None) -> Any:
        shape = self.shape
        if dim is not None and not -len(shape) <= dim < len(shape):
            raise IndexError(f"Dimension {dim} is out of range for the shape {tuple(shape)}.")
        return shape if dim is None else shape[dim]

    def dim(self) -> int:
        return self.ndim

    ndimension = dim

    def numel(self) -> int:
        return math.prod(self._data.shape)

    nelement = numel

    def as_subclass(self, cls: type[_T]) -> _T:
        """The same memory as an instance of `cls`, whose constructor is not called."""
        return cls._wrap(self._data)

    def numpy(self, *, force: bool = False) -> np.ndarray:
        """The same memory as an ndarray. `force` has no meaning here: there is never a copy to make."""
        return self._array.view()

    def tolist(self) -> Any:
        return self._array.tolist()

    def item(self) -> Any:
        return self._only_value(RuntimeError)

    def _only_value(self, error: type[Exception]) -> Any:
        array = self._array
        if array.size != 1:
            raise error(
                f"Only a tensor of one element has a single value, but this one has the shape {array.shape}. "
                "Use .tolist(), or reduce it first, as with .any() or .all()."
            )
        return array.item()

    def _as_torch(self, torch: Any) -> Any:
        array = self._array
        if not array.flags.writeable or min(array.strides, default=0) < 0:
            array = array.copy()
        if array.dtype == dtypes.BFLOAT16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    @property
    def __numpy_dtype__(self) -> np.dtype:
        # JAX asks NumPy for the dtype of what it is given, and NumPy refuses a foreign `.dtype`.
        return self._array.dtype

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype=dtype, copy=copy)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Tensor:
        return wrap(array)

    def __jax_array__(self) -> jax.Array:
        # A copy, because JAX may alias host memory and this tensor may change later.
        return jnp.array(self._array)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce_over(self._array)

    def _reduce_over(self, data: Any) -> tuple[Any, ...]:
        kept = self._like(data)
        state = getattr(kept, "__dict__", None)
        if stack_of := getattr(self, "_stack_of", None):
            state = state, {"_stack_of": stack_of}
        return _rebuild, (type(kept), data), state

    def __len__(self) -> int:
        if not (shape := self._data.shape):
            raise TypeError("A tensor with no dimensions has no length. Use .item() for its value.")
        return shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if (canvas := canvas_behind(self)) is not None:
            return (wrap(canvas_part(canvas, row)) for row in range(len(self)))
        return map(wrap, noted_rows(self, len(self)))

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, value: Any) -> bool:
        return bool(self.eq(value).any())

    def __getitem__(self, index: Any) -> Tensor:
        if self._pending is not None and (later := _part_of(self._pending, index)) is not None:
            return wrap(later)
        view, arrays = locate(self._array, index)
        return wrap(view if arrays is None else np.asarray(view[arrays], order="C"))

    def __setitem__(self, index: Any, value: Any) -> None:
        self._assign(index, value)

    def __bool__(self) -> bool:
        return bool(self._only_value(RuntimeError))

    def __int__(self) -> int:
        return int(self._only_value(ValueError))

    def __float__(self) -> float:
        return float(self._only_value(ValueError))

    def __index__(self) -> int:
        if dtypes.is_float(self._array.dtype):
            raise TypeError("A floating-point tensor can't be an index or a size. Call .long() on it.")
        return int(self._only_value(TypeError))

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self._array.ndim else format(self.item(), spec)

    def __repr__(self) -> str:
        array, dtype = dtypes.widened(self._array), self._array.dtype
        opening = "tensor(" if type(self._like(array)) is Tensor else f"{type(self).__name__}("
        # Whole numbers need no decimals. A sample is enough to tell, as a long tensor is summarised.
        sample = array.flat[:1000]
        whole = not dtypes.is_float(array.dtype) or np.array_equal(sample, sample.round(), equal_nan=True)
        mode: Any = "maxprec" if whole else "fixed"
        parts = [np.array2string(array, 80, 4, True, separator=", ", prefix=opening, floatmode=mode)]
        if not array.size and array.ndim > 1:
            parts.append(f"size={array.shape}")
        if dtype not in dtypes.OF_NUMBER.values():
            parts.append(f"dtype={dtype}")
        return f"{opening}{', '.join(parts)})"

    def __rtruediv__(self, other: Any) -> Tensor:
        # It rounds twice, as torch does. That shows when the quotient is then truncated to an integer.
        return self.reciprocal().__mul__(other)

    def __neg__(self) -> Tensor:
        return self.neg()

    def __pos__(self) -> Tensor:
        return wrap(self._array)

    def __abs__(self) -> Tensor:
        return self.abs()

    def __invert__(self) -> Tensor:
        if dtypes.is_float(self._array.dtype):
            raise TypeError("~ takes a boolean or an integer tensor, but got floats. Call .bool() on it.")
        return self.bitwise_not()

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __itruediv__ = _operators("div")[::2]
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")
    __eq__: Any = _operator("eq")
    __ne__: Any = _operator("ne")
    __hash__ = object.__hash__


if TYPE_CHECKING:
    OwnTensor = Tensor
else:
    OwnTensor = _Base
    """For an `isinstance` that holds for this package's tensors alone, and takes no Python call."""


def wrap(array: Any) -> Tensor:
    """A plain Tensor over an array, pending values, or the scalar that NumPy gives for no dimensions."""
    if type(array) is not np.ndarray:
        return Tensor._wrap(array if type(array) in _PENDING else np.asarray(array))
    tensor = object.__new__(Tensor)
    tensor._array, tensor._pending = array, None
    return tensor


def is_torch_tensor(value: object) -> bool:
    """Whether `value` is a real `torch.Tensor`. It can't be unless something else has imported torch."""
    return isinstance(value, torch_class("Tensor"))


def as_numpy(value: Any) -> np.ndarray:
    """The data of a Tensor, a torch tensor, a jax.Array or an ndarray, with no copy where that is possible.

    The result for a jax.Array is read-only.
    """
    if isinstance(value, OwnTensor):
        return value._array
    if is_torch_tensor(value):
        torch = torch_module()
        if value.dtype == torch.bfloat16:
            return value.detach().view(torch.int16).numpy(force=True).view(dtypes.BFLOAT16)
        return value.numpy(force=True)
    return np.asarray(value)


def data_of(value: Any) -> Any:
    """As `as_numpy`, but values that are pending stay so."""
    return value._data if isinstance(value, OwnTensor) else as_numpy(value)


def pending_of(value: object) -> Any:
    """A tensor's `PendingArray` or `PendingBatch` if its values don't exist yet, and otherwise None."""
    later = value._pending if isinstance(value, OwnTensor) else None
    return later if later is not None and later.is_pending else None


def pending_image(value: object) -> pending.PendingArray | None:
    """As `pending_of`, for one image alone."""
    later = pending_of(value)
    return later if type(later) is pending.PendingArray else None


def canvas_behind(value: object) -> pending.PendingCanvas | None:
    """A tensor's canvas, if its memory is still unwritten."""
    later = value._pending if isinstance(value, OwnTensor) else None
    return later if type(later) is pending.PendingCanvas and later.is_blank else None


def canvas_part(canvas: pending.PendingCanvas, index: Any) -> pending.PendingCanvas | None:
    """`canvas[index]`, if that is a view."""
    view, arrays = locate(canvas.view, index)
    return canvas.part(view) if arrays is None else None


def _part_of(image: Any, index: Any) -> Any:
    """A view of a canvas or of a pending image, or the masks that a tensor picks. Otherwise None."""
    if type(image) is pending.PendingCanvas:
        return canvas_part(image, index)
    if type(image) is not pending.PendingArray:
        return None
    if isinstance(index, OwnTensor | np.ndarray):
        return image.picked(as_numpy(index))
    if index is None or (type(index) is int and index == 0):
        return image.unsqueezed() if index is None else image.squeezed()
    if (ranges := sliced_ranges(image.shape, index)) is None:
        return None
    if 0 in image.axes and len(ranges[channel := image.axes.index(0)]) != image.shape[channel]:
        return None
    rows, columns = ranges[image.axes.index(1)], ranges[image.axes.index(2)]
    return image.cropped((rows.start, columns.start, len(rows), len(columns))) if rows and columns else None


def _rebuild(cls: type[Tensor], array: Any) -> Tensor:
    return cls._wrap(array)


def _register(cls: type[Tensor]) -> None:
    jax.tree_util.register_pytree_node(
        cls, lambda tensor: ((tensor._array,), None), lambda _, leaves: leaves[0]
    )


_OPERANDS = (OwnTensor, int, float, np.ndarray, np.generic)
_register(Tensor)
