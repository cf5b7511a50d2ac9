"""The AutoAugment family step by step, since a later step can stretch an earlier one's rounding."""

import pytest
import torchvision

from tests.compat.transforms.cases import CASES, NEAREST_WARP, ONE_LEVEL, SMOOTH_WARP
from tests.compat.transforms.sides import OURS, THEIRS, Tolerance

WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
ROUNDED = ("Color", "Contrast", "Sharpness", "AutoContrast")


def record(monkeypatch, owner, method):
    """A list that gets (image, operation, magnitude, result) for each step."""
    steps, original = [], getattr(owner, method)

    def recording(image, name, magnitude, *args, **kwargs):
        steps.append((image, name, magnitude, result := original(image, name, magnitude, *args, **kwargs)))
        return result

    monkeypatch.setattr(owner, method, recording)
    return steps


@pytest.mark.parametrize(("version", "text"), [case for case in CASES if "Aug" in case[1]])
def test_each_step_is_torchvisions_and_within_its_own_tolerance(version, text, monkeypatch):
    ours, theirs = OURS.make(version, text), THEIRS.make(version, text)
    run_step, our_steps = ours._step, record(monkeypatch, ours, "_step")
    if version == "v1":
        their_steps = record(monkeypatch, torchvision.transforms.autoaugment, "_apply_op")
    else:
        their_steps = record(monkeypatch, theirs, "_apply_image_or_video_transform")
    for form in ("uint8", "float") if version == "v2" else ("uint8",):
        for seed in range(30):
            OURS.run(ours, form, seed), THEIRS.run(theirs, form, seed)
    assert len(our_steps) >= 20
    warp = SMOOTH_WARP if "bilinear" in str(ours.interpolation).lower() else NEAREST_WARP
    for (_, name, magnitude, _), (image, *drawn, expected) in zip(our_steps, their_steps, strict=True):
        assert [name, pytest.approx(magnitude, rel=1e-6)] == drawn
        tolerance = warp if name in WARPS else ONE_LEVEL if name in ROUNDED else Tolerance()
        tolerance.check(run_step(OURS.torch.from_numpy(image.numpy().copy()), name, magnitude), expected)
