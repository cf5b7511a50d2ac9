"""The last release's batches and draws stay as they were, and its stored states resume."""

import json
from pathlib import Path

import numpy as np
import pytest

import datarax_compat
from tests.released import runs

pytestmark = pytest.mark.filterwarnings("ignore:Skipped sample", "ignore:worker_init_fn")
RUNS = runs.EXACT | runs.RESIZED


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


@pytest.mark.parametrize("name", RUNS)
def test_a_seed_gives_the_released_batches(name, root, released):
    assert_as_released(name, runs.run(name, root)[0], released[name])


# Version 1 doesn't record how far ahead a sampler had drawn, so such a run never resumed exactly.
@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"like torch", "arrays, drawing sampler"}))
def test_a_released_state_resumes_at_the_released_batches(name, root, released):
    datarax_compat.manual_seed(99)
    loader = RUNS[name](root)
    loader.load_state_dict(json.loads(released[f"{name}: state"].item()))
    assert_as_released(name, runs.flat([*loader, *loader]), released[name][released[f"{name}: before"] :])
