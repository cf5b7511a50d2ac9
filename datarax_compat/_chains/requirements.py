"""What a transform's `forward` requires and its native operator doesn't, which a translation adds."""

import contextlib
from collections.abc import Iterator
from typing import Any

import native
from datarax_compat._chains.kinds import Untraceable
from datarax_compat._chains.translation import as_ours


class RequireUint8(native.Operator):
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


def _walk(step: Any) -> Iterator[Any]:
    """The built-in transforms in `step`, depth first. Ours stand for torchvision's."""
    with contextlib.suppress(Untraceable):
        step = as_ours(step)
    if hasattr(step, "_reads_boxes"):
        yield step
        for child in getattr(step, "transforms", ()):
            yield from _walk(child)


def check_box_format(transform: Any) -> None:
    is_xyxy = True
    for step in _walk(transform):
        if step._reads_boxes and not is_xyxy:
            raise TypeError(
                f"Can't trace {type(step).__name__} after ConvertBoundingBoxFormat: native operators read "
                "boxes as XYXY. Convert them after the last step that moves or checks them."
            )
        is_xyxy = is_xyxy and step._keeps_boxes_xyxy()
