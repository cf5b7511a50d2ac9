import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torchvision.ops as reference

from datarax_compat import Tensor, ops

UPRIGHT, ROTATED = ["xyxy", "xywh", "cxcywh"], ["xywhr", "cxcywhr", "xyxyxyxy"]


def boxes(*shape, format="xyxy", dtype=np.float32):
    rng = np.random.default_rng(sum(shape))
    fields = torch.from_numpy(rng.uniform([-5, -5, 1, 1, -180], [40, 40, 30, 30, 180], (*shape, 5)))
    source = (fields[..., :4], "xywh") if format in UPRIGHT else (fields, "xywhr")
    return reference.box_convert(*source, format).numpy().astype(dtype)


def call(module, wrap, name, *arguments):
    return getattr(module, name)(*(wrap(a) if isinstance(a, np.ndarray) else a for a in arguments))


def assert_matches(name, *arguments, atol=0.0):
    result = call(ops, Tensor._wrap, name, *arguments)
    assert type(result) is Tensor
    expected = call(reference, torch.from_numpy, name, *arguments).numpy()
    np.testing.assert_allclose(result.numpy(), expected, rtol=0, atol=atol, strict=True)


def test_names_and_arguments_are_torchvisions():
    for name in ops.boxes.__all__:
        assert getattr(ops, name) is getattr(ops.boxes, name)
        ours, theirs = (inspect.signature(getattr(m, name)).parameters.values() for m in (ops, reference))
        added = ("size", "valid") if name.endswith("nms") else ()
        assert [(p.name, p.default) for p in ours if p.name not in added] == [
            (p.name, p.default) for p in theirs
        ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int16])
@pytest.mark.parametrize("shape", [(9,), (0,), (2, 5)])
def test_upright_boxes_equal_torchvisions(shape, dtype):
    for source, target in itertools.product(UPRIGHT, repeat=2):
        assert_matches("box_convert", boxes(*shape, format=source, dtype=dtype), source, target)
    for format in UPRIGHT:
        first, second = boxes(*shape, format=format, dtype=dtype), boxes(7, format=format, dtype=dtype)
        assert_matches("box_area", first, format)
        assert_matches("box_iou", first, second, format)
    first = boxes(*shape, dtype=dtype)
    assert_matches("generalized_box_iou", first, boxes(7, dtype=dtype))
    assert_matches("distance_box_iou", first, boxes(7, dtype=dtype))
    assert_matches("distance_box_iou", first, boxes(7, dtype=dtype), 0.5)
    # One float32 step at 1, for arctangents that differ in the last bit.
    assert_matches("complete_box_iou", first, boxes(7, dtype=dtype), atol=2**-23)
    assert_matches("box_iou", first, boxes(7))
    assert_matches("clip_boxes_to_image", first, (20, 30))
    assert_matches("clip_boxes_to_image", first, (20.5, 30))
    assert_matches("remove_small_boxes", first, 10)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(("source", "target"), list(itertools.product(ROTATED, repeat=2)))
def test_rotated_conversions_match_torchvision(source, target, dtype):
    # Two float32 steps at 180, for sines that differ in the last bit.
    assert_matches("box_convert", boxes(20, format=source, dtype=dtype), source, target, atol=2**-15)


@pytest.mark.parametrize("format", ROTATED)
def test_rotated_iou_matches_torchvision(format):
    assert_matches("box_iou", boxes(30, format=format), boxes(20, format=format), format, atol=1e-5)


