"""Decorators that give one function torch's forms: `f(x)`, `x.f()` and `x.f_()`.

They also turn NumPy's habits into torch's. Floating-point warnings are silenced, a bad shape raises
RuntimeError, and `axis` and `keepdims` are read as `dim` and `keepdim`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from datarax_compat._tensor.arguments import writable
from datarax_compat._tensor.core import OwnTensor, Tensor, is_torch_tensor, pending_of
from datarax_compat._tensor.dtypes import can_cast
from native._pipeline import pending

_F = TypeVar("_F", bound=Callable[..., Any])
_PLAIN = frozenset({int, float, bool, str, type(None), type(...)})
_ALIASES = {"axis": "dim", "keepdims": "keepdim"}

retype: Callable[[Any, Any], Any] | None = None
"""Where set, it is given each result and the call's arguments, and returns the result to use."""


def _adapt(body: _F, takes_out: bool) -> _F:
    name, quiet = body.__name__, np.errstate(all="ignore")(body)

    @wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        out = None
        if kwargs:
            kwargs = {_ALIASES.get(key, key): value for key, value in kwargs.items()}
            out = kwargs.pop("out", None) if takes_out else None
        try:
            result = quiet(*args, **kwargs)
        except np.exceptions.AxisError as error:
            raise IndexError(f"{name}: {error}") from None
        except ValueError as error:
            raise RuntimeError(f"{name}: {error}") from None
        if out is not None:
            return into(out, result)
        return result if retype is None else retype(result, (*args, *kwargs.values()))

    return cast(_F, call)


def retyped(result: Tensor, arguments: tuple[Any, ...]) -> Tensor:
    """For a function that takes none of these forms."""
    return result if retype is None else retype(result, arguments)


def function(body: _F) -> _F:
    """The function form alone. It takes `out=`."""
    return _adapt(body, takes_out=True)


def method(body: _F, name: str | None = None) -> _F:
    """Attach the method form to Tensor, and return the function form."""
    if name is not None:
        body.__name__ = body.__qualname__ = name
    setattr(Tensor, body.__name__, _adapt(body, takes_out=False))
    return function(body)


def in_place_too(body: _F, name: str | None = None) -> _F:
    """As `method`, and attach the form with a trailing underscore, which overwrites the tensor."""

    def overwrite(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = body(self, *args, **kwargs)
        if not overwrite_later(self, result):
            _store(self, result._array)
        return self

    method(overwrite, f"{name or body.__name__}_")
    return method(body, name)


def pointwise(body: _F, name: str | None = None) -> _F:
    """As `in_place_too`, for a function that treats each element by itself, and so can wait with an image."""
    label = name or body.__name__

    @wraps(body)
    def call(*args: Any, **kwargs: Any) -> Any:
        for image in args:
            if isinstance(image, OwnTensor) and type(image._pending) is pending.PendingArray:
                if (result := _pointwise_later(body, label, image, args, kwargs)) is not None:
                    return Tensor._wrap(result)
                break
        return body(*args, **kwargs)

    return in_place_too(cast(_F, call), label)


def _pointwise_later(body: Any, label: str, image: Any, args: Any, kwargs: Any) -> Any:
    others = [... if value is image else value for value in (*args, *kwargs.values())]
    if _PLAIN.issuperset(map(type, others)):
        # As text, 1 differs from 1.0, and 0.0 from -0.0.
        key = body, repr(others), *kwargs
    elif all(value is ... or _is_constant(value, image._pending) for value in others):
        key = None
    else:
        return None
    return image._pending.pointwise(label, partial(_on_table, body, image, args, kwargs), key)


def _is_constant(value: Any, image: Any) -> bool:
    if isinstance(value, OwnTensor | np.ndarray) or is_torch_tensor(value):
        return image.is_constant_in_channels(value.shape)
    return value is None or isinstance(value, int | float | str | np.generic)


def _on_table(body: Any, image: Tensor, args: Any, kwargs: Any, table: np.ndarray) -> np.ndarray:
    def swapped(value: Any) -> Any:
        return Tensor._wrap(table) if value is image else value

    return body(*map(swapped, args), **{name: swapped(value) for name, value in kwargs.items()})._array


def overwrite_later(target: Any, result: Any) -> bool:
    """Give a pending tensor a pending result's values. False if they have to be computed and copied."""
    old, new = pending_of(target), pending_of(result)
    return type(old) is type(new) is pending.PendingArray and old.overwrite(new)


def alias(name: str, original: _F) -> _F:
    """Give a function's methods a second name."""
    for suffix in ("", "_"):
        if original.__name__ + suffix in vars(Tensor):
            setattr(Tensor, name + suffix, getattr(Tensor, original.__name__ + suffix))
    return original


def into(out: Tensor, result: Tensor) -> Tensor:
    """Write a result into the caller's `out=`, which is first resized if it has to be."""
    if not (isinstance(out, OwnTensor) and isinstance(result, OwnTensor)):
        raise TypeError("out= must be one Tensor, for a function that returns one. Use the returned value.")
    if out.shape != result.shape:
        out._array = np.empty(result.shape, out._array.dtype)
    _store(out, result._array)
    return out


def _store(tensor: Tensor, result: np.ndarray) -> None:
    target = writable(tensor._array)
    if not can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"Can't write a {result.dtype} result into a {target.dtype} tensor. "
            "Convert the tensor first, as with .float(), or use the form that returns a new one."
        )
    if result.shape != target.shape:
        raise RuntimeError(f"Can't write a result of shape {result.shape} into a tensor of {target.shape}.")
    np.copyto(target, result, "unsafe")
