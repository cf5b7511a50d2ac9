"""Non-maximum suppression with a result of fixed length, which `jit` can take."""

import jax
import numpy as np

from native.kernels._box_measures import box_iou, check_scored_boxes
from native.kernels._namespace import Array, namespace

__all__ = ["best_boxes"]


def best_boxes(
    boxes: Array, scores: Array, threshold: float, count: int, *, groups: Array = None, valid: Array = None
) -> Array:
    """The first `count` indices that `suppress_overlaps` gives, and then -1. Only `valid` boxes take part.

    >>> boxes = np.float32([[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]])
    >>> best_boxes(boxes, np.float32([0.1, 0.9, 0.5]), 0.5, 3).tolist()
    [1, 2, -1]
    """
    check_scored_boxes(boxes, scores, groups, valid)
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"The size of the result must be an integer from 1 up, but got {count!r}.")
    xp = namespace(boxes, scores, groups, valid, threshold)
    if not len(boxes):
        return xp.full(count, -1)
    # Reversed twice, so that ties keep their order and NaN comes first.
    order = len(scores) - 1 - xp.argsort(scores[::-1], stable=True)[::-1]
    boxes = xp.asarray(boxes)[order]
    groups = None if groups is None else xp.asarray(groups)[order]
    waiting = xp.ones(len(boxes), bool) if valid is None else xp.asarray(valid, bool)[order]

    def take_best(waiting: Array, _: None = None) -> tuple[Array, Array]:
        best = waiting.argmax()
        overlaps = box_iou(boxes[best][None], boxes)[0] > threshold
        overlaps = overlaps if groups is None else overlaps & (groups == groups[best])
        return waiting & ~overlaps & (xp.arange(len(boxes)) != best), xp.where(waiting[best], order[best], -1)

    if xp is not np:
        return jax.lax.scan(take_best, waiting, length=count)[1]
    kept = np.empty(count, np.int64)
    for place in range(count):
        waiting, kept[place] = take_best(waiting)
    return kept
