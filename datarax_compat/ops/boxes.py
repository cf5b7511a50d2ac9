"""Box helpers. Tensors give a Tensor, and jax.Arrays a jax.Array.

Boxes are `(x1, y1, x2, y2)` unless a format is given. Every function but `remove_small_boxes` also runs
under `jax.jit`, where `nms` and `batched_nms` need a `size`. For jax.Arrays, the IoU of two empty boxes is 0
and not NaN, and a row of NaN counts as empty, so that padding has a finite gradient.
"""

from typing import Any

from datarax_compat.utils._arrays import is_tensor, rewrap, unwrap
from native import kernels

__all__ = [
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "distance_box_iou",
    "generalized_box_iou",
    "masks_to_boxes",
    "nms",
    "remove_small_boxes",
]


def box_convert(boxes: Any, in_fmt: str, out_fmt: str) -> Any:
    """Converts among "xyxy", "xywh" and "cxcywh", or among the rotated "xywhr", "cxcywhr" and "xyxyxyxy"."""
    return rewrap(kernels.convert_boxes(unwrap(boxes, "boxes"), in_fmt, out_fmt))


def box_area(boxes: Any, fmt: str = "xyxy") -> Any:
    """`(..., 4)` boxes in an upright format to `(...)` areas."""
    return rewrap(kernels.box_area(unwrap(boxes, "boxes"), fmt))


def box_iou(boxes1: Any, boxes2: Any, fmt: str = "xyxy") -> Any:
    """The intersection over the union of each pair, `(..., N, M)`, in any of `box_convert`'s formats."""
    return rewrap(kernels.box_iou(unwrap(boxes1, "boxes1"), unwrap(boxes2, "boxes2"), fmt))


def generalized_box_iou(boxes1: Any, boxes2: Any) -> Any:
    """`box_iou`, less the share of each pair's enclosing box that neither covers."""
    return rewrap(kernels.generalized_box_iou(unwrap(boxes1, "boxes1"), unwrap(boxes2, "boxes2")))


def distance_box_iou(boxes1: Any, boxes2: Any, eps: float = 1e-7) -> Any:
    """`box_iou`, less the squared distance between centres over the enclosing box's squared diagonal."""
    first, second = unwrap(boxes1, "boxes1"), unwrap(boxes2, "boxes2")
    return rewrap(kernels.generalized_box_iou(first, second, penalty="distance", eps=eps))


def complete_box_iou(boxes1: Any, boxes2: Any, eps: float = 1e-7) -> Any:
    """`distance_box_iou`, less a penalty for each pair's difference in aspect ratio."""
    first, second = unwrap(boxes1, "boxes1"), unwrap(boxes2, "boxes2")
    return rewrap(kernels.generalized_box_iou(first, second, penalty="complete", eps=eps))


def clip_boxes_to_image(boxes: Any, size: tuple[int, int]) -> Any:
    """Moves the corners inside an image whose `size` is `(height, width)`."""
    height, width = (unwrap(side, "size") if is_tensor(side) else side for side in size)
    return rewrap(kernels.clip_boxes_to_size(unwrap(boxes, "boxes"), height, width))


def remove_small_boxes(boxes: Any, min_size: float) -> Any:
    """The indices of the boxes whose sides are both at least `min_size`."""
    return rewrap(kernels.boxes_at_least(unwrap(boxes, "boxes"), float(min_size)).nonzero()[0])


def masks_to_boxes(masks: Any) -> Any:
    """The `(N, 4)` float32 box around each `(N, H, W)` mask. Its far corner is the last pixel's index."""
    return rewrap(kernels.boxes_of_masks(unwrap(masks, "masks")))


def nms(boxes: Any, scores: Any, iou_threshold: float, *, size: int | None = None, valid: Any = None) -> Any:
    """The indices, by falling score, of the boxes that no better kept box overlaps beyond `iou_threshold`.

    Args:
        size: give exactly this many, with -1 after the last. It then runs under `jit` and `vmap`.
        valid: with `size`, `(N,)` bools that say which boxes take part.
    """
    return _suppress(boxes, scores, None, iou_threshold, size, valid)


def batched_nms(
    boxes: Any, scores: Any, idxs: Any, iou_threshold: float, *, size: int | None = None, valid: Any = None
) -> Any:
    """`nms` in which a box suppresses only those of its own category. `idxs` is `(N,)` categories."""
    return _suppress(boxes, scores, unwrap(idxs, "idxs"), iou_threshold, size, valid)


def _suppress(boxes: Any, scores: Any, groups: Any, threshold: float, size: int | None, valid: Any) -> Any:
    arrays = unwrap(boxes, "boxes"), unwrap(scores, "scores")
    if size is not None:
        valid = None if valid is None else unwrap(valid, "valid")
        return rewrap(kernels.best_boxes(*arrays, threshold, size, groups=groups, valid=valid))
    if valid is not None:
        raise TypeError("valid goes with size. Pass size=..., or leave the other boxes out beforehand.")
    return rewrap(kernels.suppress_overlaps(*arrays, threshold, groups=groups))
