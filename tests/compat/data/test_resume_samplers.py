"""Samplers of the user's resume by their own state, or by replay, from every point of a run."""

import itertools
import json
import random

import numpy as np
import pytest
import torch

import datarax_compat
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import (
    ConcatDataset,
    DataLoader,
    MixtureSampler,
    SubsetRandomSampler,
)
from tests.compat.data.loaders import Calling

COUNT = 10


class OwnState:
    def state_dict(self):
        return {name: getattr(self, name) for name in self.kept}

    def load_state_dict(self, state):
        vars(self).update(state)


class Curriculum(OwnState):
    kept, share = ["share"], 0.5

    def __iter__(self):
        yield from np.random.permutation(int(COUNT * self.share)).tolist()
        self.share = min(self.share + 0.2, 1.0)


class CountsEpochs(OwnState):
    kept, epoch = ["epoch"], 0

    def __iter__(self):
        self.epoch += 1
        yield from random.Random(self.epoch).sample(range(COUNT), COUNT)


class Positional(OwnState):
    """Its order has no seed, so nothing but its state can give it again."""

    kept, order, done = ["order", "done"], None, 0

    def __iter__(self):
        if not self.done:
            self.order = self.shuffled()
        while self.done < COUNT:
            self.done += 1
            yield int(self.order[self.done - 1])
        self.done = 0

    def shuffled(self):
        return np.random.default_rng(0).permutation(COUNT) if self.order is None else np.roll(self.order, 3)


class ShufflesAtTheTop(OwnState):
    kept, done = ["done"], 0

    def __iter__(self):
        for index in datarax_compat.randperm(COUNT).tolist()[self.done :]:
            self.done += 1
            yield index
        self.done = 0


class Tallies(OwnState):
    """Its state moves with every index, but doesn't say where a pass is."""

    kept, total = ["total"], 0

    def __iter__(self):
        for index in range(COUNT):
            self.total += 1
            yield index


class DrawsAsItGoes:
    def __init__(self):
        self.random = random.Random(1)

    def __iter__(self):
        return (self.random.randrange(COUNT) for _ in range(COUNT))

    def state_dict(self):
        return {"random": self.random.getstate()}

    def load_state_dict(self, state):
        self.random.setstate(state["random"])


class Reshuffling:
    def __init__(self):
        self.order = list(range(COUNT))

    def __iter__(self):
        random.shuffle(self.order)
        return iter(self.order)


class KeepsAnIterator:
    def __init__(self):
        self.indices = itertools.cycle(range(7))

    def __iter__(self):
        return itertools.islice(self.indices, COUNT)


class StaysAtTheEnd:
    """Its state after a pass is that pass's end, and loading it makes the next pass skip as many."""

    given = skip = 0

    def __iter__(self):
        self.given, self.skip = self.skip, 0
        for index in datarax_compat.randperm(COUNT).tolist()[self.given :]:
            self.given += 1
            yield index

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.skip = state["given"]


class RewindsItsGenerator:
    def __init__(self):
        self.generator, self.done = datarax_compat.Generator().manual_seed(1), 0
        self.at_start = self.generator.get_state()

    def __iter__(self):
        self.at_start = self.generator.get_state()
        for index in datarax_compat.randperm(COUNT, generator=self.generator).tolist()[self.done :]:
            self.done += 1
            yield index
        self.done = 0

    def state_dict(self):
        return {"generator": self.at_start, "done": self.done}

    def load_state_dict(self, state):
        self.at_start, self.done = state["generator"], state["done"]
        self.generator.set_state(self.at_start)


class HasHelpers:
    def __init__(self):
        self.helpers = [Reshuffling(), DrawsAsItGoes()]

    def __iter__(self):
        return (first + second >> 1 for first, second in zip(*self.helpers, strict=True))


class CountsInItsClass:
    passes = 0

    def __iter__(self):
        yield from random.Random(self.passes).sample(range(COUNT), COUNT)
        self.passes += 1


class MayBeTold:
    """It counts its epochs unless `set_epoch` tells it them."""

    def __init__(self):
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.epoch += 1
        return iter(random.Random(self.epoch).sample(range(COUNT), COUNT))


class MayBeToldAndReshuffles:
    def __init__(self):
        self._count, self.order = 0, list(range(COUNT))

    def set_epoch(self, epoch):
        self._count = epoch

    def __iter__(self):
        random.Random(self._count).shuffle(self.order)
        yield from self.order
        self._count += 1


SAMPLERS = [
    *(Curriculum, CountsEpochs, Positional, ShufflesAtTheTop, Tallies, DrawsAsItGoes),
    *(StaysAtTheEnd, RewindsItsGenerator, Reshuffling, KeepsAnIterator, HasHelpers),
    *(CountsInItsClass, MayBeTold, MayBeToldAndReshuffles),
]


def run(loader, epochs):
    """Each batch, and None at the end of each epoch."""
    for _ in range(epochs):
        yield from ([field.tolist() for field in batch] for batch in loader)
        yield None


