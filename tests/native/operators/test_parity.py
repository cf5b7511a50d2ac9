"""Every row of the table against torchvision, with torchvision's draws put in."""

import dataclasses

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

import native
from tests.images import difference, noise, photo, to_pil
from tests.native.operators.cases import CASES
from tests.native.operators.forms import annotations, channels_last, for_torchvision, for_us, run_jitted


def table(jitted):
    rows = [(case, path) for case in CASES for path in case.paths if not jitted or path in case.jitted]
    return pytest.mark.parametrize(
        ("case", "path"), rows, ids=[f"{case.label}-{path}" for case, path in rows]
    )


def trials(case, path, channels):
    """(pixels, our sample, parameters, torchvision's result) for a photo, a dull copy of it, and noise."""
    size = (37, 53) if channels == 3 else (41, 28)
    fields = annotations(*size) if case.annotated else {}
    if fields and case.ours.output_size(size) is None:
        # torchvision clamps the boxes of an expanded rotation to a size that isn't its image's.
        fields["boxes"] = fields["boxes"][:3]
    picture = photo(*size, channels)
    torch.manual_seed(0)
    for pixels in (picture, picture // 3 + 40, noise(*size, channels)):
        for _ in range(case.draws if case.ours._random else 1):
            expected, params = case.replay(case.theirs, for_torchvision(pixels, path, fields))
            yield pixels, {"image": for_us(pixels, path), **fields}, params, expected


def check(case, results, expectations):
    errors, wrong_labels = [], [0]
    for result, expected in zip(results, expectations, strict=True):
        reference = channels_last(expected["image"])
        errors.append(difference(channels_last(result["image"]), reference).ravel())
        if case.annotated:
            wrong_labels.extend(difference(result["mask"], expected["mask"]).ravel() > 0)
            assert difference(result["boxes"], expected["boxes"]).max() < 1e-3
            assert difference(result["keypoints"], expected["keypoints"]).max() < 1e-3
    error = np.concatenate(errors)
    is_float = reference.dtype.kind == "f"
    share = np.mean(~(error <= (case.floats if is_float else case.levels)))
    assert share <= case.outliers, f"{share:.3%} are off, by up to {error.max()}"
    # The bound is in levels, of which a float image's range holds 255.
    assert error.mean() * (255 if is_float else 1) <= case.mean
    # Masks are warped by the nearest pixel, whatever the image is.
    assert np.mean(wrong_labels) <= (0.001 if case.floats > 1e-5 else 0)


@table(jitted=False)
def test_on_the_host_an_operator_gives_torchvisions_result(case, path):
    for channels in case.channels:
        pixels, samples, params, expected = zip(*trials(case, path, channels), strict=True)
        arrays = list(map(case.ours.apply, samples, params))
        assert all(type(result["image"]) is np.ndarray for result in arrays)
        check(case, arrays, expected)
        if path == "pillow":
            images = [sample | {"image": to_pil(each)} for sample, each in zip(samples, pixels, strict=True)]
            check(case, map(case.ours.apply, images, params), expected)


@table(jitted=True)
def test_under_jit_an_operator_gives_torchvisions_result(case, path):
    channels = case.channels[-1 if path == "uint8" and not isinstance(case.ours, native.ColorJitter) else 0]
    _, samples, params, expected = zip(*trials(case, path, channels), strict=True)
    check(case, run_jitted(case.ours, samples, params), expected)


@pytest.mark.parametrize("wrong", [0.9, np.nan])
def test_the_check_bounds_the_floats_that_it_lets_be_outliers(wrong):
    case = dataclasses.replace(CASES[0], outliers=0.002, mean=0.2, annotated=False)
    image = np.zeros((100, 100, 1), np.float32)
    spoiled = image.copy()
    spoiled[0, :10] = wrong
    check(case, [{"image": image}], [{"image": image}])
    with pytest.raises(AssertionError):
        check(case, [{"image": spoiled}], [{"image": image}])


def test_every_transform_has_an_operator_with_a_test():
    draw_their_size = {"RandomResize", "RandomShortestSize", "ScaleJitter", "RandomZoomOut", "RandomIoUCrop"}
    on_the_host = {"JPEG", "Lambda", "ToImage", "ToPureTensor"}
    not_transforms = {"AutoAugmentPolicy", "InterpolationMode", "Transform", "SetClampingMode"}
    composites = {"Compose": "sequential", "RandomApply": "random_apply", "RandomChoice": "random_choice"}
    names = {name for module in (v1, v2) for name, value in vars(module).items() if isinstance(value, type)}
    names -= draw_their_size | on_the_host | not_transforms
    assert {composites.get(name, name) for name in names} <= set(native.__all__)
    assert names - {type(case.ours).__name__ for case in CASES} == {
        *composites,
        "RandomOrder",
        # In test_annotations.py
        "ClampBoundingBoxes",
        "ClampKeyPoints",
        "ConvertBoundingBoxFormat",
        "SanitizeBoundingBoxes",
        "SanitizeKeyPoints",
        # In test_batches.py
        "CutMix",
        "LinearTransformation",
        "MixUp",
        "UniformTemporalSubsample",
    }
