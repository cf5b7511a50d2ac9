"""What `channels_last` and `dtype` change: by a tensor's role, and failing that by its shape."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import datarax_compat as torch
from datarax_compat import native, timm, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader


def beside_an_image(value):
    samples = [(torch.zeros(3, 6, 8), value)] * 2
    return next(iter(DataLoader(samples, 2, channels_last=True, dtype=jnp.bfloat16)))[1]


@pytest.mark.parametrize("through", [v2.ToPureTensor(), lambda target: native.pad_boxes(target, 3)])
@pytest.mark.parametrize("pure_first", [False, True])
def test_a_role_survives_padding_and_being_made_plain(through, pure_first):
    target = {
        "boxes": torch.ones(3, 4),
        "labels": torch.arange(3),
        "masks": tv_tensors.Mask(torch.ones(3, 6, 8)),
        "keypoints": tv_tensors.KeyPoints(torch.ones(3, 17, 2), canvas_size=(6, 8)),
        "id": 7,
    }
    batch = beside_an_image(through(v2.ToPureTensor()(target) if pure_first else target))
    assert (batch["masks"].shape, batch["keypoints"].shape) == ((2, 3, 6, 8), (2, 3, 17, 2))
    assert batch["masks"].dtype == batch["keypoints"].dtype == np.float32 and batch["id"].tolist() == [7, 7]


@pytest.mark.parametrize(
    ("shape", "result"),
    [
        ((1, 6, 8), (6, 8, 1)),
        ((3, 4, 4), (4, 4, 3)),
        ((5, 6, 8), (6, 8, 5)),
        ((5, 3, 6, 8), (5, 6, 8, 3)),
        ((6, 8, 3), None),
        ((9, 17, 2), None),
        ((6, 8), None),
    ],
)
def test_a_plain_tensor_goes_by_its_shape(shape, result):
    batch = beside_an_image(torch.ones(shape))
    assert (batch.shape[1:], batch.dtype) == ((result, jnp.bfloat16) if result else (shape, np.float32))


def test_images_that_are_channels_last_already_stay_so_and_are_cast():
    batch = next(iter(DataLoader([torch.ones(6, 8, 3)], channels_last=True, dtype=jnp.bfloat16)))
    assert (batch.shape, batch.dtype) == ((1, 6, 8, 3), jnp.bfloat16)


@pytest.mark.parametrize(
    "value", [torch.ones(3, 6, 3), torch.ones(3, 17, 2), torch.ones(5, 6, 8).byte(), torch.ones(3, 5, 6, 8)]
)
def test_an_ambiguous_shape_is_an_error_that_a_role_settles(value):
    with pytest.raises(ValueError, match=r"whether batch\[1\] holds.*tv_tensors\.Image"):
        beside_an_image(value)
    assert beside_an_image(tv_tensors.Mask(value)).shape[1:] == tuple(value.shape)


@pytest.mark.parametrize(
    "transform",
    [
        lambda images: v2.CutMix(num_classes=2)(images, jnp.arange(2)),
        T.RandomHorizontalFlip(1),
        T.CenterCrop(2),
        v2.RandomVerticalFlip(1),
        v2.Resize(4),
        v2.Pad(1),
        v2.RandomErasing(1),
        v2.RandomRotation(9),
        v2.GaussianBlur(3),
        v2.RandomChannelPermutation(),
        v2.ColorJitter(0.5),
        v2.functional.horizontal_flip,
        jax.vmap(v2.functional.horizontal_flip),
        lambda images: v2.CenterCrop(2)(images[..., [0, 1, 2, 0]]),
        timm.data.random_erasing.RandomErasing(1),
    ],
)
def test_a_transform_refuses_a_channels_last_batch(transform):
    with pytest.raises(ValueError, match=r"channels last.*to_native"):
        transform(jnp.ones((2, 8, 8, 3)))


@pytest.mark.parametrize(
    ("name", "value", "role"), [("depth", np.ones((1, 6, 8)), "mask"), ("bbox", np.ones((1, 2, 4)), "boxes")]
)
def test_a_geometric_operator_asks_for_the_role_of_a_field_that_would_stay_behind(name, value, role):
    batch = {"image": np.ones((1, 6, 8, 3)), name: value}
    with pytest.raises(ValueError, match=f"roles={{'{name}': '{role}'}}"):
        native.Pad(1)(batch)
    assert not np.array_equal(native.Pad(1, roles={name: role})(batch)[name], value)
    assert np.array_equal(native.Pad(1, roles={name: "other"})(batch)[name], value)
