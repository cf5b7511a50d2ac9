"""The base class, and the rule for which results keep it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, Self, TypeVar

from datarax_compat._real_torch import torch_module
from datarax_compat._tensor import Tensor, data_of, forms
from datarax_compat._tensor.creation import as_tensor

_T = TypeVar("_T", bound="TVTensor")


class TVTensor(Tensor):
    """A Tensor with a role in a sample. Derive from it for a role of your own, and see `register_kernel`.

    `clone`, `to`, `detach`, `pin_memory` and `requires_grad_` keep the class. Any other operation gives a
    plain Tensor, unless `set_return_type` says otherwise.
    """

    _described_by: tuple[str, ...] = ()
    """The attributes that say how to read the values."""

    @staticmethod
    def _to_tensor(
        data: Any, dtype: Any = None, device: Any = None, requires_grad: bool | None = None
    ) -> Tensor:
        # Users' subclasses call this by torchvision's name.
        return as_tensor(data, dtype=dtype, device=device).requires_grad_(bool(requires_grad))

    @classmethod
    def wrap(cls, tensor: Tensor, like: TVTensor, **kwargs: Any) -> Self:
        """`tensor`'s memory in this class. A subclass with attributes overrides this to copy `like`'s."""
        return cls._wrap(data_of(tensor))

    def _like(self, array: Any) -> Self:
        result = self._wrap(array)
        vars(result).update(vars(self))
        return result

    def _with_torchvisions_role(self, converted: Any) -> Any:
        theirs = torch_module("torchvision.tv_tensors")
        cls = next(each for each in type(self).__mro__ if each.__module__.startswith(f"{__package__}."))
        if theirs is None:
            # A plain tensor is still an image to the next step, but would no longer be a mask or boxes.
            return converted if cls.__name__ in ("Image", "Video") else self
        result = converted.as_subclass(getattr(theirs, cls.__name__))
        vars(result).update(vars(self))
        if cls.__name__ == "BoundingBoxes":
            result.format = theirs.BoundingBoxFormat[result.format.name]
        return result

    def pin_memory(self) -> Self:
        return self._like(self._array)

    def __getitem__(self, index: Any) -> Tensor:
        return _typed(super().__getitem__(index), self)

    def __iter__(self) -> Iterator[Tensor]:
        return (_typed(row, self) for row in super().__iter__())

    def __repr__(self) -> str:
        details = "".join(f", {name}={getattr(self, name)}" for name in self._described_by)
        return f"{super().__repr__()[:-1]}{details})"


def wrap(wrappee: Tensor, *, like: _T, **kwargs: Any) -> _T:
    """`wrappee`'s memory, in the class of `like` and with its attributes. Keywords replace attributes.

    >>> from datarax_compat.tv_tensors import KeyPoints
    >>> points = KeyPoints([[1, 2]], canvas_size=(4, 4))
    >>> wrap(points * 2, like=points, canvas_size=(8, 8))
    KeyPoints([[2, 4]], canvas_size=(8, 8))
    """
    if isinstance(like, TVTensor):
        return like.wrap(wrappee, like, **kwargs)
    return Tensor._wrap(data_of(wrappee))


class _Restorer:
    """A context that ends by putting back the return type from before it was made."""

    def __init__(self) -> None:
        self._previous = forms.retype

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        forms.retype = self._previous


def set_return_type(return_type: str) -> _Restorer:
    """Choose what tensor operations give for a TVTensor: "Tensor", the default, or "TVTensor".

    It holds for the whole process from the call on. In a `with` statement it ends with the block.
    """
    choices = {"tensor": None, "tvtensor": _retype}
    if return_type.lower() not in choices:
        raise ValueError(f"return_type must be 'TVTensor' or 'Tensor', but got {return_type!r}.")
    restorer = _Restorer()
    forms.retype = choices[return_type.lower()]
    return restorer


def _retype(result: Any, arguments: Sequence[Any]) -> Any:
    """The result in the class of the first TVTensor among the arguments."""
    flat = (item for value in arguments for item in (value if isinstance(value, list | tuple) else [value]))
    model = next((item for item in flat if isinstance(item, TVTensor)), None)
    if model is not None and type(result) in (list, tuple):
        return type(result)(_retype(item, [model]) for item in result)
    return model._like(result._data) if model is not None and type(result) is Tensor else result


def _typed(result: Tensor, source: TVTensor) -> Tensor:
    return result if forms.retype is None else source._like(result._data)


def _giving_plain(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @wraps(method)
    def call(self: TVTensor, *args: Any, **kwargs: Any) -> Tensor:
        return _typed(method(self, *args, **kwargs).as_subclass(Tensor), self)

    return call


# An in-place method changes the TVTensor, yet returns a plain view of it.
for _name, _method in vars(Tensor).items():
    if _name.endswith("_") and not _name.startswith("_") and _name != "requires_grad_":
        setattr(TVTensor, _name, _giving_plain(_method))
