"""Which axis is which: a field is read rightly, or refused."""

import numpy as np
import pytest

import native
from native import Key
from native.functional import Planes
from tests.native.core.toys import assert_close, assert_same

VIDEO = np.random.default_rng(0).integers(0, 256, (2, 4, 12, 16, 3), np.uint8)
STILL = VIDEO[:, 0]
FLIP = native.RandomHorizontalFlip(1)
LABELS = np.array([0, 1])


def first(batch):
    return {name: value[0] for name, value in batch.items()}


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        *(((2, channels, 12, 16), "N, C, H, W") for channels in (1, 2, 3, 4)),
        ((2, 8, 3, 12, 16), "N, T, C, H, W"),
        ((2, 3, 8, 12, 16), "N, C, T, H, W"),
    ],
)
@pytest.mark.parametrize(
    "operator",
    [
        FLIP,
        native.random_apply([native.GaussianBlur(3)]),
        native.CutMix(num_classes=2),
        native.sequential([native.MixUp(num_classes=2), FLIP]),
    ],
    ids=["flip", "in a loop", "CutMix", "after MixUp"],
)
def test_channels_first_images_and_videos_are_refused(operator, shape, layout):
    with pytest.raises(ValueError, match=rf"'image'.*looks like \((N, )?{layout[3:]}\)"):
        operator({"image": np.zeros(shape, np.float32), "label": LABELS}, key=0)


def test_the_host_and_a_second_image_are_checked_too():
    planar = STILL.transpose(0, 3, 1, 2)
    with pytest.raises(ValueError, match=r"looks like \(C, H, W\)"):
        native.Resize(8).apply({"image": planar[0]}, {})
    with pytest.raises(ValueError, match=r"'right'.*looks like"):
        native.ToTensor(roles={"right": "image"})({"image": STILL, "right": planar})


def test_one_image_is_not_taken_for_a_batch_of_grey_ones():
    with pytest.raises(ValueError, match=r"looks like one \(H, W, C\) image"):
        FLIP({"image": STILL[0]}, key=0)


def test_many_bands_are_taken_and_planes_settle_a_doubtful_shape():
    for shape, wrap in (((2, 3, 12, 16, 6), np.asarray), ((2, 3, 16, 13), Planes.of)):
        bands = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        assert_same(FLIP({"image": wrap(bands)}, key=0)["image"], bands[..., ::-1, :])


MASKS = {
    "(K, H, W)": (STILL, lambda image: np.moveaxis(image, -1, -3)),
    "(1, H, W)": (STILL, lambda image: image[..., None, :, :, 0]),
    "(H, W, K)": (STILL, lambda image: image),
    "(T, H, W)": (VIDEO, lambda image: image[..., 0]),
    "(T, K, H, W)": (VIDEO, lambda image: np.moveaxis(image, -1, -3)),
    "(H, W) for a video": (VIDEO[:, [0] * 4], lambda image: image[..., 0, :, :, 0]),
    "(T, H, W), all equal": (VIDEO[:, :, :4, :4], lambda image: image[..., 0]),
}


@pytest.mark.parametrize("layout", MASKS)
def test_a_mask_in_any_layout_stays_on_its_pixels(layout):
    images, mask_of = MASKS[layout]
    frames = [native.UniformTemporalSubsample(3)] * (images.ndim == 5)
    # The crop makes H, W and K equal, after which only the first step's reading tells them apart.
    chain = native.sequential([*frames, FLIP, native.RandomCrop(3), native.RandomVerticalFlip(1)])
    batch = {"image": images, "mask": mask_of(images)}
    for result in (chain(batch, key=0), chain.apply(first(batch), Key.of(0))):
        assert_same(result["mask"], mask_of(np.asarray(result["image"])))


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 5), (5, 6, 8)])
def test_a_mask_at_another_scale_is_flipped_but_not_cropped(shape):
    sample = {"image": STILL[0], "mask": np.arange(np.prod(shape)).reshape(shape)}
    assert_same(FLIP.apply(sample, Key.of(0))["mask"], np.flip(sample["mask"], shape.index(8)))
    with pytest.raises(ValueError, match=r"CenterCrop.*'mask'.*\(12, 16\).*roles="):
        native.CenterCrop(4).apply(sample, {})


@pytest.mark.parametrize("shape", [(), (7,), (5, 9, 9)])
def test_a_mask_that_fits_no_layout_is_refused_unless_it_is_set_aside(shape):
    batch = {"image": STILL, "mask": np.ones((2, *shape), bool)}
    with pytest.raises(ValueError, match=r"roles=\{'mask': 'other'\}"):
        FLIP(batch, key=0)
    assert native.CenterCrop(4, roles={"mask": "other"})(batch)["mask"].shape == (2, *shape)


