"""The seeds of a map-style dataset's samples."""

import itertools
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import datarax_compat
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.timm.data import create_transform
from datarax_compat.utils.data import DataLoader, get_worker_info
from tests.compat.data.loaders import Calling, assert_same, epochs, joined, normalized, train
from tests.images import noise

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*(fork|worker processes)")


def words(index):
    """The low bits of each generator's first word."""
    return (
        np.array([random.getrandbits(32), np.random.randint(2**32), datarax_compat.randint(2**20, ())])
        % 2**20
    )


def test_each_generator_has_a_stream_of_its_own_for_each_sample():
    assert len(np.unique(joined(epochs(DataLoader(Calling(8, words), 4), 2)))) == 2 * 8 * 3


def test_ours_and_torchs_are_one_generator_inside_a_sample():
    def load(index):
        state, mixed = torch.get_rng_state(), [datarax_compat.rand(1).item(), torch.rand(1).item()]
        datarax_compat.set_rng_state(state)
        return np.array([mixed, torch.rand(2).tolist()])

    draws = joined(epochs(DataLoader(Calling(4, load), 2)))
    assert_same(draws[:, 0], draws[:, 1])


DRAWING = """
import datarax_compat as dc
from datarax_compat import transforms as T
class Draws:
    def __len__(self): return 3
    def __getitem__(self, index):
        first = T.RandomResizedCrop.get_params(dc.ones(3, 99, 99), (0.1, 1), (0.5, 2))
        order, *factors = T.ColorJitter.get_params((0, 2), (0.3, 1), None, (-0.1, 0.1))
        return str([first, order.tolist(), factors, dc.randint(2**40, (2,)).tolist(), dc.initial_seed()])
dc.manual_seed(0)
seen = str(list(dc.DataLoader(Draws(), 3)))
"""


def test_the_draws_are_the_same_without_torch():
    exec(DRAWING, here := {})
    script = f"{DRAWING}import sys; assert 'torch' not in sys.modules; print(seen)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == here["seen"]


def test_off_the_main_thread_built_in_steps_draw_the_same_from_private_generators():
    choice = T.RandomChoice([T.RandomRotation((angle, angle)) for angle in (0, 90, 180)])
    chain = T.Compose([choice, create_transform(16, is_training=True, auto_augment="rand-m9", re_prob=0.5)])
    loader = DataLoader(Calling(8, lambda index: chain(Image.fromarray(noise(20, 20)))), 4)
    expected, before = epochs(loader), (random.getstate(), str(np.random.get_state()))
    with ThreadPoolExecutor(1) as thread:
        assert_same(thread.submit(epochs, loader).result(), expected, 1e-5)
    assert (random.getstate(), str(np.random.get_state())) == before


SEEDERS = {0: random.seed, 1: np.random.seed, 2: datarax_compat.manual_seed, -1: torch.manual_seed}


@pytest.mark.parametrize("place", SEEDERS)
def test_a_fixed_seed_in_worker_init_fn_fixes_that_generators_draws_alone(place):
    def run(seed, hook_seed=5):
        loader = DataLoader(
            Calling(4, words), 2, num_workers=2, worker_init_fn=lambda _: SEEDERS[place](hook_seed)
        )
        return joined(epochs(loader, 2, seed)).reshape(2, 4, 3)

    first, fixed = run(0), np.arange(3) == place % 3
    assert ((first[0] == first[1]) == fixed).all() and ((first == run(1)) == fixed).all()
    assert ((first != run(0, hook_seed=6)) == fixed).all() and len(np.unique(first[0])) == 12


def by_worker(worker):
    random.seed(worker)
    np.random.seed(get_worker_info().seed % 2**32)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("stop", [1, 4, 5])
def test_a_run_whose_workers_seed_themselves_resumes_exactly(persistent, stop):
    def make():
        options = {"num_workers": 2, "worker_init_fn": by_worker, "persistent_workers": persistent}
        return DataLoader(Calling(8, words), 2, shuffle=True, **options)

    expected = epochs(make(), 3)
    assert np.array_equal(expected[0][:, 0], expected[4][:, 0]) != persistent
    datarax_compat.manual_seed(0)
    loader = make()
    done = list(loader) if stop >= 4 else []
    done += itertools.islice(loader, stop % 4) if stop % 4 else []
    state, resumed = json.dumps(loader.state_dict()), make()
    datarax_compat.manual_seed(9)
    resumed.load_state_dict(json.loads(state))
    assert_same(done + epochs(resumed, 3 - stop // 4, None), expected)


@pytest.mark.parametrize(
    ("seeder", "chain", "way"),
    [
        (datarax_compat.manual_seed, train, "deferred"),
        (random.seed, train, "whole batches"),
        (
            random.seed,
            lambda: normalized(T, T.RandomOrder([T.Resize(9), T.CenterCrop(8)]), T.Resize((8, 8))),
            "deferred",
        ),
        (datarax_compat.manual_seed, lambda: normalized(T, T.Resize((8, 8))), "whole batches"),
    ],
)
def test_a_chain_goes_sample_by_sample_if_it_draws_from_what_worker_init_fn_has_set(
    folder, seeder, chain, way
):
    dataset = datasets.ImageFolder(folder, chain())
    first, second = epochs(loader := DataLoader(dataset, 14, num_workers=1, worker_init_fn=seeder), 2)
    assert loader.explain().way == way
    assert_same(second, first if way == "deferred" else epochs(DataLoader(dataset, 14), 2)[1])
