"""Our transforms for torchvision's own objects, which libraries build and hand to their users.

torch is never imported. If one of its objects is here, its modules are loaded already.
"""

import enum
import inspect
import math
from typing import Any

import numpy as np

from datarax_compat import transforms, tv_tensors
from datarax_compat._chains import BuiltinTransform, Untraceable, name_of
from datarax_compat._real_torch import torch_class, torch_module
from datarax_compat._tensor import Tensor, as_numpy, dtypes, is_torch_tensor, numpy_dtype
from datarax_compat.transforms import v2
from datarax_compat.tv_tensors._foreign import counterpart

_VERSIONS = {"torchvision.transforms": transforms, "torchvision.transforms.v2": v2}
_ENUMS = {
    cls.__name__: cls for cls in (v2.InterpolationMode, v2.AutoAugmentPolicy, tv_tensors.BoundingBoxFormat)
}
_NOT_TAKEN = {
    "Lambda": "its function expects torch's values",
    **dict.fromkeys(
        ["MixUp", "CutMix", "SanitizeBoundingBoxes", "SanitizeKeyPoints"],
        "its labels_getter is torchvision's",
    ),
}


def from_torchvision(transform: Any) -> BuiltinTransform:
    """Our transform with the class and the present attributes of torchvision's, and so for its steps.

    Raises:
        Untraceable: says why ours might not do the same, for the transform or for a step inside it.
    """
    try:
        cls = _our_class(transform)
        _check_unpatched(transform, cls)
        return _rebuilt(cls, transform)
    except Untraceable as error:
        raise Untraceable(f"{name_of(transform)}: {error}") from None


def _our_class(transform: Any) -> type[BuiltinTransform]:
    name = type(transform).__name__
    for path, ours in _VERSIONS.items():
        if torch_class(name, path) is type(transform) and name in ours.__all__:
            if name in _NOT_TAKEN:
                raise Untraceable(_NOT_TAKEN[name])
            return getattr(ours, name)
    raise Untraceable("its class is not one of torchvision's")


def _check_unpatched(transform: Any, ours: type) -> None:
    state = vars(transform)
    if state.get("_forward_hooks") or state.get("_forward_pre_hooks"):
        raise Untraceable("it has forward hooks")
    if shadowed := [name for name in state if name != "training" and hasattr(type(transform), name)]:
        raise Untraceable(f"it overrides {shadowed[0]}")
    for table in ("_AUGMENTATION_SPACE", "_PARTIAL_AUGMENTATION_SPACE"):
        if list(getattr(transform, table, ())) != list(getattr(ours, table, ())):
            raise Untraceable(f"its class's {table} has been edited")
    for cls in type(transform).__mro__:
        for name, value in vars(cls).items() if cls.__module__.startswith("torchvision.") else ():
            function = getattr(value, "__func__", value)
            if inspect.isfunction(function) and not function.__globals__["__name__"].startswith(
                ("torchvision.", "datarax_compat._libraries.")
            ):
                raise Untraceable(f"its class's {name} has been replaced")


def _rebuilt(cls: type[BuiltinTransform], transform: Any) -> BuiltinTransform:
    state = vars(transform) | vars(transform).get("_modules", {})
    attributes = {name: _converted(value) for name, value in state.items() if name[0] != "_"}
    attributes.pop("training", None)
    if "transforms" in attributes:
        attributes["transforms"] = [from_torchvision(step) for step in attributes["transforms"]]
    try:
        ours = cls(**_arguments(cls, attributes))
    except (TypeError, ValueError, RuntimeError, LookupError) as error:
        raise Untraceable(f"its attributes make no transform of ours ({error!r})") from error
    if unknown := attributes.keys() - vars(ours).keys():
        raise Untraceable(f"it has the unknown attribute {min(unknown)}")
    # An attribute that was edited counts as it stands, and not as a constructor would have read it.
    vars(ours).update(attributes)
    _check_private_copies(ours, state)
    return ours


def _arguments(cls: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments. Most are kept under their own names, in a form that it takes again."""
    known = dict(attributes)
    if cls.__name__ == "ColorJitter":
        known = {name: 0 if value is None else value for name, value in known.items()}
    elif cls is v2.RandomErasing and known["value"] is None:
        known["value"] = "random"
    elif cls is v2.RandomIoUCrop:
        known["sampler_options"] = known["options"]
    return {name: known[name] for name in inspect.signature(cls).parameters}


def _check_private_copies(ours: Any, state: dict[str, Any]) -> None:
    """v2 copies some arguments at construction, and from then on reads only the copy."""
    if "_fill" in state and _by_type(_converted(state["_fill"])) != _by_type(ours.fill):
        raise Untraceable("its fill was changed after construction")
    if "_log_ratio" in state and not np.allclose(as_numpy(state["_log_ratio"]), [*map(math.log, ours.ratio)]):
        raise Untraceable("its ratio was changed after construction")
    if "_policies" in state:
        ours._policies = list(state["_policies"])


def _by_type(fill: Any) -> dict[Any, Any]:
    fills = fill if isinstance(fill, dict) else {"others": fill}
    return {key: np.asarray(value).tolist() for key, value in fills.items()}


def _converted(value: Any) -> Any:
    """An attribute, with our enums, dtypes, tensors and tv_tensor classes in place of torch's."""
    torch = torch_module()
    if isinstance(value, enum.Enum) and type(value).__name__ in _ENUMS:
        return _ENUMS[type(value).__name__](value.value)
    if isinstance(value, torch.dtype):
        return dtypes.dtype_of(numpy_dtype(value))
    if isinstance(value, type):
        return counterpart(value)
    if is_torch_tensor(value):
        return Tensor._wrap(as_numpy(value))
    if type(value) in (list, tuple):
        return type(value)(map(_converted, value))
    if isinstance(value, dict):
        return {_converted(key): _converted(item) for key, item in value.items()}
    return value
