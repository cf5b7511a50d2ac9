import re
from pathlib import Path

import numba
import numpy as np
import pytest

from native.host._kernels import vectors
from native.host._kernels.language import OPTIONS, ints_at, shorts_at, traced

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("has_avx2", {False, vectors._HAS_AVX2})
def test_pair_sums_are_the_same_on_any_processor(monkeypatch, has_avx2):
    monkeypatch.setattr(vectors, "_HAS_AVX2", has_avx2)

    @traced
    def add_pairs(shorts, sums) -> None:
        sums.store(0, shorts.load(0, 16).pair_sums(-11363, 9633))

    @numba.njit(**OPTIONS)
    def run(source, target):
        add_pairs(shorts_at(source, 16), ints_at(target, 8))

    shorts, sums = np.linspace(-32768, 32767, 16).astype(np.int16), np.zeros(8, np.int32)
    run(shorts.ctypes.data, sums.ctypes.data)
    np.testing.assert_array_equal(sums, shorts.reshape(8, 2) @ [-11363, 9633])


def test_the_page_on_kernels_quotes_the_source_as_it_is():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "native" / "host").rglob("*.py"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/adding-a-kernel.md").read_text("utf-8"), re.S)
    assert blocks and [block for block in blocks if block not in source] == []
