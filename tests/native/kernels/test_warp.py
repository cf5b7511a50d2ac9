import dataclasses

import jax
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode

from native.kernels import (
    affine_matrix,
    expanded_size,
    perspective_coefficients,
    rotation_matrix,
    warp_affine,
    warp_elastic,
    warp_perspective,
)
from tests.images import difference, noise
from tests.native.kernels.cases import PATHS, Case, planar, reference, table, v1, v2

# angle, translate x and y, scale, shear x and y
AFFINES = [
    (0.0, 0.0, 0.0, 1.0, 0.0, 0.0),
    (0.0, 7.0, -3.0, 1.0, 0.0, 0.0),
    (17.3, 2.0, 5.0, 0.83, 11.0, -6.5),
    (-128.6, -4.0, 1.0, 1.37, 0.0, 20.0),
    (0.0, 0.0, 0.0, 0.5, 0.0, 0.0),
    (3.0, 70000.0, 0.0, 1.0, 0.0, 0.0),
]
ANGLES = (0.0, 9.0, -27.0, 135.5, 180.0, 400.0)
# How far each corner moves, clockwise from the top left.
PULLS = [np.zeros((4, 2), int), [[3, 5], [-6, 1], [-2, -7], [8, -4]], [[9, 0], [-1, 11], [0, 0], [2, -10]]]


def size_of(image):
    return image.size[::-1] if isinstance(image, Image.Image) else tuple(image.shape[-2:])


def fill_for(image, fill):
    """A fill on the image's scale, with as many values as it has channels."""
    if fill is None:
        return None
    pil = isinstance(image, Image.Image)
    scale = 1 if pil or "uint8" in str(image.dtype) else 1 / 255
    if np.ndim(fill) == 0:
        return fill * scale
    return [value * scale for value in fill[: len(image.getbands()) if pil else image.shape[-3]]]


def corners(image):
    height, width = size_of(image)
    return np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])


def field(image, strength):
    return np.random.default_rng(0).normal(size=(1, *size_of(image), 2)).astype(np.float32) * strength


def warp(name, ours, theirs, draws, interpolation, fill, paths):
    """`ours` and `theirs` take the interpolation and the fill as keywords."""
    mode = InterpolationMode(interpolation)
    return Case(
        f"{name}-{interpolation}",
        lambda image, draw, pillow: ours(
            image, draw, pillow, interpolation=interpolation, fill=fill_for(image, fill)
        ),
        lambda F, image, draw: theirs(F, image, draw, interpolation=mode, fill=fill_for(image, fill)),
        draws,
        pillow_levels=1,
        floats=1e-4,
        outliers=0.001 if interpolation == "nearest" else 0,
        paths=paths,
        vmap=interpolation != "bicubic",
    )


def affine(interpolation, fill, paths=PATHS, center=None):
    def ours(image, p, pillow, **options):
        matrix = affine_matrix(size_of(image), p[0], p[1:3], p[3], p[4:], center)
        return warp_affine(image, matrix, pillow=pillow, **options)

    def theirs(F, image, p, **options):
        return F.affine(image, p[0], list(p[1:3]), p[3], list(p[4:]), center=center, **options)

    return warp("affine", ours, theirs, AFFINES, interpolation, fill, paths)


def rotate(interpolation, fill, paths=PATHS, center=None):
    def ours(image, angle, pillow, **options):
        return warp_affine(image, rotation_matrix(size_of(image), angle, center), pillow=pillow, **options)

    def theirs(F, image, angle, **options):
        return F.rotate(image, angle, center=center, **options)

    return warp("rotate", ours, theirs, ANGLES, interpolation, fill, paths)


def perspective(interpolation, fill, paths=PATHS):
    def prepare(image, pull):
        return perspective_coefficients(corners(image), corners(image) + pull)

    def ours(image, coefficients, pillow, **options):
        return warp_perspective(image, coefficients, pillow=pillow, **options)

    def theirs(F, image, pull, **options):
        return F.perspective(image, corners(image).tolist(), (corners(image) + pull).tolist(), **options)

    case = warp("perspective", ours, theirs, PULLS, interpolation, fill, paths)
    return dataclasses.replace(case, prepare=prepare)


def elastic(interpolation, fill, paths):
    def ours(image, strength, _, **options):
        return warp_elastic(image, field(image, strength), **options)

    def theirs(F, image, strength, **options):
        return F.elastic_transform(image, torch.tensor(field(image, strength)), **options)

    return warp("elastic", ours, theirs, (0.0, 0.05, 0.4), interpolation, fill, paths)


CASES = [
    affine("nearest", (10, 128.6, 250)),
    affine("bilinear", 0, center=[0, 0]),
    affine("bicubic", 77, ["pillow"]),
    rotate("nearest", None, ["pillow"]),
    rotate("bilinear", None, ["uint8"], center=[5, 20]),
    perspective("nearest", 200, ["pillow", "uint8"]),
    perspective("bilinear", (255, 0, 40), ["pillow", "float32"]),
    elastic("nearest", 30, ["uint8"]),
    elastic("bilinear", 0, ["pillow"]),
    elastic("bicubic", (1, 100, 200), ["float32"]),
]


@table(CASES)
def test_matches_torchvision(case, path, check):
    check(case, path)


