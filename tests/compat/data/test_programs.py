"""Users' programs give torch's batches, whatever waits inside them. `PROGRAMS=2000` tries more of them."""

import os
import random

import jax
import numpy as np
import pytest
import torch

import datarax_compat
from datarax_compat.utils.data._loader.routes import fetch
from native.host._pending.image import Crop
from tests.compat.data.programs import OURS, SAMPLES, THEIRS, Program, write_photos

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes|__array__)")
SEEDS = range(int(os.environ.get("PROGRAMS", "60")))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    write_photos(folder := tmp_path_factory.mktemp("photos"))
    yield folder
    datarax_compat.manual_seed(0)


def epoch(program, **mode):
    """Every value of an epoch, as JAX would hold it."""
    random.seed(1)
    np.random.seed(2)
    torch.manual_seed(3)
    if program.s is OURS:
        datarax_compat.manual_seed(3, **mode)
    values = jax.tree.leaves(list(program.loader()), lambda value: hasattr(value, "shape"))
    arrays = [value if isinstance(value, str) else np.asarray(value) for value in values]
    return [
        each if isinstance(each, str) else each.astype(jax.dtypes.canonicalize_dtype(each.dtype))
        for each in arrays
    ]


def assert_alike(ours, expected, program):
    for left, right in zip(ours, expected, strict=True):
        if isinstance(right, str):
            assert left == right
            continue
        assert (left.shape, left.dtype) == (right.shape, right.dtype)
        # Boxes are small, and torch rounds some of their products once where NumPy rounds twice.
        tolerance = 1e-4 if right.shape == (2, 4) else program.tolerance
        apart = np.abs(left.astype(float) - right) > tolerance
        assert apart.sum() <= np.ceil(program.strays * apart.size), f"{apart.mean():.2%} of the values differ"


def check(seed, root, monkeypatch):
    theirs = Program(seed, THEIRS, root)
    assert_alike(epoch(Program(seed, OURS, root), like_torch=True), epoch(theirs), theirs)

    ours = epoch(Program(seed, OURS, root))
    with monkeypatch.context() as patch:
        patch.setenv("DATARAX_COMPAT_LAZY_IMAGES", "0")
        assert_alike(ours, epoch(Program(seed, OURS, root)), theirs)

    # By default each sample has a seed of its own, and from there it draws what torchvision draws.
    theirs.seeds = dict(map(int, value.split()) for value in ours if isinstance(value, str))
    assert len(set(theirs.seeds.values())) == SAMPLES
    assert_alike(ours, epoch(theirs), theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_gives_torchs_batches(seed, root, monkeypatch):
    check(seed, root, monkeypatch)


def one_seed(monkeypatch):
    real = fetch.sample_seeds
    monkeypatch.setattr(fetch, "sample_seeds", lambda job, hooked: real(job, hooked)[:1] * len(job.indices))


def window_off_by_a_pixel(monkeypatch):
    def reads(self, window, shape, real=Crop.reads):
        top, left, height, width = real(self, window, shape)
        return top, max(left - 1, 0), height, width

    monkeypatch.setattr(Crop, "reads", reads)


@pytest.mark.parametrize("plant", [one_seed, window_off_by_a_pixel])
def test_a_planted_fault_fails_one_of_the_first_programs(plant, root, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(AssertionError):
        for seed in range(5):
            check(seed, root, monkeypatch)
