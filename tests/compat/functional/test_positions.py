"""Boxes and keypoints, against torchvision."""

import inspect

import jax
import numpy as np
import pytest
import torch
from torchvision import tv_tensors

from tests.compat.functional import cases
from tests.compat.functional.cases import SIZE, call
from tests.compat.functional.twins import OURS, THEIRS, assert_same, both, check_each, ours_of

UPRIGHT, ROTATED = ("XYXY", "XYWH", "CXCYWH"), ("XYWHR", "CXCYWHR", "XYXYXYXY")


def boxes(format, dtype=torch.float32, mode="soft", count=40):
    """Boxes inside the image, across each edge, and outside."""
    rng = np.random.default_rng(1)
    rows = np.hstack([rng.uniform(-8, 50, (count, 2)), rng.uniform(0.5, 25, (count, 2))])
    if format in ROTATED:
        rows = np.hstack([rows, rng.uniform(-180, 180, (count, 1))])
        rows[:4, 4] = [0, 90, 180, -90]
    data = torch.from_numpy(rows).to(dtype)
    data = THEIRS.v2.convert_bounding_box_format(data, "XYWHR" if format in ROTATED else "XYWH", format)
    return tv_tensors.BoundingBoxes(data, format=format, canvas_size=SIZE, clamping_mode=mode)


def points(shape, dtype=torch.float32):
    return tv_tensors.KeyPoints(
        np.random.default_rng(2).uniform(-3, 45, shape), canvas_size=SIZE, dtype=dtype
    )


POSITIONS = {
    **{f"{format} {mode}": boxes(format, mode=mode) for format in UPRIGHT for mode in ("soft", None)},
    **{f"{format} int64": boxes(format, torch.int64) for format in UPRIGHT},
    **{f"{format} {mode}": boxes(format, mode=mode) for format in ROTATED for mode in ("soft", "hard", None)},
    "XYXY float64": boxes("XYXY", torch.float64, "hard"),
    "no boxes": boxes("XYXY", count=0),
    "points": points((9, 2)),
    "skeletons": points((6, 3, 2)),
    "int64 points": points((30, 2), torch.int64),
}
CALLS = [
    *cases.GEOMETRY,
    call("clamp_bounding_boxes"),
    call("clamp_bounding_boxes", clamping_mode="hard"),
    call("clamp_bounding_boxes", clamping_mode="firm"),
    call("clamp_bounding_boxes", canvas_size=(3, 3)),
    call("clamp_keypoints"),
    call("clamp_keypoints", (3, 3)),
    *(call("convert_bounding_box_format", new_format=format) for format in UPRIGHT + ROTATED),
    call("convert_bounding_box_format"),
    call("convert_bounding_box_format", "XYXY", "XYWH"),
    call("sanitize_bounding_boxes"),
    call("sanitize_bounding_boxes", min_size=4, min_area=60),
    call("sanitize_keypoints"),
    call("to_dtype", torch.float64, scale=True),
    call("get_size"),
    call("adjust_brightness", 1.5),
]


def close(error, scale):
    # Positions run to 100 and angles to 360, so the 1e-5 that holds for values up to 1 becomes 1e-3.
    return error.max(initial=0) <= (1e-3 if scale == 1 else 0)


