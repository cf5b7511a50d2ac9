"""Batches of fixed shapes, and what `explain()` says of shapes."""

import jax
import numpy as np
import pytest
from PIL import Image

import datarax_compat as torch
from datarax_compat import tv_tensors
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader, Dataset, PadCollate

SIZES = [(24, 40), (16, 16)]


def sample(size, count):
    image = tv_tensors.Image(np.random.default_rng(count).integers(1, 256, (3, *size), np.uint8))
    target = {"image_id": torch.tensor([count]), "file": f"{count}.jpg"}
    if not count:
        return image, target
    boxes = np.float32([[at, at, at + 9, at + 2] for at in range(count)])
    return image, target | {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
        "labels": torch.arange(count),
        "masks": tv_tensors.Mask(torch.ones(count, *size, dtype=torch.uint8)),
        "keypoints": tv_tensors.KeyPoints(torch.ones(count, 17, 2), canvas_size=size),
        "score": [0.5] * count,
        "segmentation": [[[0.0] * (6 + 2 * at)] for at in range(count)],
    }


def test_every_field_is_padded_or_kept_and_the_masks_say_what_is_real():
    samples = [sample((10, 12), 0), sample((16, 9), 2), sample((7, 8), 1)]
    collate = PadCollate(SIZES, max_objects=3)
    images, targets = next(iter(DataLoader(samples, 3, collate_fn=collate, channels_last=True)))
    assert images.shape == (3, 16, 16, 3) and targets["masks"].shape == (3, 3, 16, 16)
    np.testing.assert_array_equal(images[1, :, :9], samples[1][0].permute(1, 2, 0))
    np.testing.assert_array_equal(targets["pixels_valid"], images.any(-1))
    valid = np.array([[0, 0, 0], [1, 1, 0], [1, 0, 0]], bool)
    np.testing.assert_array_equal(targets["boxes_valid"], valid)
    np.testing.assert_array_equal(targets["masks"], valid[..., None, None] & targets["pixels_valid"][:, None])
    np.testing.assert_array_equal(np.isnan(targets["keypoints"]).all((2, 3)), ~valid)
    np.testing.assert_array_equal(targets["score"], valid / 2)
    assert targets["boxes"][1].tolist() == [[0, 0, 9, 2], [1, 1, 10, 3], [0] * 4]
    assert targets["labels"].tolist() == [[-1] * 3, [0, 1, -1], [0, -1, -1]]
    assert targets["image_id"].tolist() == [[0], [2], [1]] and targets["file"][2] == "1.jpg"
    assert targets["segmentation"] == [each.get("segmentation") for _, each in samples]


def test_a_batch_with_no_objects_has_the_form_of_the_others():
    fill = {"keypoints": np.full((17, 2), np.nan, np.float32), "score": 0.0}
    collate = PadCollate(SIZES, 3, fill=fill, per_object=["masks", "keypoints", "score"])
    forms = []
    for _, targets in DataLoader([sample((8, 9), 1), sample((9, 8), 0)], collate_fn=collate):
        del targets["file"]
        targets.pop("segmentation", None)
        forms.append(jax.tree.map(jax.typeof, targets))
    assert forms[0] == forms[1]


def test_a_pair_of_image_and_mask_gains_the_valid_pixels_and_a_dict_stays_one():
    image, mask = torch.ones(3, 20, 6), tv_tensors.Mask(torch.ones(20, 6, dtype=torch.uint8))
    images, masks, valid = PadCollate(SIZES, fill={1: 255})([(image, mask)])
    assert images.shape == (1, 3, 24, 40)
    np.testing.assert_array_equal(masks, np.where(valid, 1, 255))
    batch = PadCollate(SIZES)([{"image": image, "depth": torch.ones(1, 20, 6), "label": 4}])
    assert batch["depth"].shape == (1, 1, 24, 40) and batch["label"].tolist() == [4]


def test_truncation_cuts_images_and_boxes_and_drops_the_last_objects():
    images, targets = PadCollate([(2, 6)], 3, truncate=True)([sample((16, 16), 4)])
    assert images.shape == (1, 3, 2, 6) and targets["masks"].shape == (1, 3, 2, 6)
    assert targets["boxes"].tolist() == [[[0, 0, 6, 2], [1, 1, 6, 2], [0] * 4]]
    assert targets["boxes_valid"].tolist() == [[True, True, False]]


@pytest.mark.parametrize(
    ("arguments", "given", "message"),
    [
        ({"sizes": (16, 16)}, None, r"list of \(height, width\)"),
        ({"max_objects": 3}, sample((30, 8), 1), r"\(30, 8\).*truncate=True"),
        ({"max_objects": 1}, sample((8, 8), 2), "2 objects.*truncate=True"),
        ({}, sample((8, 8), 1), "needs max_objects"),
        ({"max_objects": 3, "fill": {"mask": 1}}, sample((8, 8), 1), r"fill names \['mask'\]"),
        (
            {"max_objects": 3},
            (torch.ones(3, 8, 8), {"boxes": torch.ones(1, 4), "area": [1, 2]}),
            "'area' has",
        ),
        ({"max_objects": 3}, (torch.ones(3, 8, 8), [{"bbox": [0, 0, 1, 1]}]), "wrap_dataset"),
        ({}, (Image.new("RGB", (8, 8)), 0), "ToImage"),
    ],
)
def test_what_does_not_fit_is_an_error_that_names_the_fix(arguments, given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PadCollate(**{"sizes": SIZES, **arguments})([given])


class Photos(Dataset):
    chain = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])])

    def __len__(self):
        return 4

    def __getitem__(self, index):
        pixels = np.random.default_rng(index).integers(0, 256, (10 + index, 16 - index, 3), np.uint8)
        return self.chain(Image.fromarray(pixels)), {"name": str(index)}


def test_pending_images_are_padded_with_zeros_after_their_chain():
    loader = DataLoader(Photos(), 2, collate_fn=PadCollate(SIZES))
    images = np.concatenate([batch[0] for batch in loader])
    np.testing.assert_array_equal(images, PadCollate(SIZES)([Photos()[at] for at in range(4)])[0])
    report = loader.explain()
    assert report.shapes == 1 and "had 1 shape" in str(report)
    assert report.refused_by_jit == (
        "batch[1]['name'], which holds a str. Take it out of the batch before the step, or make it a tensor "
        "in the dataset",
    )


def test_explain_counts_the_shapes_and_names_the_fix():
    loader = DataLoader([(torch.ones(count, 4),) for count in (1, 2, 3, 2)])
    list(loader)
    assert loader.explain().shapes == 3 and "PadCollate" in str(loader.explain())
