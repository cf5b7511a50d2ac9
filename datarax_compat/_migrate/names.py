"""Which of torch's, torchvision's and timm's names this package has, as found by looking in it."""

import functools
import pkgutil
from typing import TypeAlias

from datarax_compat._tensor.missing import missing

Dotted: TypeAlias = tuple[str, ...]

OURS = "datarax_compat"
THEIRS = ("torch", "torchvision", "timm")

_IMPORTED_APART = (("timm",), ("transforms", "v2"))
_DATA = (("datasets",), ("datapoints",), ("tv_tensors",), ("io",), ("utils", "data"))


def _inside(path: Dotted) -> Dotted:
    """The path within this package, where timm has a subpackage and the others share the top level."""
    return path if path[0] == "timm" else path[1:]


@functools.cache
def exists(path: Dotted) -> bool:
    """Whether a path such as `("torch", "stack")` has a counterpart here."""
    try:
        pkgutil.resolve_name(ported(path))
    except (AttributeError, ImportError, ValueError):
        return False
    return "__version__" not in path


def is_under(path: Dotted, *start: str) -> bool:
    """Whether the path goes on with `start` after the name of any of the libraries."""
    return path[0] in (*THEIRS, OURS) and _inside(path)[: len(start)] == start


def is_data(path: Dotted) -> bool:
    """Whether only data code has a use for it. A model may use a tensor function or `ops` just as well."""
    return is_transform(path) or any(is_under(path, *start) for start in _DATA)


def is_transform(path: Dotted) -> bool:
    return is_under(path, "transforms") or (is_under(path, "timm", "data") and not is_timms_constant(path))


def is_timms_constant(path: Dotted) -> bool:
    """A plain number, such as ImageNet's mean, which models use too."""
    return is_under(path, "timm", "data") and ("constants" in path or path[-1].isupper())


def is_timms_mixup(path: Dotted) -> bool:
    """It runs in the training loop, on whatever tensors the model takes."""
    return path[0] == "timm" and path[-1] == "Mixup"


def is_loading(path: Dotted) -> bool:
    """Whether it is a dataset, a sampler, a loader or one of their helpers."""
    return is_under(path, "datasets") or is_under(path, "utils", "data")


def is_image_function(path: Dotted) -> bool:
    """Whether calling it gives an image, where calling a class would give a transform."""
    return is_data(path) and not (is_loading(path) or is_under(path, "timm")) and path[-1][0].islower()


def only_in_torch(path: Dotted) -> bool:
    return path[0] in THEIRS and not (is_data(path) or exists(path) or "__version__" in path)


def is_no_grad(path: Dotted) -> bool:
    """These exist here but do nothing, so porting one would turn a model's gradients back on."""
    return path[0] == "torch" and path[-1] in ("inference_mode", "no_grad")


def serves_models(path: Dotted, uses_jax: bool) -> bool:
    """Whether it exists here for data code's sake, but outside of data code is there for a torch model."""
    parts = ("device", "jit") if uses_jax else ("device", "distributed", "jit", "load", "save")
    return is_no_grad(path) or (path[0] == "torch" and any(is_under(path, part) for part in parts))


def ported(path: Dotted) -> str:
    return ".".join((OURS, *_inside(path)))


def to_import(path: Dotted) -> str:
    """The module whose import makes `ported(path)` reachable. This package imports all but two itself."""
    return next((".".join((OURS, *start)) for start in _IMPORTED_APART if is_under(path, *start)), OURS)


def advice(path: Dotted) -> str:
    """What to do about a path that has no counterpart."""
    if is_under(path, "datasets") and path[-1][0].isupper():
        return "It works in this package's DataLoader while torchvision is installed. Or derive from Dataset."
    if path[-1].startswith("_") and exists(public := (*path[:-1], path[-1].lstrip("_"))):
        return f"Use {public[-1]}, and run again."
    if is_data(path) or path[0] != "torch":
        return "Write it as a function of your own, or keep its library installed."
    name = next(path[end - 1] for end in range(2, len(path) + 1) if not exists(path[:end]))
    return str(missing(OURS, name)).partition(". ")[2] or "Leave it out."
