import numpy as np
import pytest
from PIL import Image

import datarax_compat
from tests.images import photo


@pytest.fixture(autouse=True)
def default_draws():
    datarax_compat.manual_seed(0)
    yield
    datarax_compat.manual_seed(0)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """14 JPEGs of 14 sizes. Each is a class of its own, so a label says which sample it is."""
    root = tmp_path_factory.mktemp("photos")
    for index in range(14):
        (root / f"{index:02}").mkdir()
        pixels = np.roll(photo(70 + 3 * index, 120 - 2 * index), 9 * index, axis=1)
        Image.fromarray(pixels).save(root / f"{index:02}" / "image.jpg", quality=90)
    return root
