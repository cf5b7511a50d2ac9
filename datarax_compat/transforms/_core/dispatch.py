"""How a v2 function finds the kernel for a type of input.

A family writes a function for images, and registers it with `dispatched`. `kernel_for` and `mask_kernel_of`
add its kernels for other tv_tensors. `v2.functional` then makes the public function with `dispatcher`.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar, cast

import jax
import PIL.Image

from datarax_compat import tv_tensors
from datarax_compat._real_torch import torch_class
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._core.values import check_axes, unwrapped
from datarax_compat.tv_tensors import Image, Mask, TVTensor, Video
from datarax_compat.tv_tensors._foreign import adopt, is_foreign, own_class

_F = TypeVar("_F", bound=Callable[..., Any])
Kernel: TypeAlias = Callable[..., Any]

_NAMESPACE = "datarax_compat.transforms.v2.functional"
_KERNELS: dict[Kernel, dict[type, Kernel]] = {}
"""Each function's kernels by type of input. A family's function and its dispatcher share one table."""
_signature = functools.cache(inspect.signature)

IMAGE_TYPES = (PIL.Image.Image, Tensor, Image)


def dispatched(
    no_channels: type[Exception] | None = None, types: Iterable[type] = (*IMAGE_TYPES, Video)
) -> Callable[[_F], _F]:
    """A decorator that registers a function as its own kernel for `types`.

    `no_channels` is what torchvision raises for a plain tensor `(H, W)`, or None if it takes one.
    """

    def register(function: _F) -> _F:
        table = _KERNELS[function] = dict.fromkeys(types, function)
        if no_channels:
            table[Tensor] = lambda inpt, *args, **kw: function(check_axes(inpt, no_channels), *args, **kw)
        return function

    return register


def kernel_for(function: Kernel, cls: type[TVTensor]) -> Callable[[_F], _F]:
    """A decorator that registers a kernel of plain tensors for a built-in tv_tensor.

    The kernel is given those of the call's arguments and of the tv_tensor's attributes that it names. It
    returns a tensor, or that and a new `canvas_size`.
    """

    def register(kernel: _F) -> _F:
        _, *wanted = _signature(kernel).parameters

        def adapter(*args: Any, **kwargs: Any) -> TVTensor:
            inpt, known = _by_name(function, args, kwargs)
            known.update((name, getattr(inpt, name)) for name in cls._described_by)
            result = kernel(unwrapped(inpt), **{name: known[name] for name in wanted})
            if isinstance(result, tuple):
                return tv_tensors.wrap(result[0], like=inpt, canvas_size=result[1])
            return tv_tensors.wrap(result, like=inpt)

        _KERNELS[function][cls] = adapter
        return kernel

    return register


def add_kernel(function: Kernel, kernel: Kernel, *types: type) -> None:
    """Register a kernel that takes and gives the tv_tensors themselves."""
    _KERNELS[function].update(dict.fromkeys(types, kernel))


def mask_kernel_of(function: Kernel, **fixed: Any) -> Kernel:
    """The kernel for masks `(..., H, W)`, registered. It is the image's, with some arguments fixed."""
    return kernel_for(function, Mask)(_renamed_kernel(function, function, "mask", fixed, True))


def get_kernel(functional: Kernel, input_type: type, *, allow_passthrough: bool = False) -> Kernel:
    """What `functional` runs on `input_type`. With `allow_passthrough`, an unknown type is left as it is."""
    table = _KERNELS.get(functional)
    if not table:
        raise ValueError(f"{functional.__name__} has no kernels. Call it directly.")
    for cls in input_type.__mro__:
        if cls in table:
            return table[cls]
        if cls is TVTensor:
            break
    else:
        if is_foreign(input_type):
            kernel = get_kernel(functional, own_class(input_type), allow_passthrough=allow_passthrough)
            return lambda inpt, *args, **kwargs: kernel(adopt(inpt), *args, **kwargs)
        torch_tensor = torch_class("Tensor")
        if Tensor in table and issubclass(input_type, (jax.Array, jax.core.Tracer, torch_tensor)):
            return table[Tensor]
    if allow_passthrough:
        return lambda inpt, *args, **kwargs: inpt
    known = ", ".join("a PIL image" if cls is PIL.Image.Image else cls.__name__ for cls in table)
    raise TypeError(f"{functional.__name__} takes one of ({known}), but got {input_type.__name__}.")


