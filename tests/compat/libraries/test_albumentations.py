"""Albumentations' own generators in a loader."""

import os

import numpy as np
import pytest

import datarax_compat
from datarax_compat.utils.data import DataLoader, IterableDataset

# Otherwise importing it asks the internet for its latest version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
A = pytest.importorskip("albumentations")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
IMAGE = np.arange(40 * 40, dtype=np.float32).reshape(40, 40, 1) / 1600


def chain(seed=None):
    return A.Compose([A.RandomCrop(2, 2), A.OneOf([A.GaussNoise((0.01, 0.02), p=1)], p=1)], seed=seed)


def run(transform):
    return transform(image=IMAGE)["image"]


class Samples:
    def __init__(self, load):
        self.load = load

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.load(index)


def values(loader):
    return [batch.tobytes() for batch in loader]


def loader_of(dataset, workers=0):
    datarax_compat.manual_seed(0)
    return DataLoader(dataset, num_workers=workers, return_tensors="np")


@pytest.mark.parametrize("made", ["unseeded", "seeded", "for each sample"])
def test_a_pipeline_repeats_resumes_and_differs_by_sample_and_epoch(made):
    def dataset():
        kept = chain(7 if made == "seeded" else None)
        return Samples(lambda _: run(chain() if made == "for each sample" else kept))

    loader = loader_of(dataset())
    first, second = values(loader), values(loader)
    assert len({*first, *second}) == 8 and values(loader_of(dataset(), 2)) == first
    next(iter(loader := loader_of(dataset())))
    (resumed := loader_of(dataset())).load_state_dict(loader.state_dict())
    assert values(resumed) == first[1:]


def test_equal_seeds_draw_alike_and_a_samples_own_seed_counts():
    left, right, own = chain(7), chain(7), chain()

    def load(index):
        own.set_random_seed(index)
        return run(left), run(right), run(own)

    for index, (first, second, third) in enumerate(loader_of(Samples(load))):
        np.testing.assert_array_equal(first, second)
        np.testing.assert_array_equal(third[0], run(chain(index)))


def test_the_workers_of_a_stream_differ():
    kept = chain()

    class Stream(IterableDataset):
        def __iter__(self):
            return (run(kept) for _ in range(2))

    batches = values(loader_of(Stream(), 2))
    assert len(set(batches)) == 4 and values(loader_of(Stream(), 2)) == batches


def test_like_torch_leaves_its_generators_alone():
    kept, expected = chain(7), chain(7)
    loader = loader_of(Samples(lambda _: run(kept)))
    datarax_compat.manual_seed(0, like_torch=True)
    try:
        assert values(loader) == [run(expected).tobytes() for _ in range(4)]
    finally:
        datarax_compat.manual_seed(0)
