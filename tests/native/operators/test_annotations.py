"""Boxes, keypoints and masks in fixed shapes."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import native
from native import Key
from tests.images import difference, noise, to_pil
from tests.native.operators.cases import CASES
from tests.native.operators.forms import annotations, for_torchvision, run_jitted

SIZE = (37, 53)
IMAGE = noise(*SIZE)
GEOMETRIC = [
    *{type(case.ours): case.ours for case in CASES if case.annotated}.values(),
    native.RandAugment(4),
    native.TenCrop(20),
]


def both_ways(operator, sample):
    return [operator.apply(sample, {}), *run_jitted(operator, [sample], [{}])]


@pytest.mark.parametrize("name", ["ClampBoundingBoxes", "ClampKeyPoints"])
def test_clamping_matches_torchvision(name):
    fields = annotations(*SIZE)
    expected = getattr(v2, name)()(for_torchvision(IMAGE, "uint8", fields))
    for result in both_ways(getattr(native, name)(), {"image": IMAGE, **fields}):
        assert all(difference(result[field], expected[field]).max() == 0 for field in fields)


@pytest.mark.parametrize(("old", "new"), [("xyxy", "cxcywh"), ("XYWH", "XYXY"), ("xywhr", "xyxyxyxy")])
def test_formats_convert_as_in_torchvision(old, new):
    boxes = np.float32([[2, 3, 15.5, 20, 30], [11, 9.25, 26, 12, -100]])[:, : len(old)]
    expected = v2.ConvertBoundingBoxFormat(new.upper())(
        tv_tensors.BoundingBoxes(boxes, format=old, canvas_size=SIZE)
    )
    for result in both_ways(
        native.ConvertBoundingBoxFormat(new, old_format=old), {"image": IMAGE, "boxes": boxes}
    ):
        assert difference(result["boxes"], expected).max() < 1e-5


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("limits", [(), (4, 150)])
def test_the_valid_boxes_are_those_that_torchvision_keeps(limits, dtype):
    corners = np.random.default_rng(0).integers(-3, 40, (200, 2))
    boxes = np.hstack([corners, corners + np.random.default_rng(1).integers(-2, 20, (200, 2))]).astype(dtype)
    theirs = {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=SIZE),
        "labels": torch.arange(200),
    }
    kept = v2.SanitizeBoundingBoxes(*limits)(theirs)["labels"].numpy()
    for result in both_ways(native.SanitizeBoundingBoxes(*limits), {"image": IMAGE, "boxes": boxes}):
        assert np.flatnonzero(result["boxes_valid"]).tolist() == kept.tolist()
        assert difference(result["boxes"], boxes * result["boxes_valid"][:, None]).max() == 0


@pytest.mark.parametrize("shape", [(90, 2), (30, 3, 2)])
def test_the_valid_keypoints_are_those_that_torchvision_keeps(shape):
    points = np.random.default_rng(0).integers(-2, 45, shape).astype(np.float32)
    theirs = {"points": tv_tensors.KeyPoints(points, canvas_size=SIZE), "labels": torch.arange(len(points))}
    kept = v2.SanitizeKeyPoints("default")(theirs)["labels"].tolist()
    for result in both_ways(native.SanitizeKeyPoints(), {"image": IMAGE, "keypoints": points}):
        assert np.flatnonzero(result["keypoints_valid"]).tolist() == kept


def test_a_row_that_was_ruled_out_stays_invalid():
    sample = {"image": IMAGE, "boxes": np.float32([[1, 1, 9, 9]] * 2), "boxes_valid": np.array([False, True])}
    assert native.SanitizeBoundingBoxes().apply(sample, {})["boxes_valid"].tolist() == [False, True]


@pytest.mark.parametrize("operator", GEOMETRIC, ids=lambda operator: type(operator).__name__)
def test_padding_stays_padding(operator):
    boxes = np.float32([[20, 12, 34, 25], [0, 0, 0, 0], [np.nan] * 4])
    sample = {"image": IMAGE, "boxes": boxes, "keypoints": np.float32([[20, 12], [np.nan, np.nan]])}
    for seed in range(4):
        result = operator.apply(sample, Key.of(seed))
        assert (result["boxes"][..., 1, :] == 0).all() and np.isnan(result["boxes"][..., 2, :]).all()
        assert (
            np.isfinite(result["keypoints"][..., 0, :]).all()
            and np.isnan(result["keypoints"][..., 1, :]).all()
        )


def test_a_detection_chain_keeps_each_box_round_its_mask_under_jit():
    mask = np.zeros(SIZE, np.int32)
    mask[10:24, 18:36] = 7
    batch = {"image": IMAGE, "mask": mask, "boxes": np.float32([[18, 10, 36, 24], [0, 0, 0, 0]])}
    steps = [
        native.RandomHorizontalFlip(),
        native.RandomAffine(30, (0.05, 0.05)),
        native.RandomCrop(48, 6),
        native.SanitizeBoundingBoxes(),
    ]
    result = native.sequential(steps)({name: np.stack([value] * 8) for name, value in batch.items()}, key=0)
    assert result["boxes_valid"].tolist() == [[True, False]] * 8
    for moved, boxes in zip(np.asarray(result["mask"]), np.asarray(result["boxes"]), strict=True):
        rows, columns = np.nonzero(moved == 7)
        assert np.abs(boxes[0] - [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).max() < 1.5


@pytest.mark.parametrize(
    "operator", [native.CenterCrop((44, 56)), native.TenCrop((30, 40)), native.TenCrop((30, 40), True)]
)
def test_boxes_and_keypoints_stay_on_their_pixels_in_each_view(operator):
    mask = np.zeros(SIZE, np.uint8)
    mask[15, 22] = 1
    sample = {
        "image": IMAGE,
        "mask": mask,
        "boxes": np.array([22, 15, 23, 16]),
        "keypoints": np.array([22, 15]),
    }
    result = operator.apply(sample, {})
    places = np.argwhere(result["mask"])[:, :-3:-1]
    assert result["keypoints"].reshape(-1, 2).tolist() == places.tolist()
    assert result["boxes"].reshape(-1, 4).tolist() == np.hstack([places, places + 1]).tolist()


def test_a_pil_mask_keeps_its_palette_and_moves_as_an_array_does():
    labels, operator = annotations(*SIZE)["mask"], native.RandomResizedCrop(24)
    mask = Image.fromarray(labels)
    mask.putpalette([9, 8, 7] * 256)
    result = operator.apply({"image": to_pil(IMAGE), "mask": mask}, Key.of(0))["mask"]
    assert (result.mode, result.getpalette()) == ("P", mask.getpalette())
    assert difference(result, operator.apply({"image": IMAGE, "mask": labels}, Key.of(0))["mask"]).max() == 0


def test_to_dtype_takes_a_dtype_for_each_role():
    operator = native.ToDtype({"image": np.float32, "mask": np.int32, "boxes": np.int16}, scale=True)
    fields = annotations(*SIZE)
    for result in both_ways(operator, {"image": IMAGE, **fields}):
        assert difference(result["image"], IMAGE / np.float32(255)).max() < 1e-6
        for name, dtype in (("mask", np.int32), ("boxes", np.int16), ("keypoints", np.float32)):
            assert difference(result[name], fields[name].astype(dtype)).max() == 0


@pytest.mark.parametrize(
    ("operator", "fields", "error", "message"),
    [
        (native.SanitizeBoundingBoxes(), {}, KeyError, "found no boxes"),
        (
            native.SanitizeBoundingBoxes(),
            {"boxes": np.ones((2, 4)), "boxes_valid": np.ones(3)},
            ValueError,
            "shape",
        ),
        (native.ClampKeyPoints(), {"keypoints": np.ones((2, 3))}, ValueError, r"\(\.\.\., 2\)"),
        (native.Pad(1), {"boxes": np.ones((2, 5))}, ValueError, r"\(\.\.\., 4\)"),
    ],
)
def test_missing_and_misshapen_fields_are_named(operator, fields, error, message):
    with pytest.raises(error, match=message):
        operator.apply({"image": IMAGE, **fields}, {})


@pytest.mark.parametrize(
    "empty",
    [{"image_id": 1}, {"boxes": [], "labels": []}, {"boxes": torch.zeros(0, 4), "labels": torch.arange(0)}],
)
def test_padded_targets_stack_and_keep_their_mask_through_a_chain(empty):
    boxes = tv_tensors.BoundingBoxes([[2, 3, 9, 9], [40, 1, 50, 9]], format="XYXY", canvas_size=SIZE)
    targets = [
        native.pad_boxes(target, 3) for target in ({"boxes": boxes, "labels": torch.tensor([4, 5])}, empty)
    ]
    assert targets[0]["labels"].dtype == targets[1]["labels"].dtype
    batch = {name: np.stack([target[name] for target in targets]) for name in targets[0]}
    chain = native.sequential([native.Pad((0, 0, -20, 0)), native.SanitizeBoundingBoxes()])
    result = chain({"image": np.stack([IMAGE] * 2), **batch})
    assert batch["boxes_valid"].tolist() == [[True, True, False], [False] * 3]
    assert result["boxes_valid"].tolist() == [[True, False, False], [False] * 3]
    assert result["labels"].tolist() == [[4, 5, -1], [-1] * 3]


def test_other_fields_are_padded_with_their_own_rows():
    fill = {"keypoints": np.full((17, 2), np.nan)}
    one, none = (
        native.pad_boxes(t, 2, fill) for t in ({"boxes": [[0] * 4], "keypoints": np.ones((1, 17, 2))}, {})
    )
    assert np.isnan(one["keypoints"]).all(axis=(1, 2)).tolist() == [False, True]
    assert none["keypoints"].shape == (2, 17, 2) and "labels" not in none


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ({"boxes": np.ones((3, 4)), "labels": [1, 2, 3]}, ValueError, "3 boxes, but count is 2"),
        ({"boxes": np.ones((2, 4)), "labels": [1]}, ValueError, "2 boxes, but its 'labels'"),
        ({"bboxes": np.ones((1, 4)), "labels": [1]}, ValueError, "0 boxes, but its 'labels'"),
        ({"boxes": np.ones(4)}, ValueError, r"\(K, 4\)"),
        ({"boxes": np.ones((1, 4)), "classes": [1]}, KeyError, "fill="),
        ({"boxes": np.ones((1, 4)), "labels": np.uint8([1])}, ValueError, "uint8, which can't hold -1"),
        ([{"bbox": [1, 2, 3, 4]}], TypeError, "wrap_dataset_for_transforms_v2"),
    ],
)
def test_padding_loses_no_box_silently(target, error, message):
    with pytest.raises(error, match=message):
        native.pad_boxes(target, 2)
