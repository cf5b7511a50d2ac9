"""The box helpers on padded batches, in a compiled step."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from datarax_compat import as_tensor, ops

RNG = np.random.default_rng(0)
CORNERS = RNG.integers(0, 12, (3, 30, 2))
BOXES = np.concatenate([CORNERS, CORNERS + RNG.integers(0, 9, (3, 30, 2))], -1).astype(np.float32)
SCORES = RNG.integers(0, 9, (3, 30)).astype(np.float32)
GROUPS, VALID = RNG.integers(0, 2, (3, 30)), RNG.random((3, 30)) < 0.8


@pytest.mark.parametrize("size", [5, 40])
def test_nms_of_a_fixed_size_starts_as_the_usual_one_does(size):
    def fixed(boxes, scores, groups, valid):
        return ops.batched_nms(boxes, scores, groups, 0.25, size=size, valid=valid)

    found = jax.jit(jax.vmap(fixed))(BOXES, SCORES, GROUPS, VALID)
    for row, valid in enumerate(VALID):
        given = [as_tensor(values[row]) for values in (BOXES, SCORES, GROUPS, VALID)]
        kept = np.flatnonzero(valid)[ops.batched_nms(*(each[given[3]] for each in given[:3]), 0.25).numpy()]
        assert found[row].tolist() == fixed(*given).tolist() == [*kept, *[-1] * size][:size]


def test_nms_under_jit_asks_for_a_size():
    with pytest.raises(TypeError, match="size=100"):
        jax.jit(lambda boxes, scores: ops.nms(boxes, scores, 0.5))(BOXES[0], SCORES[0])


@pytest.mark.parametrize("name", ["box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou"])
def test_an_iou_and_its_gradient_are_finite_on_padding(name):
    boxes = jnp.float32([[1, 1, 5, 4], [0, 0, 0, 0], [2, 2, 6, 2], [np.nan] * 4])
    iou = jax.jit(jax.value_and_grad(lambda *pair: getattr(ops, name)(*pair).sum(), (0, 1)))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(iou(boxes, boxes)))