@pytest.mark.parametrize("pillow", [False, True])
@pytest.mark.parametrize("center", [None, [3, 8]])
@pytest.mark.parametrize("size", [(20, 31), (24, 24), (17, 25)])
def test_an_expanded_rotation_matches_torchvision(size, center, pillow):
    image = planar(noise(*size))
    for angle in (0, 12.5, 60, 90, 180, -90, 217):
        matrix = rotation_matrix(size, angle, center)
        ours = warp_affine(image, matrix, expanded_size(size, matrix, pillow=pillow), pillow=pillow)
        theirs = reference(lambda x, a=angle: v2.rotate(x, a, expand=True, center=center), image, pillow)
        assert np.mean(difference(ours, theirs) > 1) <= 0.001, angle


@pytest.mark.parametrize("pillow", [False, True])
def test_trivial_augments_warps_match_at_full_size(pillow):
    image = planar(noise(224, 224))

    @jax.jit
    def ours(angle, shear, center):
        return warp_affine(image, affine_matrix((224, 224), angle, shear=shear, center=center), pillow=pillow)

    for share in np.linspace(-1, 1, 21):
        angle, shear = float(np.float32(135 * share)), float(np.degrees(np.arctan(np.float32(0.99 * share))))
        turned = reference(lambda x, a=angle: v1.rotate(x, a), image, pillow)
        sheared = reference(
            lambda x, s=shear: v1.affine(x, 0, [0, 0], 1, [s, 0], center=[0, 0]), image, pillow
        )
        assert np.mean(difference(ours(-angle, (0.0, 0.0), (112.0, 112.0)), turned) > 1) <= 0.001, angle
        assert np.mean(difference(ours(0.0, (shear, 0.0), (0.0, 0.0)), sheared) > 1) <= 0.001, shear


@pytest.mark.parametrize("pillow", [False, True])
@pytest.mark.parametrize("scale", [0.9, 1.1, 1.5])
def test_an_untraced_scale_breaks_ties_as_torchvision_does(scale, pillow):
    image = planar(noise(40, 50))
    ours = warp_affine(image, affine_matrix((40, 50), scale=scale), pillow=pillow)
    assert np.array_equal(ours, reference(lambda x: v1.affine(x, 0, [0, 0], scale, [0, 0]), image, pillow))


def test_traced_corners_give_a_perspective_that_meets_them():
    start = corners(np.empty((375, 500)))
    ends = start + np.random.default_rng(0).integers(0, 120, (200, 4, 2)) * np.where(start, -1, 1)
    coefficients = jax.jit(jax.vmap(lambda end: perspective_coefficients(start, end)))(ends)
    matrices = np.append(coefficients, np.ones((200, 1)), axis=1).reshape(-1, 3, 3)
    points = np.append(ends, np.ones((200, 4, 1)), axis=2) @ matrices.mT
    assert np.abs(points[..., :2] / points[..., 2:] - start).max() < 1e-3


@pytest.mark.parametrize("dtype", [np.int32, np.bool_])
def test_a_nearest_warp_keeps_a_masks_values(dtype):
    mask = (np.arange(5 * 36).reshape(5, 6, 6) % 7 * (2**25 + 1)).astype(dtype)
    turned = jax.jit(lambda angle: warp_affine(mask, rotation_matrix((6, 6), angle)))(90.0)
    assert difference(turned, np.rot90(mask, axes=(1, 2))).max() == 0


def test_a_fill_may_be_traced():
    image = planar(noise(4, 4))
    moved = jax.jit(lambda fill: warp_affine(image, [1, 0, 9, 0, 1, 0], fill=fill, pillow=True))((1, 2, 3))
    assert np.array_equal(moved.T, np.tile([1, 2, 3], (4, 4, 1)))


@pytest.mark.parametrize("pillow", [False, True])
def test_points_on_the_horizon_take_the_fill(pillow):
    warped = warp_perspective(planar(noise(4, 4)), [1, 0, 0, 0, 1, 0, -2, 0], fill=9, pillow=pillow)
    assert (warped[:, :, 0] == 9).all()


def test_gradients_reach_the_image_and_the_angle():
    image = planar(noise(8, 9), "float32")

    def loss(image, angle):
        return warp_affine(image, rotation_matrix((8, 9), angle), interpolation="bilinear", fill=0.5).sum()

    gradients = jax.jit(jax.grad(loss, (0, 1)))(image, 20.0)
    assert all(np.isfinite(gradient).all() and gradient.any() for gradient in gradients)


BYTES, IDENTITY = np.zeros((3, 4, 4), np.uint8), [1, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: warp_affine(BYTES, IDENTITY, interpolation="bicubic"), ValueError, "needs a PIL image"),
        (lambda: warp_affine(BYTES, IDENTITY, interpolation="box", pillow=True), ValueError, "one of"),
        (lambda: warp_affine(BYTES, IDENTITY, fill=(1, 2)), ValueError, "fill has 2 values"),
        (lambda: warp_perspective(BYTES, IDENTITY), ValueError, "8 numbers"),
        (lambda: warp_elastic(BYTES, np.zeros((2, 4, 4))), ValueError, r"\(1, 4, 4, 2\)"),
        (lambda: affine_matrix((4, 4), scale=0), ValueError, "positive"),
        (lambda: affine_matrix((4, 4), shear=[1]), ValueError, "shear must be two"),
        (lambda: perspective_coefficients(corners(BYTES)[:3], corners(BYTES)), ValueError, "four corners"),
        (lambda: perspective_coefficients(corners(BYTES), np.zeros((4, 2))), RuntimeError, "in line"),
        (lambda: jax.jit(lambda m: expanded_size((4, 4), m))(IDENTITY), TypeError, "can't be traced"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
