"""A program may turn on JAX's strict promotion for its own model."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import native
from datarax_compat import datasets, manual_seed, timm
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader, default_collate
from tests.compat.data.loaders import arrays, assert_same, called, epochs, normalized


@contextlib.contextmanager
def strictly():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


def mixing(samples):
    return v2.RandomChoice([v2.MixUp(num_classes=4), v2.CutMix(num_classes=4)])(*default_collate(samples))


@pytest.mark.parametrize("way", ["whole", "own dataset", "files", "mixed"])
def test_a_loader_gives_the_same_batches(folder, way):
    chain = normalized(T, T.RandomResizedCrop(8), T.ColorJitter(0.3, hue=0.1), T.RandomRotation(10))
    dataset = datasets.ImageFolder(folder, chain) if way == "files" else arrays(4, chain)
    options = {"collate_fn": mixing} if way == "mixed" else {"channels_last": True, "dtype": jnp.bfloat16}
    loader = DataLoader(called(dataset) if way == "own dataset" else dataset, 3, pad_last=True, **options)
    with strictly():
        strict = epochs(loader)
    assert_same(strict, epochs(loader))


@pytest.mark.parametrize("library", ["v2.MixUp", "v2.CutMix", "timm"])
def test_a_loaders_batch_can_be_mixed(library):
    mix = (
        timm.data.Mixup(1.0, 1.0, num_classes=4)
        if library == "timm"
        else getattr(v2, library[3:])(num_classes=4)
    )
    (batch,) = DataLoader(arrays(4, T.ToTensor()), 4)
    with strictly():
        images, labels = mix(*batch)
    assert images.shape == batch[0].shape
    np.testing.assert_allclose(np.sum(np.asarray(labels), 1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        v2.ColorJitter(0.2),
        v2.AugMix(1, 1, 1),
        lambda images: T.Normalize([0.5], [0.2])(images.astype("f4")),
        lambda images: v2.LinearTransformation(jnp.eye(48), jnp.ones(48))(images.astype("f4")),
        lambda images: v2.functional.resize_keypoints(images[0, 0, :, :2].astype("f4"), [2, 3], (4, 4))[0],
        lambda images: v2.functional.clamp_keypoints(images[0, 0, :, :2], (4, 4)),
    ],
)
def test_a_transform_gives_the_same_for_jax_arrays(call):
    images = jnp.arange(96, dtype=np.uint8).reshape(2, 3, 4, 4)
    manual_seed(0)
    with strictly():
        strict = call(images)
    manual_seed(0)
    np.testing.assert_array_equal(strict, call(images))


class Shift(native.Operator):
    def apply(self, sample, params):
        return {**sample, "image": sample["image"] + jnp.ones(3)}


@pytest.mark.parametrize("stage", [Shift, lambda: lambda batch: Shift().apply(batch, None)])
def test_the_users_own_stages_stay_strict_and_the_operators_that_they_call_do_not(stage):
    source, normalize = native.MemorySource({"image": np.ones((2, 4, 4, 3), "f4")}), native.ColorJitter(0.2)
    with strictly():
        assert native.Pipeline(source, [lambda batch: normalize(batch)], 2).step()["image"].shape == (
            2,
            4,
            4,
            3,
        )
        with pytest.raises(ValueError, match="jax_numpy_rank_promotion"):
            native.Pipeline(source, [stage()], 2).step()