@functools.cache
def _parameters(function: Kernel) -> tuple[dict[str, Any], dict[str, Any]]:
    """By name, and the defaults of those that have one."""
    parameters = dict(_signature(function).parameters)
    return parameters, {
        name: each.default for name, each in parameters.items() if each.default is not each.empty
    }


def _by_name(function: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A call's input, and all its other arguments by name, with the defaults."""
    names, defaults = _parameters(function)
    given = dict(zip(names, args, strict=False))
    known = {**defaults, **given, **kwargs}
    # `bind` takes as long as moving a sample's boxes, so it is called only for its errors.
    if len(args) + len(kwargs) != len(given | kwargs) or known.keys() != names.keys():
        try:
            _signature(function).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
    return known.pop(next(iter(names))), known


def dispatcher(function: _F) -> _F:
    """The public form of a `dispatched` function, which runs the kernel for its input's type."""

    @functools.wraps(function)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if args and get_kernel(function, type(args[0])) is function:
            return function(*args, **kwargs)
        inpt, arguments = _by_name(function, args, kwargs)
        return get_kernel(function, type(inpt))(inpt, **arguments)

    dispatch.__module__ = _NAMESPACE
    _KERNELS[dispatch] = _KERNELS[function]
    return cast(_F, dispatch)


def kernel_of(function: _F, kind: str, unwrap: bool = True) -> _F:
    """`function` for a plain tensor that holds an "image", a "video" or a "mask", under that name."""
    return cast(_F, _renamed_kernel(function, _KERNELS[function][Tensor], kind, {}, unwrap))


def with_kernels(function: _F, unwrap: bool = True) -> tuple[_F, _F, _F]:
    """The dispatcher of `function`, and its kernels for images and for videos.

    Given a tv_tensor, the kernels give a plain tensor, unless `unwrap` is False.
    """
    return dispatcher(function), kernel_of(function, "image", unwrap), kernel_of(function, "video", unwrap)


def _renamed_kernel(function: Kernel, body: Kernel, kind: str, fixed: dict[str, Any], unwrap: bool) -> Kernel:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        inpt, arguments = _by_name(kernel, args, kwargs)
        return body(unwrapped(inpt) if unwrap else inpt, **arguments, **fixed)

    signature = _signature(function)
    first, *rest = (parameter for name, parameter in signature.parameters.items() if name not in fixed)
    kernel.__signature__ = signature.replace(parameters=[first.replace(name=kind), *rest])  # type: ignore[attr-defined]
    kernel.__name__ = kernel.__qualname__ = f"{function.__name__}_{kind}"
    kernel.__module__ = _NAMESPACE
    kernel.__doc__ = f"`{function.__name__}` for a plain tensor, as `{kind}`."
    return kernel


def register_kernel(functional: Kernel | str, tv_tensor_cls: type) -> Callable[[_F], _F]:
    """A decorator that teaches a function, and the transforms that use it, a TVTensor subclass of your own.

    `functional` is the function or its name. The kernel is given the tv_tensor, and then the arguments.
    """
    public = vars(sys.modules[_NAMESPACE])
    found = public.get(functional) if isinstance(functional, str) else functional
    if not (inspect.isfunction(found) and found in public.values()):
        raise ValueError(
            f"functional must be a function of {_NAMESPACE} or its name, but got {functional!r}."
        )
    if not (isinstance(tv_tensor_cls, type) and issubclass(tv_tensor_cls, TVTensor)):
        raise ValueError(f"tv_tensor_cls must be a subclass of TVTensor, but got {tv_tensor_cls!r}.")
    table = _KERNELS.setdefault(found, {})
    if tv_tensor_cls in table or tv_tensor_cls in vars(tv_tensors).values():
        raise ValueError(
            f"{tv_tensor_cls.__name__} is built in, or has its kernel for {found.__name__} already. "
            "Register a subclass of it."
        )

    def register(kernel: _F) -> _F:
        table[tv_tensor_cls] = kernel
        return kernel

    return register
