"""Memory, random draws, and images of unusual depth."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from PIL import Image

import datarax_compat
from datarax_compat import tv_tensors
from datarax_compat.transforms._core.values import warn_of_clipping
from tests.compat.functional import cases
from tests.compat.functional.cases import BYTES, IMAGES, LABELS, RGB, call
from tests.compat.functional.twins import OURS, THEIRS, assert_same, attempt, both, ours_of, within

v1, v2 = OURS.v1, OURS.v2


@pytest.mark.parametrize("call", cases.GEOMETRY + cases.COLOUR, ids=str)
def test_a_result_shares_memory_only_where_torchs_does_and_the_input_is_kept(call):
    for image in (IMAGES["grey"], IMAGES["float"]):
        mine = ours_of(image)
        ours = attempt(getattr(v2, call.name), mine, *map(ours_of, call.args), **call.kwargs)
        theirs = attempt(getattr(THEIRS.v2, call.name), image, *call.args, **call.kwargs)
        np.testing.assert_array_equal(mine, image)
        if isinstance(theirs, torch.Tensor):
            shared = np.shares_memory(theirs.numpy(), image.numpy())
            assert np.shares_memory(ours.numpy(), mine.numpy()) == shared
            assert shared or ours.is_contiguous()


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "CMYK", "YCbCr", "I", "F"])
@pytest.mark.parametrize("name", ["to_tensor", "pil_to_tensor", "to_image"])
def test_a_converted_image_can_be_viewed_and_changed(name, mode):
    image = RGB.convert(mode)
    ours, theirs = both("v2", name, image)
    assert_same(ours, theirs.to(torch.uint8).bool() if mode == "1" and name == "pil_to_tensor" else theirs)
    before = image.tobytes()
    ours.view(-1).zero_()
    assert not ours.any()
    assert image.tobytes() == before


@pytest.mark.parametrize("mode", ["1", "LA", "CMYK", "I", "F"])
def test_geometry_in_pillows_other_modes_matches(mode):
    for case in cases.GEOMETRY:
        ours, theirs = both("v2", case.name, RGB.convert(mode), *case.args, **case.kwargs)
        if mode == "CMYK" and "padding_mode" in case.kwargs:
            # torchvision relabels the result as RGBA.
            theirs = Image.frombytes(mode, theirs.size, theirs.tobytes())
        if not (mode == "1" and case.name == "elastic_transform"):
            assert_same(ours, theirs, within(1, 1e-2) if case.name == "elastic_transform" else case.close)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64, bool])
@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 1), (4, 5, 2), (4, 5, 5), (2, 4, 5, 3)])
def test_numpy_images_convert_as_in_torchvision(shape, dtype):
    array = (
        np.random.default_rng(0).uniform(0, 1 if np.dtype(dtype).kind == "f" else 200, shape).astype(dtype)
    )
    for name in ("to_tensor", "to_pil_image", "to_image"):
        assert_same(*both("v2", name, array))


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "call", [call("normalize", [0.5], [0.2]), call("erase", 1, 2, 3, 4, torch.tensor(0.5))], ids=str
)
def test_inplace_overwrites_the_input(version, call):
    function = getattr(getattr(OURS, version), call.name)
    expected = getattr(getattr(THEIRS, version), call.name)(BYTES / 255, *call.args)
    mine = ours_of(BYTES / 255)
    assert function(mine, *call.args, inplace=True) is mine
    assert_same(mine, expected, within(0))
    real = BYTES / 255
    function(real, *call.args, inplace=True)
    torch.testing.assert_close(real, expected)
    assert_same(function(jnp.asarray(BYTES.numpy()) / 255, *call.args, inplace=True), expected, within(0))


def test_a_box_format_converts_in_place():
    boxes = tv_tensors.BoundingBoxes([[1, 2, 4, 8]], format="XYXY", canvas_size=(9, 9))
    result = v2.convert_bounding_box_format(boxes, new_format="XYWH", inplace=True)
    assert result.tolist() == boxes.tolist() == [[1, 2, 3, 6]]
    assert result.format is tv_tensors.BoundingBoxFormat.XYWH


def test_arguments_may_be_tensors_and_numpy_numbers():
    top, factor = datarax_compat.tensor(3), datarax_compat.tensor(1.5)
    for image in (RGB, ours_of(BYTES)):
        expected = v1.adjust_brightness(v1.resize(v1.crop(image, 3, 2, 9, 9), (4, 5)), 1.5)
        window = v1.crop(image, top, np.int64(2), jnp.array(9), torch.tensor(9))
        np.testing.assert_array_equal(
            v1.adjust_brightness(v1.resize(window, np.array([4, 5])), factor), expected
        )


def test_arguments_may_be_traced():
    def run(F, image, angle, factor, top):
        return F.crop(F.adjust_contrast(F.rotate(image, angle, 2), factor), top, 1, 20, 20)

    ours = jax.jit(run, static_argnums=0)(v1, BYTES.numpy() / np.float32(255), 20.0, 0.7, 4)
    assert_same(ours, run(THEIRS.v1, BYTES / 255, 20.0, 0.7, 4), cases.BILINEAR_WARP)


@pytest.mark.parametrize("kind", ["uint8", "float", "double", "Video", "RGB"])
@pytest.mark.parametrize("options", [{}, {"mean": 0.1, "sigma": 0.3}, {"sigma": -1}])
def test_noise_is_torchs_under_one_seed(kind, options):
    torch.manual_seed(3), datarax_compat.manual_seed(3)
    assert_same(*both("v2", "gaussian_noise", IMAGES[kind], **options), within(1))
    assert datarax_compat.rand(1).item() == torch.rand(1).item()


@pytest.mark.parametrize(
    ("run", "text"),
    [
        (lambda: v1.resize(RGB, 9, antialias=False), "always antialiased"),
        (lambda: v2.to_tensor(RGB), "deprecated"),
        (lambda: v2.get_image_size(RGB), "deprecated"),
    ],
)
def test_a_surprise_is_announced(run, text):
    with pytest.warns(UserWarning, match=text):
        run()


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_palette_mask_keeps_its_indices_through_every_geometric_step(version):
    mask = Image.fromarray(LABELS.numpy())
    mask.putpalette(bytes(range(256)) * 3)
    for case in cases.GEOMETRY:
        kwargs = {key: value for key, value in case.kwargs.items() if key != "fill"}
        values = [mask, tv_tensors.Mask(mask)] if version == "v2" else [mask]
        for value in values:
            result = attempt(getattr(getattr(OURS, version), case.name), value, *case.args, **kwargs)
            if isinstance(result, Exception):
                assert version == "v1" or case.name in ("five_crop", "ten_crop"), case
                continue
            for part in result if isinstance(result, tuple) else [result]:
                assert set(np.unique(np.asarray(part))) <= {0, 15, 255}, case
                assert value is not mask or (part.mode, part.getpalette()) == ("P", mask.getpalette())


@pytest.mark.parametrize("order", ["<", ">"])
def test_a_sixteen_bit_pixel_never_wraps(order):
    image = Image.fromarray(np.full((6, 8), 40000, f"{order}u2"))
    for name in ("to_tensor", "pil_to_tensor", "to_image"):
        assert attempt(getattr(v2, name), image).unique().tolist() == [40000]
    for value in (image, v2.to_image(image)):
        moved = v2.center_crop(v2.hflip(v2.pad(value, 2, padding_mode="edge")), 5)
        assert np.unique(np.asarray(v2.resize(moved, 3, "nearest"))).tolist() == [40000]
    assert v2.to_dtype(v2.to_image(image), datarax_compat.float32, scale=True).max() == pytest.approx(
        40000 / 65535
    )


@pytest.mark.parametrize(
    ("convert", "brightest"),
    [
        (v1.rgb_to_grayscale, 255),
        (v2.grayscale_to_rgb, 255),
        (lambda image: v2.to_dtype(v2.to_image(image), datarax_compat.int16), 32767),
    ],
)
def test_a_conversion_that_clips_warns_once(convert, brightest):
    warn_of_clipping.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        convert(Image.fromarray(np.full((2, 2), 200, np.uint16)))
        assert not caught
        for _ in range(2):
            assert np.asarray(convert(Image.fromarray(np.full((2, 2), 40000, np.uint16)))).min() == brightest
    assert ["clipped" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int64, torch.float16, torch.float32])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_fill_that_a_tensor_cannot_hold_is_refused(version, dtype):
    for fill in (255, 255.5, 256, -0.5, -1, 70000, 1e39, float("inf"), float("nan"), [300]):
        ours, theirs = both(version, "pad", torch.ones(3, 2, 2, dtype=dtype), [1], fill)
        if isinstance(theirs, Exception):
            assert type(ours) is type(theirs), fill
        else:
            np.testing.assert_array_equal(ours, theirs.numpy())


@pytest.mark.parametrize("shape", [(2, 1, 2, 5), (2, 1, 4, 5), (2, 3, 2, 5), (2, 3, 4, 5)])
def test_v1_keeps_the_class_of_a_video_that_it_does_not_change(shape):
    video = THEIRS.tv.Video(torch.arange(np.prod(shape), dtype=torch.uint8).reshape(shape))
    for name in ("adjust_sharpness", "adjust_saturation", "adjust_hue"):
        assert_same(*both("v1", name, video, 0.25), within(1))
    for channels in (1, 3):
        assert_same(*both("v1", "rgb_to_grayscale", video, channels), within(1))
