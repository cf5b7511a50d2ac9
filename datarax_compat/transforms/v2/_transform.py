"""The base of v2's transforms: draw once, then change every leaf of the sample."""

import enum
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import PIL.Image

import native
from datarax_compat import tv_tensors
from datarax_compat._chains import Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.base import Body, ChanceBody, unchanged
from datarax_compat.transforms._ops.values import interpolation_name
from datarax_compat.transforms.v2._tree import leaves_of, rebuilt, sample_of
from datarax_compat.transforms.v2._utils import (
    ANNOTATIONS,
    Check,
    check_type,
    for_type,
    is_pure_tensor,
    type_of,
)
from datarax_compat.transforms.v2.functional._utils import _get_kernel

TYPES: dict[Kind, type] = {Kind.PIL: PIL.Image.Image, Kind.TENSOR: Tensor, Kind.IMAGE: tv_tensors.Image}

_MARKED_IMAGES = (PIL.Image.Image, tv_tensors.Image, tv_tensors.Video)
_SHOWN = (bool, int, float, str, tuple, list, enum.Enum)
_TABLES = ("_transformed_types", "_AUGMENTATION_SPACE", "_PARTIAL_AUGMENTATION_SPACE")
"""Not methods, yet a user's subclass may replace them."""


class Transform(Body):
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

    _transformed_types: ClassVar[tuple[Check, ...]] = (PIL.Image.Image, Tensor)
    _passes: ClassVar[frozenset[Kind]] = frozenset()
    """The kinds of image that it leaves as they are."""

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
        leaves = leaves_of(sample)
        self.check_inputs(leaves)
        if self._skips():
            return sample
        wanted = self._needs_transform_list(leaves)
        params = self.make_params([leaf for leaf, want in zip(leaves, wanted, strict=True) if want])
        return self._transform_leaves(sample, leaves, wanted, params)

    def _skips(self) -> bool:
        return False

    def _transform_leaves(self, sample: Any, leaves: list[Any], wanted: list[bool], params: Any) -> Any:
        pairs = zip(leaves, wanted, strict=True)
        return rebuilt(sample, iter([self.transform(leaf, params) if want else leaf for leaf, want in pairs]))

    # Users' subclasses call the next two by torchvision's names.

    def _needs_transform_list(self, flat_inputs: list[Any]) -> list[bool]:
        wanted = [check_type(leaf, self._transformed_types) for leaf in flat_inputs]
        if len(flat_inputs) > 1:
            plain = [
                place for place, leaf in enumerate(flat_inputs) if wanted[place] and is_pure_tensor(leaf)
            ]
            has_image = any(isinstance(leaf, _MARKED_IMAGES) for leaf in flat_inputs)
            for place in plain if has_image else plain[1:]:
                wanted[place] = False
        return wanted

    def _call_kernel(self, functional: Callable[..., Any], inpt: Any, *args: Any, **kwargs: Any) -> Any:
        """`functional(inpt, ...)`, or `inpt` itself if the function has no meaning for its type."""
        return _get_kernel(functional, type(inpt), allow_passthrough=True)(inpt, *args, **kwargs)

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value}"
            for name, value in vars(self).items()
            if isinstance(value, _SHOWN) and not name.startswith("_") and name != "training"
        )

    def _checked_interpolation(self, value: Any, *, warp: bool = False) -> Any:
        checks.interpolation(interpolation_name(value), warp)
        return value

    def _checked_chance(self, p: float) -> float:
        return checks.within("p", p, 0, 1)

    def _checked_fill(self, fill: Any) -> Any:
        if not isinstance(fill, dict):
            return checks.fill(fill)
        return {key: _plain_fill(checks.fill(value)) for key, value in fill.items()}

    def _fill_of(self, leaf: Any) -> Any:
        fill = vars(self)["fill"]
        return for_type(fill, type_of(leaf)) if isinstance(fill, dict) else _plain_fill(fill)

    def _fill_for(self, kind: Kind) -> Any:
        return for_type(vars(self)["fill"], TYPES[kind])

    def _fills(self, kind: Kind) -> dict[str, Any]:
        masks = for_type(vars(self)["fill"], tv_tensors.Mask)
        return {"fill": self._fill_for(kind), "mask_fill": masks if isinstance(masks, int | float) else 0}

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        stock = next(cls for cls in type(self).__mro__ if "_builtin_methods" in vars(cls))
        for name in _TABLES:
            if getattr(self, name, None) is not getattr(stock, name, None):
                raise Untraceable(f"it overrides {name}")
        return (unchanged(), kind) if kind in self._passes else super()._translate(kind)


class _RandomApplyTransform(Transform, ChanceBody):
    """A transform that acts with probability `p`, and draws nothing more when it doesn't."""

    def _skips(self) -> bool:
        return stream().rand() >= self.p


def _plain_fill(fill: Any) -> Any:
    return [float(value) for value in fill] if isinstance(fill, tuple | list) else fill


def warn_if_left_behind(transform: Transform, leaf: Any) -> None:
    if isinstance(leaf, ANNOTATIONS):
        warnings.warn(
            f"{type(transform).__name__} changes the image, but passes its {type(leaf).__name__} through.",
            stacklevel=2,
        )