def test_rotated_iou_is_right_where_edges_coincide():
    others = np.array(
        [[0, 0, 4, 2, 0], [0, 0, 2, 4, 90], [4, 0, 4, 2, 0], [1, 0, 2, 2, 0], [0, 0, 0, 0, 0]], "f4"
    )
    result = call(ops, Tensor._wrap, "box_iou", others[:1], others, "cxcywhr")
    np.testing.assert_allclose(result.numpy(), [[1, 1, 0, 0.5, 0]], atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_empty_boxes_give_nan_without_a_warning():
    assert_matches("generalized_box_iou", np.zeros((1, 4), np.float32), np.zeros((2, 4), np.float32))


def test_narrow_types_do_not_overflow():
    far = np.array([[0, 0, 100, 100], [150, 150, 250, 250]], np.uint8)
    assert call(ops, Tensor._wrap, "box_iou", far, far).numpy().tolist() == [[1, 0], [0, 1]]
    assert_matches("box_area", np.array([[0, 0, 1000, 1000]], np.float16))


def test_a_conversion_never_shares_memory():
    source = boxes(3)
    assert not np.shares_memory(
        call(ops, Tensor._wrap, "box_convert", source, "xyxy", "xyxy").numpy(), source
    )


def test_a_size_may_be_a_tensor():
    assert_matches("clip_boxes_to_image", boxes(9), np.array([20, 30]))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_masks_to_boxes_equals_torchvisions(dtype):
    masks = (np.random.default_rng(0).random((8, 9, 11)) < 0.03).astype(dtype)
    masks[3] = 0
    assert_matches("masks_to_boxes", masks)
    assert_matches("masks_to_boxes", masks[:0])


@pytest.mark.parametrize("threshold", [0.0, 0.2, 0.5, 1.0])
@pytest.mark.parametrize("count", [0, 1, 200])
def test_nms_equals_torchvisions_with_tied_scores(count, threshold):
    scores = np.random.default_rng(0).integers(0, 20, count).astype(np.float32)
    assert_matches("nms", boxes(count).round(), scores, threshold)
    assert_matches("batched_nms", boxes(count).round() + 5, scores, np.arange(count) % 3, threshold)


def test_complete_iou_has_torchvisions_gradient():
    first, second = torch.from_numpy(boxes(5)).requires_grad_(), boxes(6)
    reference.complete_box_iou(first, torch.from_numpy(second)).sum().backward()
    gradient = jax.jit(jax.grad(lambda *pair: ops.complete_box_iou(*pair).sum()))(boxes(5), second)
    np.testing.assert_allclose(gradient, first.grad, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "arrays", "options", "traces"),
    [
        ("box_convert", [boxes(5)], ["xyxy", "cxcywh"], True),
        ("box_convert", [boxes(5, format="xyxyxyxy")], ["xyxyxyxy", "cxcywhr"], True),
        ("box_area", [boxes(5, dtype=np.int32)], [], True),
        ("box_iou", [boxes(5), boxes(6)], [], True),
        ("box_iou", [boxes(5, format="xywhr"), boxes(6, format="xywhr")], ["xywhr"], True),
        ("generalized_box_iou", [boxes(5), boxes(6)], [], True),
        ("complete_box_iou", [boxes(5), boxes(6)], [], True),
        ("batched_nms", [boxes(30), boxes(30)[:, 0], np.arange(30) % 2], [0.2], False),
        ("clip_boxes_to_image", [boxes(5)], [(20, 30)], True),
        ("masks_to_boxes", [boxes(3, 5) > 40], [], True),
        ("remove_small_boxes", [boxes(9)], [10], False),
        ("nms", [boxes(30), boxes(30)[:, 0]], [0.2], False),
    ],
)
def test_jax_arrays_give_jax_arrays(name, arrays, options, traces):
    def run(*inputs):
        return getattr(ops, name)(*inputs, *options)

    result = (jax.jit(run) if traces else run)(*map(jnp.asarray, arrays))
    assert isinstance(result, jax.Array)
    np.testing.assert_allclose(result, run(*map(Tensor._wrap, arrays)).numpy(), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("box_convert", (boxes(2), "xyxy", "XYWH"), ValueError, "one of xyxy.*'XYWH'"),
        ("box_convert", (boxes(2), "xyxy", "xywhr"), NotImplementedError, "xyxy to xywhr"),
        ("box_convert", (boxes(2, format="xywhr"), "xyxy", "xywh"), ValueError, r"\(\.\.\., 4\).*\(2, 5\)"),
        ("box_area", (boxes(2), "xywhr"), ValueError, "one of xyxy, xywh, cxcywh, but"),
        ("box_iou", (boxes(2), boxes(2), "yxyx"), ValueError, "'yxyx'"),
        ("box_iou", (boxes(2), boxes()), IndexError, "Add an axis"),
        ("masks_to_boxes", (boxes(2),), ValueError, r"\(N, H, W\)"),
        ("nms", (boxes(2), np.ones(3, np.float32), 0.5), RuntimeError, r"\(2, 4\) and \(3,\)"),
        ("batched_nms", (boxes(2), boxes(2)[:, 0], np.ones(3), 0.5), RuntimeError, "each of 2 boxes"),
        ("nms", (boxes(2), np.ones(2), 0.5), RuntimeError, "float32 and float64"),
    ],
)
def test_refusals_have_torchvisions_type(name, arguments, error, message):
    with pytest.raises(error):
        call(reference, torch.from_numpy, name, *arguments)
    with pytest.raises(error, match=message):
        call(ops, Tensor._wrap, name, *arguments)


def test_a_list_is_refused_by_argument():
    with pytest.raises(TypeError, match=r"boxes2 must be a Tensor or a jax\.Array"):
        ops.box_iou(Tensor._wrap(boxes(1)), [[0, 0, 1, 1]])
