import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat
from tests.compat.timm.sides import OURS, on_both
from tests.distributed.launch import run_alone
from tests.images import difference

IMAGES = np.random.default_rng(0).normal(size=(6, 3, 13, 18)).astype(np.float32)
LABELS = np.array([0, 4, 2, 2, 1, 3])
KINDS = {"jax": jnp.array, "tensor": datarax_compat.tensor, "numpy": np.array, "torch": torch.tensor}
OPTIONS = [
    {},
    {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.8},
    {"mixup_alpha": 0, "cutmix_alpha": 0.5, "correct_lam": False, "label_smoothing": 0},
    {"cutmix_minmax": (0.2, 0.8), "switch_prob": 0.7, "correct_lam": False},
    {"cutmix_alpha": 1.0, "multi_label": True},
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_it_mixes_as_timm_does_draw_for_draw(options, mode, kind):
    labels = np.eye(5, dtype=np.float32)[LABELS] if "multi_label" in options else LABELS

    def run(data, _):
        mixup, convert = (
            data.Mixup(mode=mode, num_classes=5, **options),
            KINDS[kind if data is OURS else "torch"],
        )
        results = []
        for call in range(12):
            mixup.mixup_enabled = call != 5
            given = convert(IMAGES)
            images, targets = mixup(given, convert(labels))
            assert type(images) is type(targets) is type(given)
            assert images is given or kind == "jax"
            results += [images, targets]
        return results

    for ours, theirs in zip(*on_both(run), strict=True):
        assert difference(ours, theirs).max() < 1e-6


@pytest.mark.parametrize("kind", ["jax", "tensor"])
def test_channels_last_gives_the_same_mix(kind):
    def run(axes):
        np.random.seed(1)
        mixup = OURS.Mixup(1.0, 1.0, mode="elem", num_classes=5, channels_last=axes[1] != 1)
        return np.transpose(
            np.asarray(mixup(KINDS[kind](IMAGES.transpose(axes)), LABELS)[0]), np.argsort(axes)
        )

    np.testing.assert_allclose(run((0, 2, 3, 1)), run((0, 1, 2, 3)), atol=1e-6)


def test_cutmix_alone_takes_bytes():
    images = jnp.arange(2, dtype=jnp.uint8)[:, None, None, None] * jnp.ones((2, 1, 16, 16), jnp.uint8)
    mixed, targets = OURS.Mixup(0, cutmix_minmax=(0.3, 0.6), label_smoothing=0, num_classes=2)(images, [0, 1])
    assert mixed.dtype == np.uint8
    np.testing.assert_allclose(mixed.mean(axis=(1, 2, 3)), targets[:, 1])


def test_a_label_outside_the_classes_is_an_error_on_a_device_too():
    with pytest.raises(ValueError, match="outside num_classes=4"):
        OURS.Mixup(num_classes=4)(jnp.array(IMAGES), jnp.array(LABELS))


@pytest.mark.parametrize(
    ("options", "images", "labels", "message"),
    [
        ({}, IMAGES[:5], LABELS[:5], "drop_last=True"),
        ({}, IMAGES.astype(np.uint8), LABELS, "float images"),
        ({}, IMAGES, LABELS[:4], r"shape \(6,\)"),
        ({"multi_label": True}, IMAGES, LABELS, r"shape \(6, 1000\)"),
        ({"num_classes": 4}, IMAGES, LABELS, "label 4"),
        ({"cutmix_alpha": 1}, IMAGES.transpose(0, 2, 3, 1), LABELS, "channels_last=True"),
        ({"cutmix_alpha": 1}, IMAGES[:, 0], LABELS, "four axes"),
        ({"mixup_alpha": 0}, IMAGES, LABELS, "nothing to do"),
        ({"mode": "half"}, IMAGES, LABELS, "'half'"),
        ({"cutmix_minmax": (0.8, 0.2)}, IMAGES, LABELS, "cutmix_minmax"),
    ],
)
def test_what_cannot_be_mixed_is_refused(options, images, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        OURS.Mixup(**options)(jnp.array(images), labels)


def test_it_refuses_to_freeze_a_draw_under_jit():
    with pytest.raises(TypeError, match="before the jitted step"):
        jax.jit(OURS.Mixup())(IMAGES, LABELS)


def test_with_neither_torch_nor_timm_it_mixes_a_batch_that_is_split_among_devices():
    program = """
import sys
sys.modules.update(torch=None, torchvision=None, timm=None)
import jax, numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from PIL import Image
from datarax_compat.timm.data import Mixup, create_transform

chain = create_transform(16, True, auto_augment="rand", re_prob=1, re_mode="pixel")
batch = np.stack([chain(Image.new("RGB", (30, 20), 60 * index)) for index in range(4)]), np.arange(4)

def mixed(*batch):
    np.random.seed(0)
    return Mixup(1, 1, mode="elem", num_classes=4)(*batch)

for kind in (AxisType.Auto, AxisType.Explicit):
    sharding = NamedSharding(jax.make_mesh((2,), ("data",), (kind,)), PartitionSpec("data"))
    for ours, plain in zip(mixed(*jax.device_put(batch, sharding)), mixed(*map(np.copy, batch)), strict=True):
        assert ours.sharding.is_equivalent_to(sharding, ours.ndim)
        np.testing.assert_allclose(ours, plain, atol=1e-6)
"""
    run_alone(["-c", program], XLA_FLAGS="--xla_force_host_platform_device_count=2")
