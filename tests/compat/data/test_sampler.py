import inspect
from itertools import islice
from types import SimpleNamespace

import jax
import pytest
import torch
import torch.utils.data as reference

import datarax_compat
from datarax_compat.utils.data import distributed, sampler

NAMES = [*sampler.__all__, *distributed.__all__]
ours = SimpleNamespace(**vars(sampler) | vars(distributed))

WEIGHTS = [0.1, 0.9, 0.0, 3.0, 0.4, 0.7, 2.2]
SAMPLERS = {
    "sequential": lambda d, g: d.SequentialSampler(range(5)),
    "shuffle": lambda d, g: d.RandomSampler(range(11), generator=g),
    "long shuffle": lambda d, g: d.RandomSampler(range(3000), generator=g),
    "part of a shuffle": lambda d, g: d.RandomSampler(range(11), num_samples=4, generator=g),
    "several shuffles": lambda d, g: d.RandomSampler(range(11), num_samples=25, generator=g),
    "two whole shuffles": lambda d, g: d.RandomSampler(range(11), num_samples=22, generator=g),
    "replacement": lambda d, g: d.RandomSampler(range(11), True, 70, g),
    "long replacement": lambda d, g: d.RandomSampler(range(11), True, 20000, g),
    "subset": lambda d, g: d.SubsetRandomSampler([9, 4, 7, 100, 2], g),
    "weighted": lambda d, g: d.WeightedRandomSampler(WEIGHTS, 50, generator=g),
    "one weighted": lambda d, g: d.WeightedRandomSampler(WEIGHTS, 1, generator=g),
    "distinct weighted": lambda d, g: d.WeightedRandomSampler(WEIGHTS, 5, False, g),
    "weights in a torch tensor": lambda d, g: d.WeightedRandomSampler(torch.tensor(WEIGHTS), 9, True, g),
    "batches": lambda d, g: d.BatchSampler(d.RandomSampler(range(10), generator=g), 4, False),
    "whole batches": lambda d, g: d.BatchSampler(d.RandomSampler(range(10), generator=g), 4, True),
    "even batches": lambda d, g: d.BatchSampler(d.RandomSampler(range(8), generator=g), 4, True),
    "no whole batch": lambda d, g: d.BatchSampler(range(3), 4, True),
}


def two_epochs(library, data, make, generator):
    """With the generators' states at each stage, so that a draw made too early or too late shows."""
    library.manual_seed(7)
    made = make(data, generator)
    log = [len(made)]

    def note(indices):
        states = [library.get_rng_state(), *([generator.get_state()] if generator else [])]
        log.append((list(indices), [state.numpy().tobytes() for state in states]))

    for _ in range(2):
        indices = iter(made)
        note([])
        note(islice(indices, 1))
        note(indices)
    return log


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("generator", [None, datarax_compat.Generator, torch.Generator])
def test_samplers_draw_what_torch_draws_and_when(name, generator):
    expected = two_epochs(torch, reference, SAMPLERS[name], generator and torch.Generator().manual_seed(3))
    assert (
        two_epochs(datarax_compat, ours, SAMPLERS[name], generator and generator().manual_seed(3)) == expected
    )


@pytest.mark.parametrize("size", [0, 1, 2, 8, 10])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("drop_last", [False, True])
def test_distributed_shares_match_torch(size, shuffle, drop_last):
    def shares(data):
        for rank in range(4):
            made = data.DistributedSampler(range(size), 4, rank, shuffle, 5, drop_last)
            for epoch in range(2):
                made.set_epoch(epoch)
                yield list(made), len(made), made.total_size

    assert list(shares(ours)) == list(shares(reference))


def test_distributed_sampler_takes_its_place_from_jax(monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 3)
    monkeypatch.setattr(jax, "process_index", lambda: 2)
    assert list(ours.DistributedSampler(range(9), shuffle=False)) == [2, 5, 8]


def test_distributed_sampler_notices_a_dataset_that_grew():
    items = [0, 1, 2, 3]
    made = ours.DistributedSampler(items, 2, 0)
    items.append(4)
    with pytest.raises(AssertionError, match="length changed"):
        iter(made)


def test_random_sampler_follows_a_dataset_that_grew():
    items = [0, 1]
    made = ours.RandomSampler(items)
    items.append(2)
    assert sorted(made) == items


def test_a_subclass_may_pass_its_data_source_up():
    class Evens(ours.Sampler[int]):
        def __init__(self, data):
            super().__init__(data)

        def __iter__(self):
            return iter([0, 2])

    assert list(Evens(range(4))) == [0, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda d: iter(d.Sampler()),
        lambda d: d.RandomSampler([]),
        lambda d: d.RandomSampler([1], replacement=1),
        lambda d: d.RandomSampler([1], num_samples=0),
        lambda d: d.RandomSampler([1], num_samples=2.0),
        lambda d: list(d.RandomSampler([1], generator=0)),
        lambda d: d.WeightedRandomSampler([1.0], 0),
        lambda d: d.WeightedRandomSampler([1.0], 1, replacement="yes"),
        lambda d: d.WeightedRandomSampler([[1.0]], 1),
        lambda d: list(d.WeightedRandomSampler([1.0, -1.0], 2)),
        lambda d: list(d.WeightedRandomSampler([0.0, 0.0], 2)),
        lambda d: list(d.WeightedRandomSampler([1.0, 1.0], 3, False)),
        lambda d: d.BatchSampler([1], 0, False),
        lambda d: d.BatchSampler([1], True, False),
        lambda d: d.BatchSampler([1], 1, None),
        lambda d: d.DistributedSampler([1], 2, 2),
        lambda d: d.DistributedSampler([1], 2, -1),
    ],
)
def test_bad_arguments_raise_what_torch_raises(call):
    with pytest.raises((TypeError, ValueError, RuntimeError)) as expected:
        call(reference)
    with pytest.raises(expected.type):
        call(ours)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"Sampler"}))
def test_signatures_match_torch(name):
    def parameters(data):
        return [(p.name, p.default) for p in inspect.signature(getattr(data, name)).parameters.values()]

    assert parameters(ours) == parameters(reference)
