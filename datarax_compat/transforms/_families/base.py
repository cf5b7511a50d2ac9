"""What every transform's body has."""

import contextvars
import functools
from collections.abc import Iterator
from typing import Any, ClassVar

from flax import nnx

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._ops.interpolation import (
    InterpolationMode,
    interpolation_name,
    v1_interpolation_name,
)

_for_whole_batches = contextvars.ContextVar("for_whole_batches", default=False)


class Body(BuiltinTransform):
    """The methods here give v1's behaviour, and v2's classes override those in which it differs."""

    _shown: ClassVar[str] = ""
    """What v1's `repr` shows, as a format string over the attributes."""
    _beyond_one_image: ClassVar[str | None] = None
    """Why it is more than one image in and one out. `to_native` then takes it, but a loader doesn't."""
    _needs_uint8: ClassVar[bool] = False
    """Whether `forward` refuses other tensors, which its native operator would take."""
    _reads_boxes: ClassVar[bool] = False
    """Whether its native operator reads a batch's boxes, which it takes to be XYXY."""

    def extra_repr(self) -> str:
        return self._shown.format_map(vars(self))

    def _checked_interpolation(self, value: Any, *, warp: bool = False) -> Any:
        """The value to keep as the attribute."""
        return InterpolationMode(checks.interpolation(v1_interpolation_name(value), warp))

    def _checked_fill(self, fill: Any) -> Any:
        return checks.fill(fill)

    def _fill_for(self, kind: Kind) -> Any:
        return vars(self)["fill"]

    def _fills(self, kind: Kind) -> dict[str, Any]:
        """The native operator's arguments that say what to put outside the image."""
        return {"fill": self._fill_for(kind)}

    def _native_interpolation(self) -> str:
        return interpolation_name(vars(self)["interpolation"])

    def _warp_interpolation(self, kind: Kind) -> str:
        name = self._native_interpolation()
        if kind is not Kind.PIL and name not in ("nearest", "bilinear"):
            raise Untraceable(f"only PIL images are warped with {name} interpolation")
        return name

    def _keeps_boxes_readable(self) -> bool:
        return True

    def _translate(self, kind: Kind) -> tuple[native.Operator, Kind]:
        if self._beyond_one_image and not _for_whole_batches.get():
            raise Untraceable(self._beyond_one_image)
        try:
            operator, gives = super()._translate(kind)
        except (TypeError, ValueError) as error:
            # Native operators are stricter than torchvision. `forward` runs or refuses what they don't take.
            raise Untraceable(str(error).rstrip(".")) from error
        if self._needs_uint8 and kind is not Kind.PIL:
            guard = native.ElementOperator(functools.partial(_require_uint8, type(self).__name__))
            operator = native.sequential([guard, operator])
        return operator, gives

    def to_native(self, *, rngs: nnx.Rngs | None = None) -> native.Operator:
        _check_box_format(self)
        token = _for_whole_batches.set(True)
        try:
            return super().to_native(rngs=rngs)
        finally:
            _for_whole_batches.reset(token)


def _require_uint8(name: str, sample: Any, key: Any) -> Any:
    if (dtype := sample["image"].dtype) != "uint8":
        raise TypeError(f"{name} takes uint8 images, but got {dtype}. Put it before ToTensor, or use v2's.")
    return sample


def walk(step: Any) -> Iterator[Body]:
    """The stock transforms in `step`, depth first."""
    if isinstance(step, Body):
        yield step
        for child in getattr(step, "transforms", ()):
            yield from walk(child)


def _check_box_format(transform: Body) -> None:
    readable = True
    for step in walk(transform):
        if step._reads_boxes and not readable:
            raise TypeError(
                f"Can't trace {type(step).__name__} after ConvertBoundingBoxFormat: native operators read "
                "boxes as XYXY. Convert them after the last step that moves or checks them."
            )
        readable = readable and step._keeps_boxes_readable()


class ChanceBody(Body):
    """A transform that acts with probability `p`."""

    _shown = "p={p}"

    def __init__(self, p: float = 0.5) -> None:
        self.p = self._checked_chance(p)

    def _checked_chance(self, p: float) -> float:
        return checks.number("p", p)

    def _chance(self) -> float:
        """v1 takes any number, and one outside [0, 1] means never or always."""
        return min(max(float(self.p), 0.0), 1.0)


def unchanged() -> native.Operator:
    return native.sequential([])
