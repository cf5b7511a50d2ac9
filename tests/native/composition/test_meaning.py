"""A merge keeps what its values mean: the range of uint8 images, and where annotations lie."""

import jax
import numpy as np
import pytest
from flax import nnx

import native
from tests.native.core.toys import assert_close, assert_same

IMAGE = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
MEAN = (IMAGE.astype(np.float32) + IMAGE[:, :, ::-1]) / 2
TARGETS = {
    "mask": IMAGE[..., 0].astype(np.int32),
    "boxes": np.float32([[[1, 1, 3, 5]]] * 2),
    "keypoints": np.float32([[[1, 2]]] * 2),
}


def mirrors(**options):
    return [native.Identity(), native.RandomHorizontalFlip(1, **options)]


def blend():
    return native.ensemble_mean(mirrors())


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (lambda: [blend()], MEAN),
        (lambda: [blend(), native.ToTensor()], MEAN / 255),
        (lambda: [native.weighted_parallel(mirrors()), native.ToDtype(np.float32, scale=True)], MEAN / 255),
        (lambda: [blend(), native.Normalize(0, 255), native.ToTensor()], MEAN / 255),
        (lambda: [blend(), native.CenterCrop(4), native.ToTensor()], MEAN[:, 2:6, 2:6] / 255),
        (lambda: [blend(), native.RandomInvert(1), native.ToTensor()], 1 - MEAN.round() / 255),
        (lambda: [native.ensemble_mean([blend(), blend()]), native.ToTensor()], MEAN / 255),
        (lambda: [native.random_choice([blend(), blend()]), native.ToTensor()], MEAN / 255),
        (
            lambda: [blend(), native.random_apply([native.RandomInvert(1)], 1), native.ToTensor()],
            1 - MEAN.round() / 255,
        ),
    ],
)
def test_a_blend_of_uint8_images_is_still_taken_for_uint8(steps, expected):
    assert_close(native.sequential(steps())({"image": IMAGE}, key=0)["image"], expected)


def test_a_blend_on_the_host_is_scaled_in_the_compiled_tail():
    source = [{"image": np.full((8 + extra, 8, 3), 51, np.uint8)} for extra in range(2)]
    stages = [blend(), native.Resize((4, 4)), native.ToTensor()]
    assert_close(native.Pipeline(source, stages, 2).step()["image"], np.full((2, 4, 4, 3), 0.2))


def gradient(*steps):
    grads = nnx.grad(lambda chain: chain({"image": IMAGE}, key=0)["image"].mean())(native.sequential(steps))
    return jax.tree.leaves(grads)[0]


def test_a_gradient_passes_through_to_tensor_and_is_refused_where_levels_are_rounded():
    learned = native.weighted_parallel(mirrors(), learnable=True)
    assert_close(gradient(learned, native.ToTensor()), [IMAGE.mean() / 255] * 2)
    for steps in ([learned, native.RandomInvert(1)], [native.ColorJitter(nnx.Param(np.float32(0.5)))]):
        with pytest.raises(TypeError, match=r"no gradient would reach.*ToTensor"):
            gradient(*steps, native.ToTensor())


@pytest.mark.parametrize(
    "make",
    [
        native.RandomHorizontalFlip,
        native.RandomSolarize,
        native.RandomRotation,
        native.RandomPerspective,
        lambda value: native.GaussianBlur(1, value),
        lambda value: native.RandomErasing(scale=value),
        lambda value: native.RandAugment(magnitude=value),
        lambda value: native.RandomAffine(0, scale=value),
        lambda value: native.random_apply([], value),
        lambda value: native.random_choice(mirrors(), type(value)(np.ones(2))),
        lambda value: native.RandomAffine(0, type(value)(np.ones(2)), interpolation="bilinear"),
    ],
)
def test_a_param_that_can_have_no_gradient_is_refused(make):
    make(nnx.Variable(np.float32(0.5)))
    with pytest.raises(TypeError, match=r"can't be an nnx\.Param.*nnx\.Variable"):
        make(nnx.Param(np.float32(0.5)))


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(
    "compose", [native.ensemble_mean, native.ensemble_max, native.weighted_parallel, native.parallel]
)
def test_annotations_that_branches_move_differently_are_not_merged(compose, name):
    role = native.Identity(roles={"target": name}).roles
    for operators, field in (
        (mirrors(), name),
        (mirrors(roles=dict(role)), "target"),
        ([native.RandomCrop(4), native.RandomCrop(4)], name),
    ):
        with pytest.raises(ValueError, match=f"Can't merge sample\\['{field}'\\].*differently"):
            compose(operators)({"image": IMAGE, field: TARGETS[name]}, key=0)


def test_annotations_that_branches_move_alike_are_kept_once_and_a_stack_keeps_each():
    batch = {"image": IMAGE, **TARGETS}
    branches = [native.sequential([native.CenterCrop(4), native.RandomInvert(p)]) for p in (0, 1)]
    merged, cropped = native.ensemble_mean(branches)(batch), native.CenterCrop(4)(batch)
    assert_close(merged.pop("image"), np.full(cropped.pop("image").shape, 127.5))
    assert_same(merged, cropped)
    masks = native.parallel(mirrors(), "stack")(batch)["mask"]
    assert_same(masks, np.stack([TARGETS["mask"], TARGETS["mask"][:, :, ::-1]]))