def settled_rows(call, value):
    """The boxes whose result in torchvision doesn't jump when their last bits change.

    A rotated box that is almost upright sits on ties, and on slopes that are almost infinite.
    """
    function, rng = getattr(THEIRS.v2, call.name), np.random.default_rng(0)
    nudges = torch.from_numpy(rng.uniform(-3e-7, 3e-7, (12, *value.shape))).float()
    nudges[0] = 0
    nudged = tv_tensors.wrap((value * (1 + nudges)).flatten(0, 1), like=value)
    results = function(nudged, *call.args, **call.kwargs).unflatten(0, (12, -1))
    return ((results - results[0]).abs().amax(dim=(0, 2)) <= 1e-3).numpy()


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_boxes_and_keypoints_get_torchvisions_result_or_error(call):
    def check(value):
        ours, theirs = both("v2", call.name, value, *call.args, **call.kwargs)
        if not len(value) and call.kwargs.get("expand"):
            # torchvision leaves the old canvas on an empty set of boxes.
            theirs.canvas_size = both("v2", call.name, boxes("XYXY"), *call.args, **call.kwargs)[
                1
            ].canvas_size
        if isinstance(theirs, tv_tensors.BoundingBoxes) and theirs.format.name in ROTATED:
            rows = settled_rows(call, value)
            assert rows.mean() >= 0.8
            assert_same(ours, theirs, lambda error, scale: close(error[rows], scale))
        else:
            assert_same(ours, theirs, close)

    check_each(POSITIONS, check)


@pytest.mark.parametrize("format", ["XYWHR", "CXCYWHR", "XYXYXYXY"])
def test_rotated_boxes_that_stand_upright_are_cut_at_the_edge(format):
    rows = torch.tensor([[-5.0, 3, 20, 10, 0], [40, 30, 20, 10, 0], [8, 10, 20, 6, 90], [70, 3, 4, 4, 0]])
    data = THEIRS.v2.convert_bounding_box_format(rows, "XYWHR", format)
    value = tv_tensors.BoundingBoxes(data, format=format, canvas_size=SIZE)
    assert_same(*both("v2", "clamp_bounding_boxes", value), close)


KERNEL_ARGUMENTS = {
    "format": tv_tensors.BoundingBoxFormat.CXCYWH,
    "canvas_size": SIZE,
    "size": [20, 30],
    "output_size": [20, 30],
    "padding": [1, 2],
    "top": 2,
    "left": 3,
    "height": 20,
    "width": 25,
    "angle": 20.0,
    "translate": [1, 2],
    "scale": 1.1,
    "shear": [3, 4],
    "startpoints": cases.CORNERS,
    "endpoints": cases.SKEWED,
    "displacement": cases.FIELD,
}
KERNELS = [
    name
    for name in OURS.v2.__all__
    if name.endswith(("_bounding_boxes", "_keypoints"))
    and not name.startswith(("get_", "clamp_", "sanitize_"))
]


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_takes_plain_batches_and_traced_arrays(name):
    data = (points((2, 5, 2)) if "keypoints" in name else boxes("CXCYWH", count=10).reshape(2, 5, 4)) + 0
    wanted = inspect.signature(getattr(THEIRS.v2, name)).parameters
    kwargs = {key: value for key, value in KERNEL_ARGUMENTS.items() if key in wanted}
    ours, theirs = both("v2", name, data, **kwargs)
    assert_same(ours, theirs, close)

    def run(array):
        result = getattr(OURS.v2, name)(array, **{key: ours_of(value) for key, value in kwargs.items()})
        return result[0] if isinstance(result, tuple) else result

    assert_same(jax.jit(run)(data.numpy()), theirs[0] if isinstance(theirs, tuple) else theirs, close)


@pytest.mark.parametrize(
    "call",
    [
        call("clamp_bounding_boxes", "XYXY", SIZE),
        call("clamp_bounding_boxes", tv_tensors.BoundingBoxFormat.XYXY, SIZE, "soft"),
        call("clamp_bounding_boxes", clamping_mode="soft"),
        call("sanitize_bounding_boxes", "xyxy", SIZE),
        call("sanitize_bounding_boxes", "xyxy"),
        call("convert_bounding_box_format", "xyxy", "cxcywh"),
        call("convert_bounding_box_format", "xyxy", "corners"),
        call("convert_bounding_box_format", new_format="cxcywh"),
    ],
    ids=str,
)
def test_plain_boxes_must_be_described(call):
    assert_same(*both("v2", call.name, boxes("XYXY") + 0, *call.args, **call.kwargs), close)
