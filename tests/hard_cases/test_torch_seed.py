"""Half-ported code, which draws with our transforms and still seeds the real torch."""

import functools
import random

import numpy as np
import pytest
import torch
import torchvision

import datarax_compat as ours
from datarax_compat import transforms as T
from datarax_compat._random import torch_interop
from tests.compat.data.loaders import Calling, assert_same, epochs, joined
from tests.images import noise, to_pil

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*(fork|worker processes)")
IMAGE = to_pil(noise(40, 50))


def cropping(T=T):
    return T.Compose([T.RandomCrop(8), T.RandomHorizontalFlip(), T.ToTensor()])


@pytest.fixture(autouse=True)
def seeded_alike():
    torch.manual_seed(1000)
    ours.manual_seed(1000)
    yield
    ours.manual_seed(0)


@pytest.fixture
def torch_is_new(monkeypatch):
    """As when torch is imported after this package has last looked for it."""
    monkeypatch.setattr(torch_interop.process_watcher, "last_seed", None)


def test_a_seed_gives_torchs_draws_with_torchs_own_between_them():
    def run(lib, T):
        torch.manual_seed(7)
        return [
            cropping(T)(IMAGE),
            torch.rand(700),
            lib.randn(3),
            torch.randn(2),
            lib.randperm(900),
            lib.get_rng_state(),
            lib.initial_seed(),
        ]

    assert_same(
        *(list(map(np.asarray, run(*side))) for side in [(ours, T), (torch, torchvision.transforms)]), 1e-6
    )


def replayed(_=None):
    """Draws from the middle of the stream, before and after torch's state is put back there."""
    ours.rand(5)
    state = torch.get_rng_state()
    first = ours.rand(3)
    torch.set_rng_state(state)
    return first, ours.rand(3)


def test_the_same_seed_again_and_a_restored_state_are_followed():
    runs = []
    for _ in range(2):
        torch.manual_seed(7)
        runs += [draws.tolist() for draws in replayed()]
    assert runs == runs[:1] * 4


@pytest.mark.parametrize("like_torch", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_restored_state_is_followed_in_a_sample_though_both_libraries_were_seeded_alike(
    workers, like_torch
):
    loader = ours.utils.data.DataLoader(Calling(4, replayed), 2, num_workers=workers)
    first, again = joined(epochs(loader, seed=1000, like_torch=like_torch))
    assert np.array_equal(first, again) and len(np.unique(first)) == first.size


@pytest.mark.parametrize("order", [(ours, torch), (torch, ours)], ids=["ours first", "torch first"])
def test_libraries_that_are_seeded_alike_draw_apart(order):
    for library in order:
        library.manual_seed(5)
    assert ours.rand(3).tolist() == torch.rand(3).tolist()


def test_a_later_seed_of_ours_takes_over():
    torch.manual_seed(5)
    ours.rand(1)
    ours.manual_seed(6)
    assert ours.rand(3).tolist() == torch.rand(3, generator=torch.Generator().manual_seed(6)).tolist()


def test_a_torch_that_was_never_seeded_is_not_followed(torch_is_new):
    torch.manual_seed(0x9E3779B97F4A7C15)
    assert ours.initial_seed() == 1000


def test_a_seed_from_before_the_first_look_is_followed(torch_is_new):
    torch.manual_seed(42)
    assert ours.initial_seed() == 42


def test_a_seed_decides_a_loaders_batches_and_they_resume():
    loader = ours.DataLoader(Calling(6, lambda index: (cropping()(IMAGE), index)), 2, shuffle=True)
    expected = epochs(loader, 2, seed=7)
    ours.seed()
    torch.manual_seed(7)
    assert_same(next(iter(loader)), expected[0])
    state = loader.state_dict()
    torch.manual_seed(8)
    loader.load_state_dict(state)
    assert_same(epochs(loader, 2, seed=None), expected[1:])


def test_our_transforms_draw_as_torchvisions_in_torchs_own_workers(torch_is_new):
    def run(T):
        dataset = Calling(4, lambda index: cropping(T)(IMAGE).numpy())
        generator = torch.Generator().manual_seed(3)
        return list(torch.utils.data.DataLoader(dataset, 2, num_workers=2, generator=generator))

    assert_same(run(T), run(torchvision.transforms))


def pair(transform, seed_for, index):
    seed = seed_for(index)
    torch.manual_seed(seed)
    image = transform(IMAGE)
    torch.manual_seed(seed)
    return image, transform(IMAGE), seed


@pytest.mark.parametrize("like_torch", [False, True])
@pytest.mark.parametrize(
    ("seed_for", "workers"),
    [(int, 0), (lambda index: 42, 0), (lambda index: random.randrange(2**31), 0), (int, 2)],
    ids=["index", "constant", "random", "workers"],
)
def test_a_seed_in_getitem_pairs_an_image_with_its_mask(seed_for, workers, like_torch):
    dataset = Calling(6, functools.partial(pair, cropping(), seed_for))
    loader = ours.DataLoader(dataset, 3, num_workers=workers)
    images, masks, seeds = joined(epochs(loader, 2, seed=1000, like_torch=like_torch))
    expected = [pair(cropping(torchvision.transforms), int, seed)[0].numpy() for seed in seeds]
    assert_same([images, masks], [np.stack(expected)] * 2, 1e-6)


def test_a_seed_in_getitem_leaves_the_order_of_epochs_alone():
    def order(fn):
        loader = ours.DataLoader(Calling(9, fn), 9, shuffle=True)
        return joined(epochs(loader, 3))[2].tolist()

    assert order(functools.partial(pair, cropping(), int)) == order(lambda index: (0, 0, index))
