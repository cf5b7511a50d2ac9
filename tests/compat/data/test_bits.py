"""Floats from levels have torch's very bits, on both routes."""

import jax
import numpy as np
import pytest
from PIL import Image

from datarax_compat.utils.data import DataLoader
from tests.compat.data.loaders import Calling, arrays, called
from tests.compat.data.programs import OURS, THEIRS
from tests.images import noise

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ENDS = {
    "ToTensor": lambda s: [s.T.ToTensor()],
    "ToDtype": lambda s: [s.v2.ToImage(), s.v2.ToDtype(s.torch.float32, scale=True)],
    "v1's ConvertImageDtype": lambda s: [s.T.PILToTensor(), s.T.ConvertImageDtype(s.torch.float32)],
    "v2's ConvertImageDtype": lambda s: [s.v2.PILToTensor(), s.v2.ConvertImageDtype()],
}


@pytest.mark.parametrize("normalizes", [False, True])
@pytest.mark.parametrize("end", ENDS)
def test_every_level_gives_torchs_float(end, normalizes):
    ours, theirs = (
        s.T.Compose([*ENDS[end](s), *[s.v2.Normalize(MEAN, STD)] * normalizes]) for s in (OURS, THEIRS)
    )
    dataset = arrays(2, ours, side=16)
    dataset.data[:] = np.arange(256).reshape(16, 16, 1)
    expected = np.stack([theirs(Image.fromarray(pixels)).numpy() for pixels in dataset.data])
    np.testing.assert_array_equal(dataset[0][0].numpy(), expected[0], strict=True)
    for each, way in ((dataset, "whole batches"), (called(dataset), "deferred")):
        images, _ = next(iter(loader := DataLoader(each, 2)))
        np.testing.assert_array_equal(np.asarray(images), expected, strict=True)
        assert loader.explain().way == way


@pytest.mark.parametrize("size", [(32, 32), (17, 60)])
def test_a_small_images_nearest_warps_are_compiled_and_pick_pillows_pixels(size):
    image = Image.fromarray(noise(*size))

    def warped(F, index):
        turned = F.rotate(image, index * 7.5 - 170, fill=(1, 2, 3))
        moved = F.affine(turned, 0, [index % 5, -2], 1, [np.degrees(np.arctan(index % 4 / 10)), 0])
        return F.pil_to_tensor(F.affine(moved, index, [0, 0], 0.5 + index / 40, [0, 3]))

    (images,) = loader = DataLoader(Calling(48, lambda index: warped(OURS.F, index)), 48)
    np.testing.assert_array_equal(jax.device_get(images), [warped(THEIRS.F, index) for index in range(48)])
    assert loader.explain().jitted == ("affine",)
