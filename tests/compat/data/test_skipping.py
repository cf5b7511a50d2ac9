import itertools
import shutil

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from datarax_compat import datasets, distributed
from datarax_compat.utils.data import BucketSampler, DataLoader, DistributedSampler
from tests.compat.data.loaders import Calling, assert_same, epochs, joined, train


def failing(length, bad):
    return Calling(length, lambda index: 1 // 0 if index in bad else index)


@pytest.mark.parametrize("workers", [0, 2])
def test_bad_files_are_listed_and_the_rest_fill_the_batches(folder, tmp_path, workers):
    root = shutil.copytree(folder, tmp_path / "copy")
    for index in (1, 6):
        (root / f"{index:02}" / "image.jpg").write_bytes(b"")
    loader = DataLoader(datasets.ImageFolder(root, train()), 4, num_workers=workers, on_error="skip")
    with pytest.warns(UserWarning, match="Skipped sample") as caught:
        batches = epochs(loader)
    assert len(caught) == 2 and [len(labels) for _, labels in batches] == [4, 4, 4]
    assert [index for index, _ in loader.skipped] == [1, 6] and str(root / "06") in loader.skipped[1].reason
    clean = joined(epochs(DataLoader(datasets.ImageFolder(folder, train()), 7)))
    assert_same(joined(batches), [np.delete(field, [1, 6], 0) for field in clean], 1e-5)
    assert loader.explain().way == "whole batches"


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 3}, [[1, 2, 4], [5]]),
        ({"batch_size": 3, "drop_last": True}, [[1, 2, 4]]),
        ({"batch_size": None}, [1, 2, 4, 5]),
        ({"batch_size": 3, "pad_last": True}, [[[1, 2, 4], [1, 1, 1]], [[5, 5, 5], [1, 0, 0]]]),
    ],
)
def test_the_last_batch_follows_its_option(options, expected):
    batches = DataLoader(failing(6, {0, 3}), on_error="skip", **options)
    assert [np.asarray(batch).tolist() for batch in batches] == expected


def test_warnings_stop_and_the_list_goes_on():
    loader = DataLoader(failing(40, range(30)), 5, on_error="skip")
    with pytest.warns(UserWarning) as caught:
        epochs(loader)
    assert (len(caught), len(loader.skipped)) == (10, 30)


@pytest.mark.filterwarnings("ignore:Skipped")
def test_an_epoch_in_which_nothing_loads_is_an_error():
    with pytest.raises(RuntimeError, match=r"All 3 samples failed.*ZeroDivisionError"):
        list(DataLoader(failing(3, range(3)), on_error="skip"))


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize(("length", "endless"), [(300, False), (5000, False), (300, True)])
def test_a_long_run_of_failures_is_an_error(length, endless):
    sampler = itertools.chain(range(20), itertools.cycle(range(20, length))) if endless else None
    with pytest.raises(RuntimeError, match=r"samples in a row failed.*storage.*ZeroDivisionError"):
        list(DataLoader(failing(length, range(20, length)), 10, sampler=sampler, on_error="skip"))


def test_a_stream_is_refused():
    with pytest.raises(ValueError, match="map-style"):
        DataLoader(iter(range(2)), on_error="skip")


