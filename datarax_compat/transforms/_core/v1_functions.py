"""v1's functions that differ from v2's only in the images that they take."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol

from datarax_compat.transforms._core.values import Value, unwrapped

_P = ParamSpec("_P")


class _OfImage(Protocol[_P]):
    """The type of a v1 function, whose first argument is named `img`."""

    def __call__(self, img: Value, *args: _P.args, **kwargs: _P.kwargs) -> Any: ...


def v1_function(
    function: Callable[Concatenate[Any, _P], Any], prepare: Any = unwrapped, *options: Any, name: str = ""
) -> _OfImage[_P]:
    """`function` of `prepare(img, *options)`, which unwraps a tv_tensor and raises for what v1 refuses."""

    @functools.wraps(function)
    def v1(img: Value, *args: Any, **kwargs: Any) -> Any:
        return function(prepare(img, *options), *args, **kwargs)

    signature = inspect.signature(function)
    first, *rest = signature.parameters.values()
    vars(v1)["__signature__"] = signature.replace(parameters=[first.replace(name="img"), *rest])
    v1.__name__ = v1.__qualname__ = name or function.__name__
    v1.__module__ = "datarax_compat.transforms.functional"
    return v1
