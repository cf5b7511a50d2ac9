import re

import numpy as np

from tests.guides.blocks import GUIDES


def test_the_example_loads_whole_batches_and_mixes_them():
    names = {}
    exec(
        re.search(r"```python\n(.*?)```", (GUIDES.parent / "docs/timm.md").read_text("utf-8"), re.S)[1], names
    )
    assert names["images"].shape == (4, 3, 64, 64)
    np.testing.assert_allclose(names["targets"].sum(axis=1), np.ones(4), rtol=1e-6)
    assert names["loader"].explain().way == "whole batches"
