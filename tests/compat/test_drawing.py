import inspect

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import pytest
import torch
import torchvision.utils as reference

from datarax_compat import Tensor, ops, utils

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (3, 60, 80), np.uint8)
BOXES = np.float32([[3.7, 4, 50, 40.2], [-5, 20, 30, 70], [10, 10, 10, 10]])
TURNED = np.float32([[40, 30, 25 + 3 * step, 20, 17 * step] for step in range(12)])
CORNERS = ops.box_convert(Tensor._wrap(TURNED), "cxcywhr", "xyxyxyxy").numpy()
MASKS = RNG.random((3, 60, 80)) < 0.3
POINTS = RNG.uniform(-5, 65, (2, 4, 2)).astype(np.float32)
SEEN = np.array([[1, 0, 1, 1], [1, 1, 1, 0]])
LABELS, LINKS = ["cat", "dog", "é"], [(0, 1), (0, 2), (2, 3)]
FONT = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"

CASES = [
    ("draw_bounding_boxes", BOXES, {}),
    ("draw_bounding_boxes", BOXES, {"labels": LABELS, "colors": "red", "width": 3, "fill": True}),
    ("draw_bounding_boxes", BOXES, {"labels": LABELS, "fill_labels": True, "font": FONT, "font_size": 14}),
    ("draw_bounding_boxes", BOXES, {"labels": LABELS, "colors": ["#0f0", (1, 2, 3), "blue", "red"]}),
    ("draw_bounding_boxes", BOXES, {"labels": LABELS, "label_colors": (9, 200, 9), "font": FONT}),
    ("draw_bounding_boxes", BOXES, {"labels": LABELS, "fill_labels": True, "label_background_colors": "tan"}),
    ("draw_bounding_boxes", CORNERS, {}),
    ("draw_bounding_boxes", CORNERS, {"fill": True, "width": 2}),
    ("draw_segmentation_masks", MASKS, {}),
    ("draw_segmentation_masks", MASKS[0], {"alpha": 0.3, "colors": "orange"}),
    ("draw_segmentation_masks", MASKS, {"alpha": 1, "colors": ["red", (0, 9, 250), "white"]}),
    ("draw_keypoints", POINTS, {"connectivity": LINKS}),
    ("draw_keypoints", POINTS, {"colors": "red", "radius": 4}),
    ("draw_keypoints", POINTS, {"colors": (0, 255, 0), "connectivity": LINKS, "visibility": SEEN}),
    ("draw_keypoints", POINTS, {"connectivity": LINKS, "width": 1, "visibility": SEEN[..., None] > 0}),
]


def call(module, wrap, name, image, marks, options):
    options = {key: wrap(value) if type(value) is np.ndarray else value for key, value in options.items()}
    return getattr(module, name)(wrap(image), wrap(marks), **options)


@pytest.mark.parametrize("image", [IMAGE, np.float32(IMAGE / 255), IMAGE / 255], ids=["u8", "f32", "f64"])
@pytest.mark.parametrize(("name", "marks", "options"), CASES)
def test_drawings_equal_torchvisions(name, image, marks, options):
    before = image.copy()
    result = call(utils, Tensor._wrap, name, image, marks, options)
    expected = call(reference, torch.from_numpy, name, image, marks, options).numpy()
    assert type(result) is Tensor
    # torchvision scales levels by 1 / 255 where we divide, which can differ in the last bit.
    np.testing.assert_allclose(result.numpy(), expected, rtol=2**-23, strict=True)
    np.testing.assert_array_equal(image, before)


@pytest.mark.parametrize(("name", "marks", "options"), [CASES[0], CASES[8], CASES[13]])
def test_jax_arrays_give_jax_arrays(name, marks, options):
    image = IMAGE[:1] if "boxes" in name else IMAGE
    result = call(utils, jnp.asarray, name, image, marks, options)
    assert isinstance(result, jax.Array)
    np.testing.assert_array_equal(result, call(reference, torch.from_numpy, name, image, marks, options))
    ours, theirs = (inspect.signature(getattr(m, name)).parameters.values() for m in (utils, reference))
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize(
    ("name", "marks", "options", "message"),
    [
        ("draw_bounding_boxes", BOXES[:0], {}, "boxes is empty"),
        ("draw_segmentation_masks", MASKS[:0], {}, "masks is empty"),
        ("draw_bounding_boxes", BOXES, {"font_size": 20}, "font_size has no effect"),
    ],
)
def test_what_has_no_effect_warns(name, marks, options, message):
    with pytest.warns(UserWarning, match=message):
        call(utils, Tensor._wrap, name, IMAGE, marks, options)


@pytest.mark.parametrize(
    ("name", "image", "marks", "options", "message"),
    [
        ("draw_bounding_boxes", IMAGE[None], BOXES, {}, "one image"),
        ("draw_bounding_boxes", IMAGE.astype(int), BOXES, {}, "uint8 or floats"),
        ("draw_bounding_boxes", IMAGE, BOXES[:, ::-1].copy(), {}, "box_convert"),
        ("draw_bounding_boxes", IMAGE, BOXES, {"labels": ["a"]}, "3 boxes, but 1 labels"),
        ("draw_bounding_boxes", IMAGE, BOXES, {"colors": ["red"]}, "at least 3"),
        ("draw_segmentation_masks", IMAGE, MASKS, {"colors": (1, 2)}, "colors must be"),
        ("draw_segmentation_masks", IMAGE, MASKS * 1, {}, "must be booleans"),
        ("draw_segmentation_masks", IMAGE, MASKS[:, 1:], {}, r"\(60, 80\)"),
        ("draw_keypoints", IMAGE[:1], POINTS, {}, r"\(3, H, W\)"),
        ("draw_keypoints", IMAGE, POINTS[0], {}, r"\(N, K, 2\)"),
        ("draw_keypoints", IMAGE, POINTS, {"visibility": SEEN[:1]}, "visibility must be"),
    ],
)
def test_refusals_have_torchvisions_type(name, image, marks, options, message):
    with pytest.raises(ValueError):
        call(reference, torch.from_numpy, name, image, marks, options)
    with pytest.raises(ValueError, match=message):
        call(utils, Tensor._wrap, name, image, marks, options)
