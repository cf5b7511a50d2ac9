"""Native operators as transforms of a whole sample."""

from typing import Any

import numpy as np

import native
from datarax_compat._tensor import as_numpy
from datarax_compat.transforms._families.bridge import FromNativeBody, draw_key, run_on_image
from datarax_compat.transforms._ops.values import tensor_like
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._transform import Transform
from datarax_compat.transforms.v2._utils import ANNOTATIONS, IMAGES, check_type
from datarax_compat.tv_tensors import BoundingBoxes, BoundingBoxFormat, Mask


class FromNative(Transform, FromNativeBody):
    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        images = [leaf for leaf in flat_inputs if check_type(leaf, IMAGES)]
        if not images:
            raise TypeError("from_native needs a sample that holds a PIL image or a tensor.")
        return {"key": draw_key(), "image": images[0]}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if not isinstance(inpt, ANNOTATIONS):
            return run_on_image(self.op, inpt, params["key"])[0] if check_type(inpt, IMAGES) else inpt
        if isinstance(inpt, Mask):
            layers = as_numpy(inpt).reshape(-1, *inpt.shape[-2:]).transpose(1, 2, 0)
            moved = self._beside_image("mask", layers, params)[0].transpose(2, 0, 1)
            return tensor_like(moved.reshape(*inpt.shape[:-2], *moved.shape[1:]), inpt)
        if not isinstance(inpt, BoundingBoxes):
            return self._moved("keypoints", inpt, params)
        corners = F.convert_bounding_box_format(inpt, new_format=BoundingBoxFormat.XYXY)
        return F.convert_bounding_box_format(self._moved("boxes", corners, params), new_format=inpt.format)

    def _moved(self, field: str, positions: Any, params: dict[str, Any]) -> Any:
        values, size = self._beside_image(field, as_numpy(positions), params)
        result = tensor_like(values, positions)
        result.canvas_size = size
        return result

    def _beside_image(self, field: str, values: np.ndarray, params: dict[str, Any]) -> tuple[np.ndarray, Any]:
        """What the operator makes of a field, and the image's size afterwards. One key gives one draw."""
        image, batch = run_on_image(self.op, params["image"], params["key"], **{field: values[None]})
        return np.asarray(batch[field], values.dtype)[0], tuple(F.get_size(image))


def from_native(op: native.Operator) -> FromNative:
    """A transform that runs `op` on each image of a sample under one draw, and keeps each one's kind.

    The operator sees `{"image": (N, H, W, C)}`. A mask, boxes or keypoints stand beside it as "mask"
    `(N, H, W, K)`, "boxes" in XYXY, or "keypoints".
    """
    return FromNative(op)