def check_every_point(make, epochs=3, every=1):
    random.seed(0)
    np.random.seed(0)
    loader = make()
    seen, states = zip(
        *((each, json.dumps(loader.state_dict())) for each in run(loader, epochs)), strict=True
    )
    for at in range(0, len(states), every):
        for seed in (random.seed, np.random.seed, datarax_compat.manual_seed):
            seed(at + 1)
        (resumed := make()).load_state_dict(json.loads(states[at]))
        assert list(run(resumed, seen[at + 1 :].count(None))) == list(seen[at + 1 :]), at
    return seen


def noisy():
    return Calling(COUNT, lambda index: (index, random.random()))


@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"batch_size": 3}, {"batch_size": 3, "drop_last": True}], ids=str
)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_sampler_resumes_from_every_point(sampler, options):
    check_every_point(lambda: DataLoader(noisy(), sampler=sampler(), **options))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_sampler_that_workers_have_asked_ahead_resumes_from_the_last_batch_given(sampler):
    check_every_point(lambda: DataLoader(noisy(), 2, sampler=sampler(), num_workers=1), epochs=2, every=2)


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("sampler", [Positional, Reshuffling])
def test_a_sampler_resumes_when_samples_are_skipped(sampler):
    dataset = Calling(COUNT, lambda index: (index + 0 // (index % 4), random.random()))
    check_every_point(lambda: DataLoader(dataset, 2, sampler=sampler(), on_error="skip"))


class Unseeded:
    def __iter__(self):
        return iter(np.random.default_rng().permutation(100).tolist())


def test_a_state_that_holds_the_position_needs_no_replay():
    class Once(Positional):
        def shuffled(self):
            shuffles.append(self)
            return np.random.default_rng().permutation(COUNT)

    shuffles, (loader, resumed) = [], (DataLoader(range(COUNT), 2, sampler=Once()) for _ in range(2))
    list(itertools.islice(batches := iter(loader), 2))
    resumed.load_state_dict(loader.state_dict())
    assert np.array_equal(list(resumed), list(batches)) and shuffles == [loader.sampler]


def test_what_the_training_loop_tells_a_sampler_in_mid_epoch_is_kept():
    class Weighted(OwnState):
        kept, hardest = ["hardest"], 0

        def __iter__(self):
            return iter([self.hardest] * 4)

    loader, resumed = (DataLoader(range(COUNT), 2, sampler=Weighted()) for _ in range(2))
    next(iter(loader))
    loader.sampler.hardest = 7
    resumed.load_state_dict(loader.state_dict())
    assert [batch.tolist() for batch in (*resumed, *resumed)] == [[0, 0], [7, 7], [7, 7]]


def test_an_order_that_cannot_be_had_again_names_the_option_that_goes_on_from_the_same_count():
    loader, resumed = (DataLoader(range(100), 10, sampler=Unseeded()) for _ in range(2))
    list(itertools.islice(loader, 3))
    resumed.load_state_dict(state := loader.state_dict())
    with pytest.raises(RuntimeError, match=r"Unseeded .* first 30 samples.*strict=False"):
        iter(resumed)
    resumed.load_state_dict(state, strict=False)
    assert [len(list(resumed)), len(list(resumed))] == [7, 10]


def test_an_earlier_epoch_that_cannot_be_had_again_does_too():
    class Drifting(Reshuffling):
        def __iter__(self):
            np.random.default_rng().shuffle(self.order)
            return iter(self.order)

    loader, resumed = (DataLoader(range(COUNT), 5, sampler=Drifting()) for _ in range(2))
    list(loader)
    with pytest.raises(RuntimeError, match=r"Drifting .* earlier epoch.*strict=False"):
        resumed.load_state_dict(loader.state_dict())
    resumed.load_state_dict(loader.state_dict(), strict=False)
    assert len(list(resumed)) == 2


def test_a_sampler_that_keeps_nothing_is_not_replayed_between_epochs_and_its_state_does_not_grow():
    loader, resumed = (DataLoader(range(100), 50, sampler=Unseeded()) for _ in range(2))
    list(loader), list(loader)
    resumed.load_state_dict(state := loader.state_dict())
    assert not state["earlier"] and len(list(resumed)) == 2


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_explain_leaves_a_sampler_as_it_was(sampler):
    epochs = []
    for explains in (False, True):
        for seed in (random.seed, np.random.seed, datarax_compat.manual_seed):
            seed(0)
        loader = DataLoader(noisy(), 2, sampler=sampler())
        assert not explains or loader.explain().way
        epochs.append(list(run(loader, 2)))
    assert epochs[0] == epochs[1]


def test_explain_says_when_to_call_it_if_only_a_samplers_iterator_has_the_datasets_keys():
    class Keys:
        def __init__(self):
            self.keys = itertools.cycle("ab")

        def __iter__(self):
            return itertools.islice(self.keys, 3)

    loader = DataLoader({"a": 1, "b": 2}, 3, sampler=Keys())
    with pytest.raises(KeyError, match=r"asking Keys would move .* after the loop has taken a batch"):
        loader.explain()
    assert next(iter(loader)).tolist() == [1, 2, 1] and loader.explain().samples == 3


@pytest.mark.parametrize("before_loading", [False, True])
def test_set_epoch_wins_over_a_samplers_own_count(before_loading):
    loader, resumed = (DataLoader(noisy(), 5, sampler=MayBeTold()) for _ in range(2))
    list(loader)
    state = loader.state_dict()
    loader.sampler.set_epoch(50)
    expected = list(run(loader, 2))
    steps = [lambda: resumed.load_state_dict(state), lambda: resumed.sampler.set_epoch(50)]
    for step in reversed(steps) if before_loading else steps:
        step()
    assert list(run(resumed, 2)) == expected


@pytest.mark.parametrize("sampler", [Reshuffling, MayBeTold])
def test_a_loader_that_has_run_on_can_go_back_to_a_state(sampler):
    list(run(loader := DataLoader(noisy(), 5, sampler=sampler()), 2))
    state, expected = loader.state_dict(), list(run(loader, 2))
    loader.load_state_dict(state)
    assert list(run(loader, 2)) == expected


def test_a_sampler_that_set_epoch_prepares_resumes_once_that_is_called_again():
    class Growing:
        def set_epoch(self, epoch):
            self.share = 0.4 + 0.2 * epoch

        def __iter__(self):
            self.indices = list(range(int(COUNT * self.share)))
            return iter(self.indices)

    loader, resumed = (DataLoader(range(COUNT), 2, sampler=Growing()) for _ in range(2))
    for epoch in range(3):
        loader.sampler.set_epoch(epoch)
        list(itertools.islice(loader, 2 if epoch == 2 else None))
    resumed.load_state_dict(loader.state_dict())
    resumed.sampler.set_epoch(2)
    assert [batch.tolist() for batch in resumed] == [[4, 5], [6, 7]]


@pytest.mark.parametrize("kept", [[], ["rank"], ["order"]])
def test_rank_0s_sampler_state_resumes_another_rank_only_if_nothing_in_it_can_be_rank_0s_own(kept):
    class Ranked(OwnState):
        order, done = None, 0

        def __init__(self, rank):
            self.rank, self.kept = rank, ["done", *kept]

        def __iter__(self):
            self.order = self.order or list(range(self.rank, COUNT, 2))
            for index in self.order[self.done :]:
                self.done += 1
                yield index

    first, second = (DataLoader(range(COUNT), 2, sampler=Ranked(rank)) for rank in range(2))
    next(iter(first))
    if kept:
        with pytest.raises(ValueError, match=r"can't resume rank 1.*sampler's own state"):
            second.load_state_dict(first.state_dict())
    else:
        second.load_state_dict(first.state_dict())
        assert [batch.tolist() for batch in second] == [[5, 7], [9]]


def test_a_samplers_state_comes_back_from_json_with_its_types():
    state = {1: (b"a", {2}, [np.float32(0.5), None]), "arrays": [np.eye(2, dtype="u1"), torch.ones(2)]}
    state["ours"] = datarax_compat.arange(3)

    class Noting(CountsEpochs):
        kept, notes = ["epoch", "notes"], None

    loader, resumed = (DataLoader(range(COUNT), sampler=Noting()) for _ in range(2))
    loader.sampler.notes = state
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    next(iter(resumed))
    assert repr(resumed.sampler.notes) == repr(state)


@pytest.mark.parametrize("wrap", [lambda order: order, SubsetRandomSampler], ids=["list", "subset"])
def test_with_no_workers_an_edit_to_the_samplers_indices_shows_in_the_next_batch(folder, wrap):
    order, photos = list(range(8)), datasets.ImageFolder(folder, T.Compose([T.Resize((8, 8)), T.ToTensor()]))
    next(batches := iter(DataLoader(photos, 2, sampler=wrap(order))))
    order[:] = [13] * 8
    assert [labels.tolist() for _, labels in batches] == [[13, 13]] * 3


def mixing(weights, **ranks):
    datarax_compat.manual_seed(0)
    parts = ConcatDataset([range(100), range(100, 200)])
    sampler = MixtureSampler(parts, weights=weights, num_samples=80, **ranks)
    return DataLoader(parts, 10, sampler=sampler, num_workers=1)


def test_a_mixture_goes_on_from_the_loaders_state_on_another_number_of_ranks():
    list(itertools.islice(batches := iter(loader := mixing([1, 1])), 3))
    state, rests = json.loads(json.dumps(loader.state_dict())), []
    for rank in range(2):
        resumed = mixing([1, 1], num_replicas=2, rank=rank)
        resumed.load_state_dict(state)
        rests.append(np.concatenate(list(resumed)))
    assert np.stack(rests, 1).ravel().tolist() == np.concatenate(list(batches)).tolist()


def test_a_mixtures_weights_may_change_at_the_loaders_checkpoint():
    seen = np.concatenate(list(itertools.islice(loader := mixing([1, 1]), 3)))
    (resumed := mixing([4, 1])).load_state_dict(loader.state_dict())
    rest = np.concatenate(list(resumed))
    assert (len(rest), (rest < 100).sum(), len({*seen, *rest})) == (50, 40, 80)