BATCHES = [[0, 1, 2, 3], [4, 5], [6, 7, 8, 9], [10, 11]]


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("is_sharded", "expected"),
    [(False, [[0, 3], [6, 7, 8], [10, 11]]), (True, [[0, 3, 3, 3], [6, 7, 8, 6], [10, 11]])],
)
def test_no_sample_leaves_its_batch_samplers_batch(is_sharded, expected, workers):
    sharding = NamedSharding(Mesh(jax.devices()[:1], "data"), PartitionSpec("data")) if is_sharded else None
    options = {"batch_sampler": BATCHES, "sharding": sharding, "on_error": "skip", "num_workers": workers}
    loader, again = (DataLoader(failing(12, {1, 2, 4, 5, 9}), **options) for _ in range(2))
    assert [batch.tolist() for batch in loader] == expected
    assert [index for index, _ in loader.skipped] == [1, 2, 4, 5, 9]
    list(itertools.islice(batches := iter(loader), 2))
    again.load_state_dict(loader.state_dict())
    assert [batch.tolist() for batch in again] == [batch.tolist() for batch in batches] == expected[2:]


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_batch_samplers_good_images_keep_their_draws_and_the_route(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    (root / "07" / "image.jpg").write_bytes(b"")
    loader = DataLoader(datasets.ImageFolder(root, train()), batch_sampler=BATCHES, on_error="skip")
    clean = joined(epochs(DataLoader(datasets.ImageFolder(folder, train()), batch_sampler=BATCHES)))
    assert_same(joined(epochs(loader)), [np.delete(field, 7, 0) for field in clean], 1e-5)
    assert loader.explain().way == "whole batches"


@pytest.mark.filterwarnings("ignore:Skipped")
def test_an_outage_is_an_error_with_a_batch_sampler_too():
    with pytest.raises(RuntimeError, match="All 12 samples failed"):
        list(DataLoader(failing(12, range(12)), batch_sampler=BATCHES, on_error="skip"))


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("workers", [0, 2])
def test_independent_ranks_keep_their_steps_and_shapes(workers):
    def make(rank):
        sampler = DistributedSampler(range(14), 2, rank, shuffle=False)
        options = {"sampler": sampler, "num_workers": workers, "pad_last": True, "on_error": "skip"}
        return DataLoader(failing(14, {2, 6, 8, 10, 11, 12}), 3, **options)

    first, second = (np.array(list(make(rank))).tolist() for rank in (0, 1))
    assert first == [[[0, 4, 4], [1, 0, 1]], [[7, 9, 13], [0, 0, 0]], [[13, 13, 13], [0, 0, 0]]]
    assert second == [[[1, 3, 5], [1, 1, 1]], [[7, 9, 7], [1, 1, 0]], [[13, 13, 13], [1, 0, 0]]]
    next(iter(loader := make(1)))
    (other := make(0)).load_state_dict(loader.state_dict())
    assert np.array(list(other)).tolist() == first[1:]
    assert [index for index, _ in other.skipped] == [6, 8, 10, 12]


@pytest.mark.filterwarnings("ignore:Skipped")
def test_ranks_of_whole_batches_keep_their_steps_and_the_route(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(distributed, "get_rank", lambda: 0)
    root = shutil.copytree(folder, tmp_path / "copy")
    for index in (1, 12, 13):
        (root / f"{index:02}" / "image.jpg").write_bytes(b"")
    loader = DataLoader(datasets.ImageFolder(root, train()), 6, on_error="skip")
    assert [labels.tolist() for _, labels in loader] == [[0, 2, 2, 3, 4, 5], [*range(6, 12)], [0, 0]]
    assert loader.explain().way == "whole batches"


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_stand_in_is_of_the_same_bucket():
    def steps(rank, bad):
        sizes = [[(1, 2), (2, 1), (1, 1)][index % 3] for index in range(18)]
        sampler = BucketSampler(range(18), sizes[:3], 1, image_sizes=sizes, num_replicas=2, rank=rank)
        return [
            int(batch[0]) % 3
            for batch in DataLoader(failing(18, bad), batch_sampler=sampler, on_error="skip")
        ]

    assert steps(0, range(7)) == steps(1, range(7)) == steps(0, ())


def test_no_stand_in_comes_from_outside_a_samplers_part_of_the_dataset():
    sampler = type("Share", (list,), {"num_replicas": 2, "rank": 0})([4, 5])
    with pytest.raises(RuntimeError, match=r"No sample of the batch \[4, 5\].*out of step.*ZeroDivision"):
        list(DataLoader(failing(9, {4, 5}), 2, sampler=sampler, on_error="skip"))


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_rank_goes_on_inside_the_batch_at_which_one_process_stopped(monkeypatch):
    alone, rank = (DataLoader(failing(8, {1}), 3, pad_last=True, on_error="skip") for _ in range(2))
    next(iter(alone))
    rank.load_state_dict(alone.state_dict())
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(distributed, "get_rank", lambda: 0)
    assert np.array(list(rank)).tolist() == [[[4, 5, 4], [1, 1, 0]], [[6, 7, 6], [1, 1, 0]]]
