"""How a v2 function finds the kernel for a type of input. Users' code knows this module by its name."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar, cast

import jax
from PIL import Image

from datarax_compat import tv_tensors
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._ops.values import is_tensor, planar, unwrapped
from datarax_compat.tv_tensors import TVTensor
from datarax_compat.tv_tensors._foreign import adopt, is_foreign, own_class

_P = ParamSpec("_P")
_F = TypeVar("_F", bound=Callable[..., Any])
Kernel: TypeAlias = Callable[..., Any]

_NAMESPACE = __name__.rpartition(".")[0]
_KERNELS: dict[Kernel, dict[type, Kernel]] = {}
_signature = functools.cache(inspect.signature)

STILLS = (Image.Image, Tensor, tv_tensors.Image)
PICTURES = (*STILLS, tv_tensors.Video)


def is_pure_tensor(inpt: Any) -> bool:
    """Whether `inpt` is a Tensor, a torch tensor or a `jax.Array`, and not a tv_tensor."""
    return is_tensor(inpt) and not isinstance(inpt, TVTensor) and not is_foreign(type(inpt))


def register_kernel(functional: Kernel | str, tv_tensor_cls: type) -> Callable[[_F], _F]:
    """A decorator that teaches a function, and the transforms that use it, a TVTensor subclass of your own.

    `functional` is the function or its name. The kernel is given the tv_tensor, and then the arguments.
    """
    found = getattr(sys.modules[_NAMESPACE], functional, None) if isinstance(functional, str) else functional
    if not (callable(found) and getattr(found, "__module__", "").startswith(_NAMESPACE)):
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


def _get_kernel(functional: Kernel, input_type: type, *, allow_passthrough: bool = False) -> Kernel:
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
            kernel = _get_kernel(functional, own_class(input_type), allow_passthrough=allow_passthrough)
            return lambda inpt, *args, **kwargs: kernel(adopt(inpt), *args, **kwargs)
        torch_tensor = getattr(sys.modules.get("torch"), "Tensor", ())
        if Tensor in table and issubclass(input_type, (jax.Array, jax.core.Tracer, torch_tensor)):
            return table[Tensor]
    if allow_passthrough:
        return lambda inpt, *args, **kwargs: inpt
    known = ", ".join("a PIL image" if cls is Image.Image else cls.__name__ for cls in table)
    raise TypeError(f"{functional.__name__} takes one of ({known}), but got {input_type.__name__}.")


def _by_name(function: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A call's input, and all its other arguments by name, with the defaults."""
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}(): {error}") from None
    bound.apply_defaults()
    return bound.arguments.pop(next(iter(bound.arguments))), bound.arguments


def dispatcher(body: _F, kinds: Iterable[type] = PICTURES, flat: type[Exception] | None = None) -> _F:
    """The public function over `body`, which serves `kinds`. A plain tensor `(H, W)` raises `flat`."""
    table: dict[type, Kernel] = dict.fromkeys(kinds, body)
    if flat:
        table[Tensor] = lambda inpt, *args, **kwargs: body(planar(inpt, flat), *args, **kwargs)

    @functools.wraps(body)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if args and _get_kernel(dispatch, type(args[0])) is body:
            return body(*args, **kwargs)
        inpt, arguments = _by_name(dispatch, args, kwargs)
        return _get_kernel(dispatch, type(inpt))(inpt, **arguments)

    dispatch.__module__ = _NAMESPACE
    _KERNELS[dispatch] = table
    return cast(_F, dispatch)


def kernel_of(
    functional: Callable[Concatenate[Any, _P], Any], kind: str
) -> Callable[Concatenate[Any, _P], Any]:
    """`functional` for a plain tensor that holds an "image" or a "video", under that name."""
    return _variant(functional, _KERNELS[functional][Tensor], kind, {})


def mask_kernel_of(functional: Kernel, **fixed: Any) -> Kernel:
    """The kernel for masks `(..., H, W)`, registered. It is the image's, with some arguments fixed."""
    body = _KERNELS[functional][tv_tensors.Image]
    return serves(functional, tv_tensors.Mask)(_variant(functional, body, "mask", fixed))


def _variant(functional: Kernel, body: Kernel, kind: str, fixed: dict[str, Any]) -> Kernel:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        inpt, arguments = _by_name(kernel, args, kwargs)
        return body(unwrapped(inpt), **arguments, **fixed)

    signature = _signature(functional)
    first, *rest = (parameter for name, parameter in signature.parameters.items() if name not in fixed)
    kernel.__signature__ = signature.replace(parameters=[first.replace(name=kind), *rest])  # type: ignore[attr-defined]
    kernel.__name__ = kernel.__qualname__ = f"{functional.__name__}_{kind}"
    kernel.__module__, kernel.__doc__ = (
        _NAMESPACE,
        f"`{functional.__name__}` for a tensor that holds a {kind}.",
    )
    return kernel


def family(
    body: Callable[Concatenate[Any, _P], Any],
    flat: type[Exception] | None = None,
    kinds: Iterable[type] = PICTURES,
) -> tuple[Callable[Concatenate[Any, _P], Any], ...]:
    """The dispatcher over `body`, and its kernels for images and for videos."""
    functional = dispatcher(body, kinds, flat)
    return functional, kernel_of(functional, "image"), kernel_of(functional, "video")


def serves(functional: Kernel, cls: type[TVTensor]) -> Callable[[_F], _F]:
    """Registers a kernel of plain tensors for a built-in tv_tensor.

    The kernel is given those of the call's arguments and of the tv_tensor's attributes that it names. It
    returns a tensor, or that and a new `canvas_size`.
    """

    def register(kernel: _F) -> _F:
        _, *wanted = _signature(kernel).parameters

        def adapter(*args: Any, **kwargs: Any) -> TVTensor:
            inpt, known = _by_name(functional, args, kwargs)
            known.update((name, getattr(inpt, name)) for name in cls._described_by)
            result = kernel(unwrapped(inpt), **{name: known[name] for name in wanted})
            if isinstance(result, tuple):
                return tv_tensors.wrap(result[0], like=inpt, canvas_size=result[1])
            return tv_tensors.wrap(result, like=inpt)

        _KERNELS[functional][cls] = adapter
        return kernel

    return register


def also(functional: Kernel, kernel: Kernel, *kinds: type) -> None:
    """Registers a kernel that takes and gives the tv_tensors themselves."""
    _KERNELS[functional].update(dict.fromkeys(kinds, kernel))
