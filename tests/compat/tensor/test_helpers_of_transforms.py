"""The small parts of torch and torchvision that projects' own transforms call."""

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms.v2
from PIL import Image

import datarax_compat as dc
import datarax_compat.transforms.v2


def both(function, shapes, dtype=np.float32, **options):
    generator = np.random.default_rng(0)
    arrays = [(generator.normal(size=shape) * 3).astype(dtype) for shape in shapes]
    return (np.asarray(function(each)(*map(each.from_numpy, arrays), **options)) for each in (dc, torch))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 3, 9, 8), (4, 3, 3, 2), (4,)], {}),
        ([(3, 9, 8), (3, 1, 5, 1)], {"groups": 3, "padding": (2, 0)}),
        ([(1, 4, 9, 8), (6, 2, 3, 3)], {"groups": 2, "stride": (2, 3), "padding": 1}),
        ([(1, 1, 9, 8), (1, 1, 4, 3)], {"padding": "same"}),
        ([(0, 1, 9, 8), (2, 1, 1, 1)], {"padding": "valid", "stride": [2]}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_conv2d_matches_torch(shapes, options, dtype):
    ours, theirs = both(lambda library: library.nn.functional.conv2d, shapes, dtype, **options)
    # The products are added in another order.
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 if dtype is np.float32 else 1e-12, strict=True)


def test_conv2d_dilates_as_torch_does():
    shapes, options = [(2, 9, 8), (1, 2, 3, 2)], {"dilation": (2, 3), "padding": "same"}
    np.testing.assert_allclose(*both(lambda each: each.nn.functional.conv2d, shapes, np.float64, **options))


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(1, 2, 5, 5), (1, 3, 3, 3)], {}),
        ([(1, 1, 2, 2), (1, 1, 3, 3)], {}),
        ([(5, 5), (1, 1, 3, 3)], {}),
        ([(1, 5, 5), (1, 1, 3, 3), (2,)], {}),
        ([(1, 5, 5), (1, 1, 3, 3)], {"stride": 0}),
        ([(1, 5, 5), (1, 1, 3, 3)], {"stride": 2, "padding": "same"}),
    ],
)
def test_conv2d_refuses_what_torch_refuses(shapes, options):
    for library in (torch, dc):
        with pytest.raises(RuntimeError):
            library.nn.functional.conv2d(*map(library.ones, shapes), **options)


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, float("inf")])
@pytest.mark.parametrize("shapes", [[(4, 3), (5, 3)], [(2, 1, 30, 2), (3, 4, 2)], [(0, 2), (3, 2)]])
def test_cdist_matches_torch(shapes, p):
    ours, theirs = both(lambda library: library.cdist, shapes, p=p)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("library", [torch, dc])
def test_cdist_refuses_integers_and_unequal_columns(library):
    for first, second in ([[[1]], [[1]]], [[[1.0]], [[1.0, 2.0]]]):
        with pytest.raises(RuntimeError):
            library.cdist(library.tensor(first), library.tensor(second))


@pytest.mark.parametrize(("base", "vision"), [(torch, torchvision), (dc, dc)])
def test_the_helpers_behave_as_theirs(base, vision):
    assert base.jit.unused(lambda: base.jit.is_scripting())() is False
    base._assert(base.ones(1) > 0, "never")
    with pytest.raises(AssertionError, match="why"):
        base._assert(False, "why")
    vision.disable_beta_transforms_warning()
    vision.set_image_backend("PIL")
    assert vision.get_image_backend() == "PIL"
    with pytest.raises(ValueError, match="backend"):
        vision.set_image_backend("cv2")
    is_pil, size = vision.transforms.functional._is_pil_image, vision.transforms.transforms._setup_size
    assert (is_pil(Image.new("L", (1, 1))), is_pil(base.ones(1))) == (True, False)
    assert [size(each, "") for each in (3.5, [4], [5, 6])] == [(3, 3), (4, 4), [5, 6]]
    with pytest.raises(ValueError, match="two"):
        size([1, 2, 3], "two")


@pytest.mark.parametrize("fill", [3, None, (1, 2, 3), {int: [1], "others": 0.5}, {int: 255}])
def test_fills_are_looked_up_as_torchvision_does(fill):
    ours, theirs = (
        [repr(module._get_fill(module._setup_fill_arg(fill), kind)) for kind in (int, str)]
        for module in (dc.transforms.v2._utils, torchvision.transforms.v2._utils)
    )
    assert ours == theirs
    with pytest.raises(TypeError, match="fill must be"):
        dc.transforms.v2._utils._setup_fill_arg({int: str(fill)})
