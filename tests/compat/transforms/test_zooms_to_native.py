"""`to_native()` of the recipes whose steps draw a size."""

import jax
import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import tv_tensors as real_types
from torchvision.transforms import v2 as real_v2

import native
from datarax_compat import tv_tensors
from datarax_compat.transforms import v2
from tests.images import difference, photo

SIZE = (30, 40)
BOXES = np.float32([[4, 3, 22, 20], [24, 14, 38, 28], [0, 0, 0, 0]])
MASK = np.zeros(SIZE, np.int32)
MASK[3:20, 4:22], MASK[14:28, 24:38] = 1, 2
SAMPLE = {
    "image": photo(*SIZE),
    "mask": MASK,
    "boxes": BOXES,
    "boxes_valid": np.array([True, True, False]),
    "keypoints": np.float32([[12, 11], [31, 21]]),
}


def recipes(v2, tv_tensors):
    fill = {tv_tensors.Mask: 255, "others": (120, 110, 100)}
    return {
        "ssd": [
            v2.RandomZoomOut(fill, (1, 2)),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.Resize((32, 32)),
        ],
        "jitter": [v2.ScaleJitter((36, 28), (0.5, 2)), v2.RandomCrop(32, pad_if_needed=True, fill=fill)],
        "segmentation": [v2.RandomResize(20, 50), v2.RandomVerticalFlip(), v2.CenterCrop(32)],
        "two resizes": [
            v2.RandomApply([v2.RandomIoUCrop()], 0.7),
            v2.ClampBoundingBoxes(),
            v2.RandomShortestSize([24, 48], 56),
            v2.Resize((32, 32)),
        ],
    }


RECIPES = recipes(v2, tv_tensors)
COUNT = 300


def repeated(sample, count):
    return {name: np.stack([value] * count) for name, value in sample.items()}


@pytest.fixture(scope="module", params=RECIPES)
def recipe(request):
    operator = v2.Compose(RECIPES[request.param]).to_native()
    chain = real_v2.Compose(recipes(real_v2, real_types)[request.param])
    return chain, operator, jax.device_get(jax.jit(operator)(repeated(SAMPLE, COUNT), key=jax.random.key(3)))


def test_a_compiled_recipe_gives_what_its_steps_give_one_by_one(recipe):
    _, operator, batch = recipe
    for row in range(24):
        expected = operator.apply(SAMPLE, native.Key.of(jax.random.key(3)).child(row))
        # Each of two passes of a resize is rounded on the host, and a recipe may have two resizes.
        assert difference(batch["image"][row], expected["image"]).max() <= 2
        for name in ("mask", "boxes_valid"):
            np.testing.assert_array_equal(batch[name][row], expected[name])
        for name in ("boxes", "keypoints"):
            np.testing.assert_allclose(batch[name][row], expected[name], atol=1e-4)


def test_the_draws_have_the_distribution_of_torchvisions(recipe):
    chain, _, batch = recipe
    torch.manual_seed(0)
    sample = (
        real_types.Image(SAMPLE["image"].transpose(2, 0, 1)),
        real_types.BoundingBoxes(BOXES[:2], format="XYXY", canvas_size=SIZE),
        real_types.KeyPoints(SAMPLE["keypoints"], canvas_size=SIZE),
    )
    results = [chain(*sample) for _ in range(COUNT)]
    for place, name in ((1, "boxes"), (2, "keypoints")):
        expected = np.array([np.asarray(result[place]) for result in results])
        if name == "boxes":
            # A transform flips the zeros of a dropped box too, where an operator takes them for padding.
            expected[
                (expected[..., 1] == 0) & (expected[..., 3] == 0) & (expected[..., 0] == expected[..., 2])
            ] = 0
        found, expected = (values[:, :2].reshape(COUNT, -1) for values in (batch[name], expected))
        assert stats.ks_2samp(found.round(2), expected.round(2), method="asymp").pvalue.min() > 1e-3


def test_boxes_stay_on_their_objects_and_padding_stays_invalid(recipe):
    batch = recipe[2]
    assert not batch["boxes"][:, 2].any() and not batch["boxes_valid"][:, 2].any()
    np.testing.assert_array_equal(
        batch["boxes_valid"], (batch["boxes"][..., 2:] > batch["boxes"][..., :2]).all(-1)
    )
    for mask, boxes, valid in zip(batch["mask"], batch["boxes"], batch["boxes_valid"], strict=True):
        rows, columns = np.nonzero(mask == 1)
        if valid[0] and len(rows):
            extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(boxes[0], extent, atol=2.5)


def test_a_pipeline_runs_a_recipe_on_images_of_mixed_sizes_and_with_no_objects():
    source = [
        {
            "image": photo(30, 40 + at),
            "boxes": BOXES * (at > 0),
            "boxes_valid": SAMPLE["boxes_valid"] & (at > 0),
        }
        for at in range(3)
    ]
    chain = v2.Compose([v2.ToImage(), *RECIPES["ssd"], v2.SanitizeBoundingBoxes()])
    batch = native.Pipeline(source, [chain], 3).step()
    assert batch["image"].shape == (3, 3, 32, 32) and batch["boxes_valid"].any(1).tolist() == [
        False,
        True,
        True,
    ]


def test_boxes_valid_follows_a_plain_crop():
    batch = native.Pad((0, 0, -17, 0))(repeated(SAMPLE, 1))
    assert batch["boxes_valid"].tolist() == [[True, False, False]]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([v2.RandomZoomOut()], r"depends on the draw.*Resize\(\(height, width\)\)"),
        (
            [v2.RandomZoomOut(), v2.ColorJitter(0.1), v2.CenterCrop(4)],
            r"ColorJitter after step 0 \(RandomZoomOut\)",
        ),
        ([v2.RandomResize(4, 8), v2.RandomCrop(4)], "pad_if_needed=True"),
        ([v2.RandomChoice([v2.RandomZoomOut()]), v2.CenterCrop(4)], "within a random choice"),
        ([v2.RandomResize(4, 8, "lanczos"), v2.CenterCrop(4)], "interpolation must be"),
    ],
)
def test_a_chain_that_cannot_have_a_fixed_size_is_refused(steps, message):
    with pytest.raises(TypeError, match=message):
        v2.Compose(steps).to_native()
