import jax
import jax.numpy as jnp
import numpy as np
import pytest

import datarax_compat
import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import ConcatDataset, DataLoader
from tests.compat.transforms.sides import FRAMES, OURS, PHOTO, Tolerance, assert_same
from tests.images import to_pil


def swap_channels():
    return native.ElementOperator(lambda sample, key: {**sample, "image": sample["image"][..., ::-1]})


@pytest.mark.parametrize("module", [T, v2])
def test_the_operator_sees_channels_last_and_the_kind_is_kept(module):
    transform, expected = module.from_native(swap_channels()), PHOTO[..., ::-1]
    assert_same(transform(to_pil(PHOTO)), to_pil(expected), Tolerance())
    assert_same(transform(OURS.planes(PHOTO)), OURS.planes(expected), Tolerance())
    result = transform(jnp.asarray(OURS.planes(PHOTO)))
    assert isinstance(result, jax.Array)
    Tolerance().check(result, OURS.planes(expected))


@pytest.mark.parametrize("form", ["pil", "uint8"])
def test_each_kind_keeps_its_own_arithmetic(form):
    (image,) = OURS.given(form)
    assert_same(T.from_native(native.Resize(11, "nearest"))(image), T.Resize(11, 0)(image), Tolerance())


def test_a_palette_image_keeps_its_mode_and_palette():
    image = to_pil(PHOTO).quantize(8)
    result = T.from_native(native.CenterCrop(9))(image)
    assert_same(result, T.CenterCrop(9)(image), Tolerance())
    assert result.getpalette() == image.getpalette()


def test_draws_follow_the_seed():
    transform, image = T.from_native(native.RandomCrop(4)), to_pil(PHOTO)
    runs = []
    for _ in range(2):
        OURS.seed(3)
        runs.append([transform(image).tobytes() for _ in range(3)])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 3


def test_it_is_traced_with_the_steps_around_it():
    chain = T.Compose([T.ToTensor(), T.from_native(swap_channels()), T.Normalize([0.1, 0.2, 0.3], [0.5])])
    result = chain.to_native()({"image": FRAMES})["image"]
    Tolerance().check(result, np.stack([chain(to_pil(frame)) for frame in FRAMES]))


def test_v2_moves_the_whole_sample():
    to_centres, sample = v2.ConvertBoundingBoxFormat("CXCYWH"), OURS.given("detection")
    ours = v2.Compose([to_centres, v2.from_native(native.CenterCrop(20))])(*sample)
    assert_same(ours, v2.Compose([to_centres, v2.CenterCrop(20)])(*sample), Tolerance())


def test_v2_gives_an_image_and_its_mask_one_draw():
    planes, tv = OURS.planes(PHOTO), OURS.tv_tensors
    image, mask = v2.from_native(native.RandomCrop(8))(tv.Image(planes), tv.Mask(planes))
    Tolerance().check(image, mask)


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_blend_of_levels_is_scaled_alike_on_every_route(as_tensor):
    blend = v2.from_native(
        native.weighted_parallel([native.Identity(), native.RandomInvert(1)], [0.75, 0.25])
    )
    steps = [v2.ToImage(), blend] if as_tensor else [blend, v2.ToImage()]
    chain = v2.Compose([*steps, v2.ToDtype(datarax_compat.float32, scale=True)])
    dataset = datasets.FakeData(2, (3, 8, 8), transform=chain)
    levels = np.stack([np.asarray(image) for image, _ in datasets.FakeData(2, (3, 8, 8))]).transpose(
        0, 3, 1, 2
    )
    eager = np.stack([dataset[index][0] for index in range(2)])
    for images in (
        eager,
        next(iter(DataLoader(dataset, 2)))[0],
        next(iter(DataLoader(ConcatDataset([dataset, []]), 2)))[0],
    ):
        np.testing.assert_allclose(images * 255, 0.5 * levels + 63.75, atol=0.501)


def test_mistakes_are_explained():
    with pytest.raises(TypeError, match="ElementOperator"):
        T.from_native(abs)
    with pytest.raises(TypeError, match="after ToTensor"):
        T.from_native(native.ToTensor())(to_pil(PHOTO))
    with pytest.raises(ValueError, match="call the operator itself"):
        T.from_native(native.CenterCrop(2))(OURS.planes(FRAMES))
    with pytest.raises(TypeError, match="PIL image or a tensor"):
        T.from_native(native.CenterCrop(2))(PHOTO)
