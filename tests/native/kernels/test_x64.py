"""With jax_enable_x64, Python's numbers become 64-bit beside 32-bit draws. Operators must not notice."""

import jax
import numpy as np
import pytest

import native
from tests.images import difference, photo
from tests.native.operators.cases import CASES
from tests.native.operators.forms import annotations, for_us

SIZE = (37, 53)


def each(cases):
    rows = [(case, path) for case in cases for path in case.paths if path in case.jitted]
    return pytest.mark.parametrize(("case", "path"), rows, ids=[f"{c.label}-{path}" for c, path in rows])


def batch_for(case, path):
    sample = {"image": for_us(photo(*SIZE, case.channels[0]), path)}
    sample |= annotations(*SIZE) if case.annotated else {}
    return jax.tree.map(lambda leaf: np.stack([leaf] * 4), sample)


# Mixed widths are refused or promoted during tracing, and compiling the whole table takes minutes.
@each(CASES)
def test_every_operator_traces_to_narrow_results(case, path):
    with jax.enable_x64():
        shapes = jax.eval_shape(lambda batch: case.ours(batch, key=3), batch_for(case, path))
    assert max(leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes)) <= 4


@each([case for case in CASES if isinstance(case.ours, native.RandomCrop)])
def test_a_drawn_window_is_the_same(case, path):
    narrow = case.ours(batch_for(case, path), key=3)
    with jax.enable_x64():
        wide = case.ours(batch_for(case, path), key=3)
    assert all(difference(wide[name], narrow[name]).max() == 0 for name in narrow)
