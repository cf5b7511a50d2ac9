"""The last release's batches and draws stay as they were, and its stored states resume."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import datarax_compat
from tests.released import runs

pytestmark = pytest.mark.filterwarnings("ignore:Skipped sample")
RUNS = runs.EXACT | runs.RESIZED
REDRAWN = {name for name in RUNS if "own" in name}
"""These go sample by sample, where our generator has another seed than the release gave it."""
STREAMS = {"stream", "stream, workers", "stateful stream"}
"""These are seeded once in each worker, as torch seeds them. The release seeded each sample."""


@pytest.fixture(scope="module")
def released():
    with np.load(Path(__file__).with_name("runs.npz")) as file:
        return dict(file)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    runs.write_photos(folder := tmp_path_factory.mktemp("photos"))
    return folder


def assert_as_released(name, values, expected):
    assert values.shape == expected.shape
    error = np.abs(values - expected)
    # A bilinear resize was within 2 levels of Pillow's, and within half a level on average.
    assert error.max() <= (2 if name in runs.RESIZED else 0) and error.mean() < 0.5


@pytest.mark.parametrize("name", [name for name in RUNS if name not in REDRAWN | STREAMS])
def test_a_seed_gives_the_released_batches(name, root, released):
    assert_as_released(name, runs.run(name, root)[0], released[name])


def is_kept(name, leaf):
    """For each value, whether it is an index, or a draw from `random` or `np.random` that hasn't moved."""
    if name == "own draws, collate":
        return np.array([True, False, True])
    is_index = leaf.dtype == np.int32
    is_libraries = leaf.shape == (2,) and name != "own draws, worker seeds"
    return np.full(leaf.size, is_index or is_libraries)


@pytest.mark.parametrize("name", sorted(REDRAWN))
def test_a_seed_gives_the_released_order_where_the_draws_have_changed(name, root, released):
    datarax_compat.manual_seed(7)
    loader = RUNS[name](root)
    leaves = list(map(np.asarray, jax.tree.leaves([*loader, *loader])))
    kept = np.concatenate([is_kept(name, leaf) for leaf in leaves])
    assert kept.shape == released[name].shape
    np.testing.assert_array_equal(runs.flat(leaves)[kept], released[name][kept])


# Version 1 doesn't record how far ahead a sampler had drawn, so such a run never resumed exactly.
@pytest.mark.parametrize("name", sorted(RUNS.keys() - STREAMS - {"like torch", "arrays, drawing sampler"}))
def test_a_released_state_resumes_at_the_released_batches(name, root, released):
    expected = runs.run(name, root)[0] if name in REDRAWN else released[name]
    datarax_compat.manual_seed(99)
    loader = RUNS[name](root)
    loader.load_state_dict(json.loads(released[f"{name}: state"].item()))
    assert_as_released(name, runs.flat([*loader, *loader]), expected[released[f"{name}: before"] :])


@pytest.mark.parametrize("name", sorted(STREAMS))
def test_a_released_stream_ends_its_pass_with_the_released_batches(name, root, released):
    datarax_compat.manual_seed(99)
    loader = RUNS[name](root)
    loader.load_state_dict(json.loads(released[f"{name}: state"].item()))
    first_pass, second_pass = np.split(released[name], 2)
    assert_as_released(name, runs.flat(list(loader)), first_pass[released[f"{name}: before"] :])
    assert runs.flat(list(loader)).shape == second_pass.shape
