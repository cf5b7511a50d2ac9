"""Albumentations' own generators in a loader."""

import os
from concurrent.futures import ThreadPoolExecutor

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


class Stream(IterableDataset):
    def __init__(self):
        self.chain, self.done = chain(), 0

    def __iter__(self):
        while self.done < 3:
            self.done += 1
            yield run(self.chain) + self.noise()
        self.done = 0

    def noise(self):
        return 0


class StatefulStream(Stream):
    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class DrawingStream(StatefulStream):
    def noise(self):
        return np.random.random()


@pytest.mark.parametrize(
    ("kind", "workers"), [(Stream, 0), (StatefulStream, 0), (StatefulStream, 2), (DrawingStream, 0)]
)
def test_a_stream_repeats_resumes_and_differs_by_worker_and_epoch(kind, workers):
    loader = loader_of(kind(), workers)
    first, second = values(loader), values(loader)
    assert len({*first, *second}) == 6 * (workers or 1)
    whole, states = zip(*((batch.tobytes(), loader.state_dict()) for batch in loader), strict=True)
    (resumed := loader_of(kind(), workers)).load_state_dict(states[1])
    assert values(resumed) == list(whole[2:])
    assert kind is DrawingStream or values(loader_of(kind(), workers)) == first


def test_threads_that_a_sample_starts_dont_repeat_draws():
    kept = chain()

    def load(_):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run, kept).result()

    assert len(set(values(loader_of(Samples(load), 2)))) == 4


def test_like_torch_leaves_its_generators_alone():
    kept, expected = chain(7), chain(7)
    loader = loader_of(Samples(lambda _: run(kept)))
    datarax_compat.manual_seed(0, like_torch=True)
    try:
        assert values(loader) == [run(expected).tobytes() for _ in range(4)]
    finally:
        datarax_compat.manual_seed(0)
