"""Real `jax.distributed` processes on loopback, against the same work in this one process."""

import contextlib
import pickle
import re
import time

import numpy as np
import psutil
import pytest

from datarax_compat.utils.data import DistributedSampler, SubsetRandomSampler
from tests.distributed import machines
from tests.distributed.launch import run_alone
from tests.distributed.samples import BATCH, COUNT, make_dataset, make_loader


@pytest.fixture(scope="module")
def folder(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    run_alone(["-m", machines.__name__, root, folder])
    return folder


@pytest.fixture(scope="module")
def two(folder):
    return [pickle.loads((folder / f"begin-{rank}").read_bytes()) for rank in range(2)]


@pytest.fixture(scope="module")
def four(folder):
    return [pickle.loads((folder / f"resume-{rank}").read_bytes()) for rank in range(4)]


@pytest.fixture(scope="module")
def alone(root):
    return machines.train(root)


def assert_shares(reports, name, expected, places=None):
    """Each process holds its `places` of each of the `expected` global batches."""
    for rank, report in enumerate(reports):
        assert len(report[name]["batches"]) == len(expected) > 0
        for batch, reference in zip(report[name]["batches"], expected, strict=True):
            for (shape, rows), (whole_shape, whole) in zip(batch, reference, strict=True):
                mine = places[rank] if places else np.split(np.arange(shape[0]), len(reports))[rank].tolist()
                assert (shape, sorted(rows)) == (whole_shape, mine)
                np.testing.assert_array_equal(
                    [rows[at] for at in mine], [whole[at] for at in mine], strict=True
                )


def assert_decodes_only_its_rows(reports, name):
    for report in reports:
        labels = [label for batch in report[name]["batches"] for label in batch[1][1].values()]
        assert sorted(report[name]["decoded"]) == sorted(labels)


def test_processes_that_are_seeded_differently_share_the_first_ones_batches(two, alone):
    assert_shares(two, "train", alone["batches"])
    assert [report["initial_seed"] for report in two] == [0, 1]


def test_each_process_decodes_only_its_share(two):
    assert_decodes_only_its_rows(two, "train")
    assert [len(report["train"]["decoded"]) for report in two] == [9 * BATCH // 2] * 2
    assert sum(report["train"]["counted"] for report in two) == 3 * COUNT


def test_each_sample_is_seen_once_an_epoch_in_a_new_order(two):
    seen = [
        labels[place]
        for step in zip(*(report["train"]["batches"] for report in two), strict=True)
        for _, (_, labels), (_, valid) in step
        for place in labels
        if valid[place]
    ]
    epochs = np.reshape(seen, (3, COUNT))
    assert (np.sort(epochs) == np.arange(COUNT)).all()
    assert len(np.unique(epochs, axis=0)) == 3


def test_processes_learn_what_one_does(two, four, alone):
    assert np.abs(alone["weights"] - alone["saved"]["weights"]).max() > 1e-3
    for report in two + four:
        np.testing.assert_allclose(report["train"]["weights"], alone["weights"], rtol=0, atol=1e-6)


def test_a_run_saved_on_two_processes_resumes_on_four(four, alone):
    assert_shares(four, "train", alone["batches"][machines.SAVED_AFTER :])
    assert_decodes_only_its_rows(four, "train")


@pytest.mark.parametrize(
    ("name", "way", "places"),
    [
        ("deferred", "deferred", None),
        ("interleaved", "deferred", [[0, 1, 4, 5], [2, 3, 6, 7]]),
        ("replicated", "eager", [list(range(BATCH))] * 2),
    ],
)
def test_a_users_dataset_is_called_for_the_rows_that_the_mesh_gives_the_process(name, way, places, two, root):
    assert_shares(two, name, machines.own_dataset(way, root)["batches"], places)
    assert_decodes_only_its_rows(two, name)


def test_stacked_views_stay_with_their_samples(two, root):
    assert_shares(two, "views", machines.own_dataset("views", root)["batches"])


def test_a_pipeline_is_shared_and_resumes_on_more_processes(two, four, root):
    pipeline = machines.make_pipeline(root)
    assert_shares(two, "pipeline", machines.watched(pipeline)["batches"])
    assert_shares(four, "pipeline", machines.watched(pipeline)["batches"][1:])
    assert_decodes_only_its_rows(two + four, "pipeline")


def test_shards_give_a_folders_batches_and_each_process_reads_its_share(two, alone):
    assert_shares(two, "shards", alone["batches"][:3])
    # With the 4 samples that pad the last batch, each has 12 of 20.
    assert all(0.55 < report["shards"]["share"] < 0.65 for report in two)


def test_each_process_downloads_only_its_own_blocks(two):
    batches = [batch for report in two for batch in report["remote"]["batches"]]
    seen = [labels[at] for _, (_, labels), (_, valid) in batches for at in labels if valid[at]]
    assert sorted(seen) == list(range(COUNT))
    assert all(report["remote"]["share"] < 0.6 for report in two)


def whole(parts):
    """A global batch's arrays, from what each process holds of it."""
    return [
        np.array([row for _, rows in arrays for _, row in sorted(rows.items())])
        for arrays in zip(*parts, strict=True)
    ]


def global_batches(reports, name):
    return list(map(whole, zip(*(report[name]["batches"] for report in reports), strict=True)))


@pytest.mark.parametrize("way", ["whole", "deferred"])
def test_processes_that_skip_keep_their_shapes_and_steps(way, two, root):
    first, last = global_batches(two, f"dirty {way}")
    assert [first[1].tolist(), last[1].tolist()] == [[0, 2, 2, 0, 0, 0, 0, 0], [16, 17, 18, 16] * 2]
    assert [np.flatnonzero(valid).tolist() for _, _, valid in (first, last)] == [[0, 2], [0, 1, 2]]
    assert {index for report in two for index in report[f"dirty {way}"]["skipped"]} == set(machines.BAD)
    clean = next(iter(make_loader(make_dataset(way, root), shuffle=False)))[0]
    np.testing.assert_array_equal(first[0][[0, 2]], np.asarray(clean)[[0, 2]])
    assert len(np.unique(first[0], axis=0)) == BATCH


def test_what_is_skipped_and_filled_is_the_same_on_more_processes(two, four):
    expected = global_batches(two, "dirty whole")
    np.testing.assert_equal(global_batches(four, "dirty whole"), expected)
    np.testing.assert_equal(global_batches(four, "dirty resumed"), expected[1:])


def test_processes_go_on_from_where_one_that_skipped_has_stopped(two):
    ((samples, valid),) = map(whole, zip(*(report["after one"] for report in two), strict=True))
    assert (len(samples), samples[valid].tolist()) == (BATCH, list(range(9, 16)))


def test_buckets_are_evened_out_and_each_process_keeps_to_its_blocks(two):
    batches = [indices for (indices,) in global_batches(two, "buckets")]
    assert set(np.concatenate(batches)) == set(range(101)) and all(np.ptp(each % 2) == 0 for each in batches)
    first, second = (report["buckets"]["blocks"] for report in two)
    assert len(first & second) <= len(first | second) / 4


def test_a_scan_sees_the_global_batches(two):
    assert [report["scan"].tolist() for report in two] == [machines.scanned().tolist()] * 2


def test_a_loaders_pipeline_keeps_the_processes_in_step(two, root):
    assert_shares(two, "to_native", machines.converted(root)["batches"])
    sampler = SubsetRandomSampler(range(16))
    loader = make_loader(make_dataset("whole", root), shuffle=None, sampler=sampler, pad_last=False)
    assert_shares(two, "sampled", list(map(machines.held, loader)))


def test_without_sharding_a_distributed_sampler_takes_its_rank_from_jax(two):
    assert [report["sampler"] for report in two] == [
        [list(DistributedSampler(range(9), 2, r))] for r in (0, 1)
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("length", r"same dataset length, but theirs are \[16, 24\]"),
        ("batch_size", r"same batch_size, but theirs are \[4, 8\]"),
        ("steps", r"same number of batches, but theirs are \[1, 2\]"),
        ("order", "orders disagree"),
        ("drifting", "orders disagree"),
        ("late", "orders disagree"),
        ("late in a pipeline", "orders disagree"),
        ("scanned order", "orders disagree"),
        ("shared draws", "^accepted$"),
        ("resume", r"resume after, but theirs are \[0, 8\]"),
        ("iterable", "must keep in step"),
        ("in_order", "must keep in step"),
        ("ragged", r"lengths are \[4, 8\]"),
        ("padded", "pad to one fixed shape"),
        ("padded alike", "^accepted$"),
        ("source", r"same length, but theirs are \[8, 16\]"),
        ("stream", "needs a source of samples"),
        ("like_torch", "like_torch=True"),
    ],
)
def test_every_process_refuses_what_would_put_them_out_of_step(name, message, two):
    for report in two:
        assert re.search(message, report["refusals"][name])


def test_a_mesh_that_leaves_out_a_process_is_refused(four):
    assert all("processes [1, 2], out of 4" in report["refusals"]["some"] for report in four)


def test_a_failure_kills_the_processes_that_are_left():
    script = (
        "import os, time; child = os.fork(); print(child, flush=True) if child else time.sleep(600); exit(3)"
    )
    with pytest.raises(AssertionError, match="exit code is 3") as failure:
        run_alone(["-c", script])
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(str(failure.value).splitlines()[1]))
        assert any(child.status() == psutil.STATUS_ZOMBIE or time.sleep(0.1) for _ in range(600))
