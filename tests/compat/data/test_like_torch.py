import random

import numpy as np
import pytest
import torch

from tests.compat.data.loaders import OURS, THEIRS, Calling, assert_same, epochs, normalized

WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]


def compare(build, atol=0.0):
    def run(lib):
        random.seed(1)
        np.random.seed(1)
        torch.manual_seed(3)
        return epochs(build(lib), 3, seed=3, like_torch=True)

    assert_same(run(OURS), run(THEIRS), atol)


@pytest.mark.parametrize("options", WORKERS, ids=str)
def test_a_seed_gives_torchs_very_batches(folder, options):
    def build(lib):
        T = lib.T
        choice = T.RandomChoice([T.RandomGrayscale(0.5), T.RandomVerticalFlip()])
        chain = normalized(
            T, T.RandomResizedCrop(16), choice, T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)])
        )
        return lib.data.DataLoader(lib.datasets.ImageFolder(folder, chain), 4, shuffle=True, **options)

    compare(build, 1e-5)


@pytest.mark.parametrize("options", WORKERS, ids=str)
@pytest.mark.parametrize("order", ["shuffle", "generator", "weighted", "unbatched"])
def test_the_users_own_draws_are_torchs(options, order):
    def build(lib):
        rand = lib.torch.rand
        dataset = Calling(7, lambda index: (index, random.random(), np.random.rand(), rand(2)))
        given = {
            "shuffle": {"batch_size": 2, "shuffle": True},
            "generator": {
                "batch_size": 2,
                "shuffle": True,
                "generator": lib.torch.Generator().manual_seed(9),
            },
            "weighted": {"batch_size": 2, "sampler": lib.data.WeightedRandomSampler(range(1, 8), 9)},
            "unbatched": {"batch_size": None, "shuffle": True},
        }
        return lib.data.DataLoader(dataset, **given[order], **options)

    compare(build)


@pytest.mark.parametrize("options", WORKERS[:2], ids=str)
def test_a_librarys_draws_from_real_torch_take_their_turn_in_the_stream(options):
    def build(lib):
        def sample(index):
            if index == 3:
                lib.torch.manual_seed(11)
            return torch.rand(2), lib.torch.rand(2), torch.randint(99, (1,))

        return lib.data.DataLoader(Calling(6, sample), 2, shuffle=True, **options)

    compare(build)


def test_torchs_generator_is_left_alone_for_a_loader_of_torchs_beside_ours():
    torch.manual_seed(5)
    OURS.torch.manual_seed(5, like_torch=True)
    dataset = Calling(6, lambda index: (index, torch.rand(2)))
    pairs = list(zip(*(lib.data.DataLoader(dataset, 2, shuffle=True) for lib in (OURS, THEIRS)), strict=True))
    assert_same(*zip(*pairs, strict=True))
