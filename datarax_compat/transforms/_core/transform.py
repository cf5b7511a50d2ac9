"""The base of v2's transforms: draw once, then change every leaf of the sample."""

import enum
import functools
import itertools
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar

import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable, with_torch_inputs
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._core import arguments
from datarax_compat.transforms._core.base import identity_operator
from datarax_compat.transforms._core.dispatch import get_kernel
from datarax_compat.transforms._core.interpolation import InterpolationMode
from datarax_compat.transforms._core.private_helpers import convert_fill_arg, setup_fill_arg
from datarax_compat.transforms._core.samples import (
    ANNOTATIONS,
    Check,
    check_type,
    flatten,
    for_type,
    sample_of,
    type_of,
    unflatten,
)
from datarax_compat.transforms._core.values import OWN_LEAVES, is_pure_tensor
from datarax_compat.tv_tensors import Image, Video

_MARKED_IMAGES = (PIL.Image.Image, Image, Video)
_REPR_TYPES = (bool, int, float, str, tuple, list, enum.Enum)
_TABLES = ("_transformed_types", "_AUGMENTATION_SPACE", "_PARTIAL_AUGMENTATION_SPACE")
"""Not methods, yet a user's subclass may replace them."""


class Transform(BuiltinTransform):
    """A transform of a sample: any nest of tuples, lists and dicts, or several arguments.

    Subclass it and write `transform`, and `make_params` for whatever all leaves must share. It is given PIL
    images and tv_tensors. A plain tensor counts as an image only if it is the sample's first and there is
    no PIL image, `Image` or `Video`. Everything else passes through.

    >>> from datarax_compat import ones
    >>> class Double(Transform):
    ...     def transform(self, inpt, params):
    ...         return 2 * inpt
    >>> Double()({"image": ones(1), "label": ones(1)})
    {'image': tensor([2.]), 'label': tensor([1.])}
    """

    _is_v2 = True
    _transformed_types: ClassVar[tuple[Check, ...]] = (PIL.Image.Image, Tensor)
    _passes_through: ClassVar[frozenset[Kind]] = frozenset()
    """The kinds of image that it leaves as they are."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("datarax_compat.transforms._builtin"):
            _spell_default_interpolation(cls)

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        """Raise if the sample won't do. It sees every leaf."""

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        """Draw once for the sample. It sees the leaves that will be transformed."""
        return {}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        """The new value of one leaf."""
        raise NotImplementedError(f"{type(self).__name__} must define transform(self, inpt, params).")

    def forward(self, *inputs: Any) -> Any:
        sample = sample_of(inputs)
        leaves = flatten(sample)
        self.check_inputs(leaves)
        if self._skips():
            return sample
        selected = self._needs_transform_list(leaves)
        params = self.make_params(list(itertools.compress(leaves, selected)))
        return self._transform_leaves(sample, leaves, selected, params)

    def _skips(self) -> bool:
        return False

    def _transform_leaves(self, sample: Any, leaves: list[Any], selected: list[bool], params: Any) -> Any:
        transform = self.transform if self._runs_only_our_code else with_torch_inputs(self.transform)
        if isinstance(sample, OWN_LEAVES):
            return transform(sample, params) if selected[0] else sample
        pairs = zip(leaves, selected, strict=True)
        results = [transform(leaf, params) if chosen else leaf for leaf, chosen in pairs]
        return unflatten(sample, iter(results))

    # Users' subclasses know the next three by torchvision's names.

    @functools.cached_property
    def _fill(self) -> dict[Any, Any]:
        return setup_fill_arg(self.fill)  # type: ignore[attr-defined]

    def _needs_transform_list(self, flat_inputs: list[Any]) -> list[bool]:
        types, selected, plain, has_image = self._transformed_types, [], [], False
        for index, leaf in enumerate(flat_inputs):
            selected.append(check_type(leaf, types))
            if isinstance(leaf, _MARKED_IMAGES):
                has_image = True
            elif selected[index] and is_pure_tensor(leaf):
                plain.append(index)
        for index in plain if has_image else plain[1:]:
            selected[index] = False
        return selected

    def _call_kernel(self, functional: Callable[..., Any], inpt: Any, *args: Any, **kwargs: Any) -> Any:
        """`functional(inpt, ...)`, or `inpt` itself if the function has no meaning for its type."""
        return get_kernel(functional, type(inpt), allow_passthrough=True)(inpt, *args, **kwargs)

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value}"
            for name, value in vars(self).items()
            if isinstance(value, _REPR_TYPES) and not name.startswith("_") and name != "training"
        )

    def _fill_for_leaf(self, leaf: Any) -> Any:
        fill = vars(self)["fill"]
        return for_type(fill, type_of(leaf)) if isinstance(fill, dict) else convert_fill_arg(fill)

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        builtin = next(cls for cls in type(self).__mro__ if "_builtin_methods" in vars(cls))
        for name in _TABLES:
            if getattr(self, name, None) is not getattr(builtin, name, None):
                raise Untraceable(f"it overrides {name}")
        return (identity_operator(), kind) if kind in self._passes_through else super()._translate(kind)


class RandomApplyBaseV2(Transform):
    """The base of v2's transforms that act with probability `p`, and draw nothing more when they don't."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = arguments.checked_probability(self, p)

    def _skips(self) -> bool:
        return stream().rand() >= self.p


def _spell_default_interpolation(cls: Any) -> None:
    """Where a constructor shared with v1 has the default `InterpolationMode.NEAREST`, v2's has "nearest"."""
    init = cls.__init__
    shared = getattr(init, "__defaults__", None) or ()
    defaults = tuple(value.value if isinstance(value, InterpolationMode) else value for value in shared)
    if defaults != shared:
        cls.__init__ = FunctionType(init.__code__, init.__globals__, None, defaults, init.__closure__)
        cls.__init__.__annotations__ = init.__annotations__


def refuse_pil(transform: Transform, leaves: list[Any]) -> None:
    if any(isinstance(leaf, PIL.Image.Image) for leaf in leaves):
        raise TypeError(
            f"{type(transform).__name__} takes tensors, but got a PIL image. Put it after ToImage."
        )


def warn_if_annotation(transform: Transform, leaf: Any) -> None:
    """For a transform that leaves masks, boxes and keypoints out of step with the image."""
    if isinstance(leaf, ANNOTATIONS):
        warnings.warn(
            f"{type(transform).__name__} changes the image, but passes its {type(leaf).__name__} through.",
            stacklevel=2,
        )
