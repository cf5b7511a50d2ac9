"""The values are compared with torchvision's through the facade. Here: tracing, and agreement with pixels."""

import jax
import numpy as np
import pytest

from native import coordinates, kernels

SIZE = (40, 60)
FIELD = np.random.default_rng(0).normal(0, 0.05, (*SIZE, 2)).astype(np.float32)


def boxes(format):
    rng = np.random.default_rng(1)
    rows = np.hstack([rng.uniform(-5, 45, (3, 6, 2)).reshape(-1, 2), rng.uniform(4, 25, (18, 2))])
    if format in ("xyxy", "cxcywh"):
        return coordinates.reformat_boxes(rows, "xywh", format).reshape(3, 6, 4).astype(np.float32)
    rows = np.hstack([rows, rng.uniform(10, 80, (18, 1))])
    return coordinates.reformat_boxes(rows, "xywhr", format).reshape(3, 6, -1).astype(np.float32)


def turn(amount):
    return coordinates.affine_map(kernels.affine_matrix(SIZE, amount, (amount, 1), 1.1, (4, 0)), SIZE)


@pytest.mark.parametrize(("format", "clamping"), [("xyxy", "soft"), ("cxcywh", None), ("xywhr", "hard")])
def test_boxes_move_alike_on_numpy_and_batched_under_jit_with_traced_parameters(format, clamping):
    def move(rows, amount):
        size = (30 + amount, 50)
        return (
            coordinates.crop_boxes(rows, format, amount, 2, size, clamping),
            coordinates.flip_boxes(rows, format, size, vertical=True),
            coordinates.resize_boxes(rows, format, size, SIZE, None),
            coordinates.warp_boxes(rows, format, turn(amount), SIZE, None),
            coordinates.displace_boxes(rows, format, FIELD, None),
            coordinates.valid_boxes(rows, format, size, amount),
        )

    amounts = [3, 5, 8]
    traced = jax.jit(jax.vmap(move))(boxes(format), np.array(amounts))
    for index, amount in enumerate(amounts):
        for ours, expected in zip(traced, move(boxes(format)[index], amount), strict=True):
            assert isinstance(expected, np.ndarray)
            assert ours.dtype == expected.dtype
            np.testing.assert_allclose(ours[index], expected, atol=1e-3)


def test_points_move_alike_on_numpy_and_under_jit():
    def move(points, amount):
        size = (30 + amount, 50)
        points = coordinates.flip_points(coordinates.shift_points(points, amount, -1), size)
        points = coordinates.warp_points(coordinates.resize_points(points, size, SIZE), turn(amount))
        return coordinates.clamp_points(points, size), coordinates.valid_points(points, size)

    points = boxes("xyxy")[..., :2]
    for ours, expected in zip(jax.jit(move)(points, 4), move(points, 4), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("expand", [False, True])
def test_a_warped_box_lies_around_its_warped_pixels(expand):
    mask = np.zeros((1, *SIZE), np.uint8)
    mask[:, 12:25, 20:41] = 1
    matrix = kernels.rotation_matrix(SIZE, 25)
    size = kernels.expanded_size(SIZE, matrix) if expand else SIZE
    forward = coordinates.affine_map(matrix, SIZE, expand)
    moved = coordinates.warp_boxes(np.array([[20.0, 12, 41, 25]]), "xyxy", forward, size)
    around = kernels.boxes_of_masks(kernels.warp_affine(mask, matrix, size)) + np.array([0, 0, 1, 1])
    np.testing.assert_allclose(moved, around, atol=1.5)


def test_a_perspective_takes_its_startpoints_to_its_endpoints():
    start, end = [[0.0, 0], [59, 0], [59, 39], [0, 39]], [[3, 5], [47, 2], [44, 33], [6, 29]]
    forward = coordinates.perspective_map(kernels.perspective_coefficients(start, end))
    np.testing.assert_allclose(coordinates.warp_points(np.array(start), forward), end, atol=1e-4)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="clamping mode"):
        coordinates.clamp_boxes(boxes("xyxy"), "xyxy", SIZE, "firm")
    with pytest.raises(ValueError, match=r"shape \(\.\.\., 5\)"):
        coordinates.flip_boxes(boxes("xyxy"), "xywhr", SIZE)
    with pytest.raises(RuntimeError, match="no inverse"):
        coordinates.perspective_map([1, 1, 0, 1, 1, 0, 0, 0])
