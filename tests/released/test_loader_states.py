"""A loader's state of version 2 resumes with exactly the samples that it had left."""

import gzip
import itertools
import json
import random
from pathlib import Path

import pytest

import datarax_compat
from datarax_compat.utils.data import default_collate
from tests.released.loader_states import COUNT, labels, loaders

STORED = json.loads(gzip.decompress(Path(__file__).with_name("loader_states_2.json.gz").read_bytes()))
DEPENDS_ON_OUR_DRAWS = [name for name in STORED if "ours, between" in name]


@pytest.fixture(autouse=True)
def another_seed():
    datarax_compat.manual_seed(99)
    yield
    datarax_compat.manual_seed(0)


@pytest.mark.parametrize("name", [name for name in STORED if name not in DEPENDS_ON_OUR_DRAWS])
def test_the_rest_follows_and_can_be_interrupted_again(name):
    stored, make = STORED[name], loaders()[name]
    assert stored["state"]["version"] == 2
    (loader := make()).load_state_dict(stored["state"])
    rest = labels(itertools.islice(loader, 2))
    (again := make()).load_state_dict(json.loads(json.dumps(loader.state_dict())))
    assert rest + labels(again) == stored["rest"]
    following = labels(again)
    assert following == stored["next"] if "stream" not in name else sorted(following) == list(range(COUNT))


def test_a_collate_function_that_draws_leaves_the_order_alone():
    stored, loader = STORED[name := "stream by random, between samples, 0 workers"], loaders()[name]()
    loader.collate_fn = lambda samples: [random.random(), default_collate(samples)[1]]
    loader.load_state_dict(stored["state"])
    assert labels(loader) == stored["rest"]


@pytest.mark.parametrize("name", DEPENDS_ON_OUR_DRAWS)
def test_an_order_that_depends_on_the_draws_of_transforms_names_the_option_that_goes_on(name):
    stored, loader = STORED[name], loaders()[name]()
    loader.load_state_dict(stored["state"])
    with pytest.raises(RuntimeError, match=r"draws between built-in transforms.*strict=False"):
        list(loader)
    loader.load_state_dict(stored["state"], strict=False)
    assert len(set(labels(loader))) == len(stored["rest"])
