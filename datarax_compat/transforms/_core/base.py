"""The abstract base of every built-in transform, and that of v1's transforms that act by chance."""

import contextvars
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import PIL.Image
from flax import nnx

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._core import checks
from datarax_compat.transforms._core.interpolation import (
    InterpolationMode,
    interpolation_name,
    v1_interpolation_name,
)
from datarax_compat.transforms._core.private_helpers import convert_fill_arg
from datarax_compat.transforms._core.samples import for_type
from datarax_compat.tv_tensors import Image, Mask

BUILTIN_PACKAGE = "datarax_compat.transforms._builtin"
TYPE_OF_KIND: dict[Kind, type] = {Kind.PIL: PIL.Image.Image, Kind.TENSOR: Tensor, Kind.IMAGE: Image}
_WARP_INTERPOLATIONS = ("nearest", "nearest-exact", "bilinear", "bicubic")
_allow_batch_ops = contextvars.ContextVar("allow_batch_ops", default=False)
"""True inside `to_native`, whose operator may take or give more than one image for a sample."""


class TransformBase(BuiltinTransform):
    """The base of v1's and v2's transforms, which checks and translates the arguments that many have.

    A transform that both versions have is three classes. The abstract `_Name` holds its docstring, arguments
    and native operator. `NameV1` adds `forward` and `NameV2` adds `transform`, and users know both as `Name`.
    """

    _is_v2: ClassVar[bool] = False
    _repr_format: ClassVar[str] = ""
    """What v1's `repr` shows, as a format string over the attributes."""
    _batch_op_reason: ClassVar[str | None] = None
    """Why it isn't one image in and one of a known size out. `to_native` takes it, but a loader doesn't."""
    _needs_uint8: ClassVar[bool] = False
    """Whether `forward` refuses other tensors, which its native operator would take."""
    _reads_boxes: ClassVar[bool] = False
    """Whether its native operator reads a batch's boxes, which it takes to be XYXY."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith(BUILTIN_PACKAGE):
            # `exports.publish` gives it the rest of its public name.
            cls.__name__ = cls.__name__.removesuffix("V1").removesuffix("V2")
            cls.__doc__ = cls.__doc__ or cls.__bases__[0].__doc__

    def extra_repr(self) -> str:
        return self._repr_format.format_map(vars(self))

    # Each `_checked_` method gives the value to keep as the attribute.

    def _checked_probability(self, p: float) -> float:
        return checks.within("p", p, 0, 1) if self._is_v2 else checks.number("p", p)

    def _checked_interpolation(self, value: Any, *, warp: bool = False) -> Any:
        name = interpolation_name(value) if self._is_v2 else v1_interpolation_name(value)
        if warp:
            checks.one_of("A warp's interpolation", name, _WARP_INTERPOLATIONS)
        return value if self._is_v2 else InterpolationMode(name)

    def _checked_fill(self, fill: Any) -> Any:
        if self._is_v2 and isinstance(fill, dict):
            return {key: convert_fill_arg(checks.fill(value)) for key, value in fill.items()}
        return checks.fill(fill)

    # The next five read attributes as native operators take them.

    def _probability(self) -> float:
        """v1 takes any number, and one outside [0, 1] means never or always."""
        return min(max(float(vars(self)["p"]), 0.0), 1.0)

    def _fill_for_kind(self, kind: Kind) -> Any:
        return for_type(vars(self)["fill"], TYPE_OF_KIND[kind])

    def _fill_args(self, kind: Kind) -> dict[str, Any]:
        masks = for_type(vars(self)["fill"], Mask)
        mask_fill = masks if self._is_v2 and isinstance(masks, int | float) else 0
        return {"fill": self._fill_for_kind(kind), "mask_fill": mask_fill}

    def _native_interpolation(self) -> str:
        return interpolation_name(vars(self)["interpolation"])

    def _warp_interpolation(self, kind: Kind) -> str:
        name = self._native_interpolation()
        if kind is not Kind.PIL and name not in ("nearest", "bilinear"):
            raise Untraceable(f"only PIL images are warped with {name} interpolation")
        return name

    def _keeps_boxes_xyxy(self) -> bool:
        return True

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        if self._batch_op_reason and not _allow_batch_ops.get():
            raise Untraceable(self._batch_op_reason)
        try:
            operator, gives = super()._translate(kind)
        except (TypeError, ValueError) as error:
            # Native operators are stricter than torchvision. `forward` runs or refuses what they don't take.
            raise Untraceable(str(error).rstrip(".")) from error
        if self._needs_uint8 and kind is not Kind.PIL:
            operator = native.sequential([_RequireUint8(type(self).__name__), operator])
        return operator, gives

    def to_native(
        self,
        *,
        channels_last: bool = False,
        field: str = "image",
        roles: Mapping[str, Any] | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> native.Operator:
        _check_box_format(self)
        token = _allow_batch_ops.set(True)
        try:
            return super().to_native(channels_last=channels_last, field=field, roles=roles, rngs=rngs)
        finally:
            _allow_batch_ops.reset(token)


class RandomApplyBaseV1(TransformBase):
    """The base of v1's transforms that act with probability `p`."""

    _repr_format = "p={p}"

    def __init__(self, p: float = 0.5) -> None:
        self.p = self._checked_probability(p)

    def _applies(self) -> bool:
        return stream().rand() < self.p


def identity_operator() -> native.Operator:
    return native.sequential([])


class _RequireUint8(native.Operator):
    """Refuses other images on behalf of the transform `name`. `to_native` may set its `field` and `roles`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.field, self.roles = name, "image", ()

    def apply(self, sample: Any, params: Any) -> Any:
        if (dtype := sample[self.field].dtype) != "uint8":
            raise TypeError(
                f"{self.name} takes uint8 images, but got {dtype}. Put it before ToTensor, or use v2's."
            )
        return sample


def _walk(step: Any) -> Iterator[TransformBase]:
    """The built-in transforms in `step`, depth first."""
    if isinstance(step, TransformBase):
        yield step
        for child in getattr(step, "transforms", ()):
            yield from _walk(child)


def _check_box_format(transform: TransformBase) -> None:
    is_xyxy = True
    for step in _walk(transform):
        if step._reads_boxes and not is_xyxy:
            raise TypeError(
                f"Can't trace {type(step).__name__} after ConvertBoundingBoxFormat: native operators read "
                "boxes as XYXY. Convert them after the last step that moves or checks them."
            )
        is_xyxy = is_xyxy and step._keeps_boxes_xyxy()