def test_two_images_of_different_sizes_are_resized_but_not_cropped_together():
    sample, roles = {"image": STILL[0], "small": STILL[0, ::2, ::2]}, {"small": "image"}
    assert native.Resize((4, 4), roles=roles).apply(sample, {})["small"].shape == (4, 4, 3)
    with pytest.raises(ValueError, match=r"'image' and 'small'.*\(12, 16\) and \(6, 8\)"):
        native.RandomCrop(4, roles=roles).apply(sample, Key.of(0))


def test_annotations_follow_an_image_of_any_name_unless_they_are_anothers():
    fields = {"mask": STILL[0, ..., 0], "boxes": np.float32([[0, 0, 1, 20]]), "keypoints": np.float32([1, 2])}
    steps = native.RandomHorizontalFlip, native.ClampBoundingBoxes, native.SanitizeBoundingBoxes
    usual, named = (
        native.sequential([step(field=field) for step in steps]).apply({field: STILL[0], **fields}, Key.of(1))
        for field in ("image", "pixels")
    )
    assert usual["boxes"].tolist() == [[15, 0, 16, 12]]
    usual["pixels"] = usual.pop("image")
    assert_same(named, usual)
    beside = native.CenterCrop(4, field="pixels").apply({"image": STILL[0], "pixels": STILL[0], **fields}, {})
    assert_same({name: beside[name] for name in fields}, fields)


@pytest.mark.parametrize("operator", [FLIP, native.AugMix(), native.CutMix(num_classes=2)])
def test_annotations_in_a_nested_dict_are_not_left_behind(operator):
    batch = {"image": STILL, "label": LABELS, "target": {"boxes": np.ones((2, 1, 4))}}
    with pytest.raises((ValueError, TypeError), match="'boxes'"):
        operator(batch, key=0)
    assert native.CenterCrop(4, roles={"target": "other"})(batch)["image"].shape == (2, 4, 4, 3)


def test_boxes_for_each_frame_keep_the_videos_frames():
    boxes = np.arange(32.0).reshape(4, 2, 4)
    operator = native.UniformTemporalSubsample(2)
    result = operator.apply({"image": VIDEO[0], "boxes": boxes, "keypoints": np.ones((5, 2))}, {})
    assert_same(result["boxes"], boxes[[0, 3]])
    assert result["keypoints"].shape == (5, 2)
    with pytest.raises(ValueError, match="can't tell whether 'boxes'"):
        operator.apply({"image": VIDEO[0], "boxes": boxes[:, 0]}, {})


@pytest.mark.parametrize("operator", [native.Normalize(0.5, 0.5), native.MixUp(num_classes=2)])
def test_the_advice_for_uint16_is_a_step_that_converts_it(operator):
    batch = {"image": STILL.astype(np.uint16), "label": LABELS}
    with pytest.raises((TypeError, RuntimeError), match=r"first, with ToDtype\(float32\)"):
        native.sequential([native.ToTensor(), operator])(batch, key=0)
    for scale in (False, True):
        advised = native.sequential([native.ToDtype(np.float32, scale), operator])
        assert advised(batch, key=0)["image"].dtype == np.float32


@pytest.mark.parametrize(
    "operator", [native.RandomVerticalFlip(), native.AugMix(), native.CutMix(num_classes=2)], ids=type
)
@pytest.mark.parametrize(
    "field", [np.ones((2, 8, 9)), [np.ones((2, 8, 9, 1))], {"inner": {"rboxes": np.ones((2, 3, 5))}}]
)
def test_a_field_with_no_role_is_found_wherever_it_lies(operator, field):
    batch = {"image": np.ones((2, 8, 9, 3), np.uint8), "label": np.arange(2), "extra": field}
    with pytest.raises(ValueError, match=r"has no role.*'extra': 'other'"):
        operator(batch, key=0)


@pytest.mark.parametrize(
    ("shape", "mean", "std"), [((5, 3), [1, 2, 3], [2, 4, 8]), ((5, 7, 3), [1, 2, 3], 2), ((5,), 1, 2)]
)
def test_normalize_takes_a_table_by_its_columns(shape, mean, std):
    table = np.random.default_rng(0).random(shape, np.float32)
    operator, expected = native.Normalize(mean, std, field="x"), (table - mean) / std
    assert_close(operator({"x": table})["x"], expected)
    assert_close(operator.apply({"x": table[0]}, {})["x"], expected[0])


def test_normalize_needs_a_value_for_each_column():
    with pytest.raises(RuntimeError, match="'x' has 4 column"):
        native.Normalize([1, 2], 1, field="x")({"x": np.ones((2, 4))})


def test_mixup_blends_a_table_and_its_float_targets_alike():
    targets = np.float32([1, 5, 9])
    result = native.MixUp(field="x")({"x": np.outer(targets, [1, 2]), "label": targets}, key=0)
    assert 1 < result["label"][1] < 5
    assert_close(result["x"], np.outer(result["label"], [1, 2]))
    with pytest.raises(ValueError, match="MixUp takes a table"):
        native.CutMix(field="x")({"x": np.ones((3, 2)), "label": targets}, key=0)
