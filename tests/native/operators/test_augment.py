"""Every step that the AutoAugment family can draw."""

import itertools

import numpy as np
import pytest
from torchvision import transforms as v1
from torchvision.transforms import v2

import native
from native import functional as F
from tests.images import difference, noise
from tests.native.operators.forms import annotations, channels_last, for_torchvision, for_us, run_jitted

SPACES = ["AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"]


@pytest.mark.parametrize("space", SPACES)
def test_the_magnitudes_are_torchvisions_to_the_last_bit(space):
    for bins, size in itertools.product((2, 5, 10, 13, 31), ((32, 32), (331, 662), (27, 90))):
        first = getattr(v1, space)()._augmentation_space(*(bins, size)[: 1 if "Wide" in space else 2])
        ours, ours_v2 = (F.augment_magnitudes(space, bins, size, v2=flag) for flag in (False, True))
        assert list(ours) == list(first)
        for name, (values, signed) in first.items():
            assert ours[name] == (tuple(values.tolist()) if values.ndim else None, signed)
            if values.ndim:
                second = getattr(v2, space)._AUGMENTATION_SPACE[name][0](bins, *size).double()
                assert ours_v2[name].values == tuple((second * (255 if name == "Solarize" else 1)).tolist())


@pytest.mark.parametrize("policy", v1.AutoAugmentPolicy)
def test_the_policies_are_torchvisions(policy):
    assert list(F.AUGMENT_POLICIES[policy.value]) == v1.AutoAugment(policy).policies


@pytest.mark.parametrize(
    ("space", "second", "path", "size", "interpolation"),
    [
        ("TrivialAugmentWide", True, "pillow", (75, 101), "nearest"),
        ("TrivialAugmentWide", False, "pillow", (37, 53), "bilinear"),
        ("RandAugment", False, "pillow", (32, 32), "nearest"),
        ("RandAugment", False, "uint8", (33, 48), "nearest"),
    ],
)
def test_every_step_under_jit_matches_torchvision(space, second, path, size, interpolation):
    operator, pixels = getattr(native, space)(interpolation=interpolation, v2=second), noise(*size)
    image = for_torchvision(pixels, path)["image"]
    steps = [
        (
            {"operations": np.array([place]), "bins": np.array([at]), "signs": np.array([sign])},
            name,
            sign * value,
        )
        for place, (name, (values, signed)) in enumerate(
            F.augment_magnitudes(space, 31, size, v2=second).items()
        )
        for at, value in enumerate(values or [0.0])
        for sign in (1, -1)[: 1 + signed]
    ]
    results = run_jitted(
        operator, [{"image": for_us(pixels, path)}] * len(steps), [step[0] for step in steps]
    )
    for (_, name, magnitude), result in zip(steps, results, strict=True):
        expected = v1.autoaugment._apply_op(image, name, magnitude, v1.InterpolationMode(interpolation), None)
        error = difference(result["image"], channels_last(expected))
        allowed = name in ("Color", "Contrast", "Sharpness", "AutoContrast")
        smooth = interpolation == "bilinear" and name in ("ShearX", "ShearY", "Rotate")
        assert error.max() <= (allowed or smooth), (name, magnitude)


def test_masks_boxes_and_keypoints_follow_the_warps_alone():
    size, operator = (37, 53), native.RandAugment(3, mask_fill=255)
    fields = annotations(*size)
    fields["boxes"] = fields["boxes"][:1] + 14
    sample = {"image": noise(*size), **fields}
    # A shear, Solarize, and a move.
    params = {
        "operations": np.array([1, 11, 4]),
        "bins": np.array([11, 20, 9]),
        "signs": np.array([1, 1, -1]),
    }
    table = F.augment_magnitudes("RandAugment", 31, size)
    slant, drop = np.degrees(np.arctan(table["ShearX"].values[11])), -int(table["TranslateY"].values[9])
    for result in (operator.apply(sample, params), *run_jitted(operator, [sample], [params])):
        for name, value in list(for_torchvision(sample["image"], "uint8", fields).items())[1:]:
            value = v2.functional.affine(value, 0.0, [0, 0], 1.0, [slant, 0.0], fill=255, center=[0, 0])
            value = v2.functional.affine(value, 0.0, [0, drop], 1.0, [0.0, 0.0], fill=255)
            assert difference(result[name], value).max() < 1e-4, name


def test_augmix_refuses_fields_that_it_cannot_move():
    sample = {"image": noise(8, 8), "mask": np.ones((8, 8), np.uint8)}
    with pytest.raises(TypeError, match=r"roles=\{'mask': 'other'\}"):
        native.AugMix().apply(sample, native.Key.of(0))
    assert native.AugMix(roles={"mask": "other"}).apply(sample, native.Key.of(0))["mask"] is sample["mask"]
