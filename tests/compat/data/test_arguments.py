import copy
import gc
import inspect
import pickle

import pytest
import torch

import datarax_compat
from datarax_compat.utils import data
from datarax_compat.utils.data import DataLoader
from tests.compat.data.loaders import OURS, THEIRS, assert_same, epochs


def stream(lib, length=7):
    class Stream(lib.data.IterableDataset):
        def __iter__(self):
            return iter(range(length))

        def __len__(self):
            return length

    return Stream()


def test_the_signature_starts_as_torchs():
    ours, theirs = (
        list(inspect.signature(lib.data.DataLoader).parameters.values()) for lib in (OURS, THEIRS)
    )
    assert [(p.name, p.kind, p.default) for p in ours[: len(theirs)]] == [
        (p.name, p.kind, p.default) for p in theirs
    ]


def test_every_name_of_torchs_is_here_but_the_datapipes():
    pipes = {
        name for name in torch.utils.data.__all__ if "datapipes" in getattr(torch.utils.data, name).__module__
    }
    assert set(torch.utils.data.__all__) - pipes - {"_DatasetKind"} == set(data.__all__) - {
        "BlockShuffleSampler",
        "BucketSampler",
        "MixtureSampler",
        "PadCollate",
    }
    assert datarax_compat.DataLoader is DataLoader is data.dataloader.DataLoader


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": -1},
        {"timeout": -1},
        {"timeout": 1},
        {"batch_size": 0},
        {"batch_size": 2.0},
        {"prefetch_factor": 2},
        {"prefetch_factor": -1, "num_workers": 1},
        {"prefetch_factor": 0, "num_workers": 1},
        {"persistent_workers": True},
        {"multiprocessing_context": "spawn"},
        {"multiprocessing_context": "other", "num_workers": 1},
        {"multiprocessing_context": 3, "num_workers": 1},
        {"shuffle": True, "sampler": [0]},
        {"batch_sampler": [[0]], "batch_size": 2},
        {"batch_sampler": [[0]], "shuffle": True},
        {"batch_sampler": [[0]], "sampler": [0]},
        {"batch_sampler": [[0]], "drop_last": True},
        {"batch_size": None, "drop_last": True},
        {"stream": True, "shuffle": True},
        {"stream": True, "sampler": [0]},
        {"stream": True, "batch_sampler": [[0]]},
        {"empty": True, "shuffle": True},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*_MultiProcessingDataLoaderIter.__del__")
def test_what_torch_refuses_is_refused(options):
    def run(lib):
        given = dict(options)
        dataset = stream(lib) if given.pop("stream", False) else range(0 if given.pop("empty", False) else 4)
        iter(lib.data.DataLoader(dataset, **given))

    with pytest.raises((ValueError, TypeError, AssertionError)) as theirs:
        run(THEIRS)
    with pytest.raises(theirs.type):
        run(OURS)
    if options.get("prefetch_factor") == 0:
        # Torch's half-built iterator raises when it is collected, which must not happen in a later test.
        del theirs
        gc.collect()


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (range(10), {"batch_size": 4}),
        (range(10), {"batch_size": 4, "drop_last": True}),
        (range(3), {"batch_size": 4, "drop_last": True}),
        (range(0), {"batch_size": 4}),
        (range(3), {"batch_size": None}),
        (range(8), {"batch_size": 3, "shuffle": True, "pin_memory": False}),
        (range(8), {"batch_size": 2, "sampler": [7, 7, 1]}),
        (range(8), {"batch_sampler": [[1], [5, 2, 0]]}),
        ({"a": 1, "b": 2}, {"batch_size": 2, "sampler": ["b", "a"]}),
        (stream, {"batch_size": 3}),
        (stream, {"batch_size": 3, "drop_last": True}),
        (stream, {"batch_size": None}),
    ],
)
def test_batches_and_lengths_are_torchs(dataset, options):
    ours, theirs = (
        lib.data.DataLoader(dataset(lib) if dataset is stream else dataset, **options)
        for lib in (OURS, THEIRS)
    )
    torch.manual_seed(0)
    assert_same(epochs(ours, 2), [*theirs, *theirs])
    assert (len(ours), ours.batch_size, ours.drop_last) == (len(theirs), theirs.batch_size, theirs.drop_last)


def test_seed_zero_gives_torchs_known_order():
    orders = [batch.tolist() for batch in epochs(DataLoader(range(8), 8, shuffle=True), 2)]
    assert orders == [[2, 0, 5, 3, 1, 4, 7, 6], [0, 3, 7, 1, 6, 2, 5, 4]]


@pytest.mark.parametrize("module", [datarax_compat, torch])
def test_a_generator_of_either_library_gives_torchs_order(module):
    ours = DataLoader(range(9), 4, shuffle=True, generator=module.Generator().manual_seed(5))
    theirs = THEIRS.data.DataLoader(range(9), 4, shuffle=True, generator=torch.Generator().manual_seed(5))
    assert_same(epochs(ours, 3), [*theirs, *theirs, *theirs])


def test_what_fixes_the_order_cannot_be_set_later():
    with pytest.raises(ValueError, match="batch_size can't be set"):
        DataLoader(range(4)).batch_size = 2


def test_a_loader_that_has_run_can_be_copied_and_pickled():
    loader = DataLoader(range(5), 2)
    expected = list(loader)
    assert_same(list(copy.deepcopy(loader)), expected)
    assert_same(list(pickle.loads(pickle.dumps(loader))), expected)


def test_a_samplers_error_comes_after_the_batches_before_it():
    def sampler():
        yield from range(4)
        raise KeyError("broken sampler")

    batches = iter(DataLoader(range(9), 2, sampler=sampler()))
    assert [next(batches).tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    with pytest.raises(KeyError, match="broken sampler"):
        next(batches)
