import copy
import pickle

import jax
import numpy as np
import pytest
from PIL import Image

from tests.compat.functional.twins import OURS, THEIRS, assert_same, attempt
from tests.images import noise, photo


def run(library, code, **names):
    names |= {"tv": library.tv, "torch": library.torch, "np": np, "copy": copy}
    return attempt(eval, code, names | {"pil": Image.fromarray(photo(4, 5))})


MAKERS = [
    "tv.Image(torch.ones(3, 2, 4))",
    "tv.Video(torch.ones(2, 3, 2, 4))",
    "tv.Mask([[1.0, 2], [3, 4]])",
    "tv.BoundingBoxes([[1.0, 2, 3, 4]] * 2, format='xywh', canvas_size=(5, 6), clamping_mode='hard')",
    "tv.KeyPoints([[1.0, 2], [3, 4]], canvas_size=(5, 6))",
]
OPERATIONS = [
    "x.clone(), x.to(torch.float64), x.detach(), x.requires_grad_(False), x.to('cpu'), copy.deepcopy(x)",
    "x + 1, 2 * x, -x, x > 1, x.sum(), x.double(), x.float(), x.contiguous(), x.reshape(-1)",
    "x[0], x[:1], x[x > 1], list(x), x.unbind(), x.chunk(2), torch.cat([x, x]), torch.stack([x, x])",
    "x.add_(1), x.clamp_(max=3), x.__imul__(2), x",
    "tv.wrap(x * 2, like=x), x.as_subclass(torch.Tensor)",
]


@pytest.mark.parametrize("return_type", ["Tensor", "TVTensor"])
@pytest.mark.parametrize("maker", MAKERS)
def test_operations_keep_the_class_where_torchvision_does(maker, return_type):
    for code in OPERATIONS:
        results = []
        for library in (OURS, THEIRS):
            with library.tv.set_return_type(return_type):
                results.append(run(library, code, x=run(library, maker)))
        assert not isinstance(results[1], Exception)
        assert_same(*results)
    assert type(run(OURS, maker) + 1) is OURS.torch.Tensor


@pytest.mark.parametrize(
    "code",
    [
        "tv.Image(pil), tv.Image(pil.convert('F')), tv.Image([[1, 2]])",
        "tv.Image(np.ones((2, 2)), dtype=torch.uint8)",
        "tv.Mask(pil.convert('P')), tv.Mask([True]), tv.Mask(pil, dtype=torch.int64)",
        "tv.BoundingBoxes([1, 2, 3, 4], format=tv.BoundingBoxFormat.CXCYWH, canvas_size=(3, 4))",
        "tv.BoundingBoxes([1.0, 2, 3, 4, 5], format='XYWHR', canvas_size=(3, 4), clamping_mode=None)",
        "tv.KeyPoints([1, 2], canvas_size=(3, 4)), tv.KeyPoints(np.ones((2, 3, 2)), canvas_size=(3, 4))",
        f"tv.wrap(torch.ones(4), like={MAKERS[3]}, format='XYXY', canvas_size=(1, 1))",
        "[tv.is_rotated_bounding_format(f) for f in [*tv.BoundingBoxFormat, 'XYWHR', 'XYXY']]",
        "tv.is_rotated_bounding_format(3)",
        "tv.Image([1, 2])",
        "tv.Video(torch.ones(3, 4, 4))",
        "tv.BoundingBoxes(torch.ones(1, 1, 4), format='XYXY', canvas_size=(3, 4))",
        "tv.BoundingBoxes([1, 2, 3, 4], format='corners', canvas_size=(3, 4))",
        "tv.BoundingBoxes([1, 2, 3, 4], format='XYXY', canvas_size=(3, 4), clamping_mode='firm')",
        "tv.BoundingBoxes([1, 2, 3, 4, 5], format='XYWHR', canvas_size=(3, 4))",
        "tv.BoundingBoxes([1, 2, 3, 4])",
        "tv.KeyPoints([[1, 2, 3]], canvas_size=(3, 4))",
        "tv.set_return_type('array')",
    ],
)
def test_construction_matches_torchvision(code):
    assert_same(run(OURS, code), run(THEIRS, code))


@pytest.mark.parametrize("maker", MAKERS)
def test_a_pickle_keeps_the_class_and_the_attributes(maker):
    assert_same(pickle.loads(pickle.dumps(run(OURS, maker))), run(THEIRS, maker))


def test_a_tv_tensor_shares_its_datas_memory():
    data = OURS.torch.zeros(1, 2, 2)
    OURS.tv.Image(data)[0, 0, 0] = 5
    assert data.max() == 5


def test_repr_shows_the_attributes():
    assert repr(run(OURS, MAKERS[4])) == "KeyPoints([[1., 2.],\n           [3., 4.]], canvas_size=(5, 6))"


@pytest.mark.parametrize("maker", MAKERS)
def test_a_tv_tensor_goes_into_jit_as_its_array(maker):
    value = run(OURS, maker)
    np.testing.assert_array_equal(jax.jit(lambda x: x * 2)(value), value.numpy() * 2)


@pytest.mark.parametrize("size", [(5, 7), (131, 150)])
def test_a_pil_image_of_any_size_gives_planes_of_its_own(size):
    pixels = noise(*size)
    planes = OURS.tv.Image(Image.fromarray(pixels)).numpy()
    np.testing.assert_array_equal(planes, pixels.transpose(2, 0, 1), strict=True)
    assert planes.flags.c_contiguous
    assert planes.flags.writeable
