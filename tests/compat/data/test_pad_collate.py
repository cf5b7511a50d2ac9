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
        ({}, {"pixel_values": torch.ones(3, 8, 8)}, "needs the field 'image'"),
        ({"max_objects": 3, "per_image": ["scor"]}, sample((8, 8), 1), r"per_image names \['scor'\]"),
        ({"max_objects": 3, "per_object": ["scor"]}, sample((8, 8), 1), r"per_object names \['scor'\]"),
        ({"max_objects": 3}, (torch.ones(3, 8, 8), {"labels": 4}), r"per_image=\['labels'\]"),
        ({"max_objects": 3}, {"image": torch.ones(3, 8, 8), "target": sample((8, 8), 1)[1]}, "within the"),
        ({}, (torch.ones(3, 8, 8), {"gt_boxes": torch.ones(1, 4)}), "needs max_objects"),
        ({}, (torch.ones(3, 8, 8), tv_tensors.Mask(torch.ones(4, 4))), "must end in the image's size"),
        ({}, (torch.ones(3, 8, 9), np.ones((8, 9, 1))), "must end in the image's size"),
    ],
)
def test_what_does_not_fit_is_an_error_that_names_the_fix(arguments, given, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        PadCollate(**{"sizes": SIZES, **arguments})([given])


def test_objects_under_other_names_are_counted_padded_and_cut():
    def named(count):
        target = {
            "bboxes": torch.tensor([[1.0, 1, 20, 3], [18, 1, 20, 3]])[:count],
            "cls": torch.arange(count),
        }
        return torch.ones(3, 8, 20), target | {"shapes": torch.ones(count, 8, 20)}

    _, targets = PadCollate([(16, 16)], 3, per_object=["shapes"], truncate=True)([named(1), named(2)])
    assert set(targets) == {"bboxes", "cls", "shapes", "boxes_valid", "pixels_valid"}
    assert targets["boxes_valid"].tolist() == [[True, False, False]] * 2 and targets["cls"].shape == (2, 3)
    assert targets["bboxes"][0, 0].tolist() == [1, 1, 16, 3] and targets["shapes"].shape == (2, 3, 16, 16)
    with pytest.raises(ValueError, match=r"'points' has \[1, 2\].*per_object"):
        PadCollate(SIZES, 3)([(torch.ones(3, 8, 8), {"points": torch.ones(count, 2)}) for count in (1, 2)])


def test_a_batch_has_its_form_whatever_its_numbers_happen_to_be():
    target = {"boxes": [[0, 0, 2, 2]], "depth": torch.ones(1, 8, 9)}
    _, targets = PadCollate(SIZES, 3)([(jax.numpy.ones((3, 8, 9)), target)])
    assert targets["depth"].shape == (1, 1, 16, 16) and targets["boxes"].dtype == torch.float32


class Photos(Dataset):
    chain = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.25])])

    def __len__(self):
        return 4

    def __getitem__(self, index):
        pixels = np.random.default_rng(index).integers(0, 256, (10 + index, 16 - index, 3), np.uint8)
        return self.chain(Image.fromarray(pixels)), {"name": str(index)}


@pytest.mark.parametrize(("sizes", "workers"), [(SIZES, 0), ([(11, 15)], 1)])
def test_pending_images_are_padded_after_their_chain_in_the_compiled_steps(sizes, workers):
    collate = PadCollate(sizes, fill={0: 0.5}, truncate=True)
    loader = DataLoader(Photos(), 2, collate_fn=collate, num_workers=workers)
    images = np.concatenate([batch[0] for batch in loader])
    np.testing.assert_array_equal(images, collate([Photos()[at] for at in range(4)])[0])
    report = loader.explain()
    assert "Normalize" in report.jitted
    assert report.shapes == 1 and "had 1 shape" in str(report)
    assert report.refused_by_jit == (
        "batch[1]['name'], which holds a str. Take it out of the batch before the step, or make it a tensor "
        "in the dataset",
    )


def test_explain_names_a_field_once_for_all_the_samples_of_a_list():
    loader = DataLoader(Photos(), 4, collate_fn=lambda samples: tuple(zip(*samples, strict=True)))
    next(iter(loader))
    assert [line.partition(",")[0] for line in loader.explain().refused_by_jit] == ["batch[1][0]['name']"]


def test_explain_counts_the_shapes_and_names_the_fix():
    loader = DataLoader([(torch.ones(count, 4),) for count in (1, 2, 3, 2)])
    list(loader)
    assert loader.explain().shapes == 3 and "PadCollate" in str(loader.explain())
