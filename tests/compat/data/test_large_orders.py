"""The samplers for large runs: blocks, mixtures and buckets, across ranks and checkpoints."""

import collections
import itertools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from datarax_compat import datasets, transforms
from datarax_compat.utils.data import (
    BlockShuffleSampler,
    BucketSampler,
    ConcatDataset,
    DataLoader,
    MixtureSampler,
    Subset,
)
from native._sources.shards import shard
from tests.compat.datasets.test_shards import WINDOW, one_device
from tests.native.sources.shards.server import server  # noqa: F401
from tests.native.sources.shards.writers import WRITERS, write_shards

STORED = json.loads(Path(__file__).with_name("large_orders.json").read_text())
BUCKETS = [(8, 16), (12, 12), (16, 8)]


def open_shards(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard, "BLOCK_BYTES", 8192)
        shards = datasets.Shards(write_shards(folder, "tar", (50, 51)), "jpg", "cls", offsets_dir=folder)
        BlockShuffleSampler(shards)
    return shards


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return open_shards(tmp_path_factory.mktemp("shards"))


def mixture(lengths, weights, *arguments, **options):
    return MixtureSampler(ConcatDataset(list(map(range, lengths))), weights, *arguments, **options)


def sizes_of(count):
    return np.random.default_rng(0).integers(10, 40, (count, 2))


def bucketed(dataset, batch_size=4, **options):
    return BucketSampler(dataset, BUCKETS, batch_size, image_sizes=sizes_of(len(dataset)), **options)


def makers(shards):
    """Each sampler, as a function of the ranks' options."""
    both = ConcatDataset([shards, Subset(shards, range(30))])
    return {
        "blocks": lambda **ranks: BlockShuffleSampler(both, WINDOW, seed=3, **ranks),
        "mixture": lambda **ranks: MixtureSampler(both, [2, 1], 96, **ranks),
        "mixed blocks": lambda **ranks: MixtureSampler(both, [2, 1], 96, window=WINDOW, **ranks),
        "buckets": lambda **ranks: bucketed(both, 12 // ranks.get("num_replicas", 1), **ranks),
        "bucketed blocks": lambda **ranks: bucketed(
            both,
            12 // ranks.get("num_replicas", 1),
            sampler=BlockShuffleSampler(both, WINDOW, seed=3),
            **ranks,
        ),
        "mixed buckets": lambda **ranks: bucketed(
            both,
            12 // ranks.get("num_replicas", 1),
            sampler=MixtureSampler(both, [2, 1], 96, window=WINDOW),
            **ranks,
        ),
    }


def together(samplers, count=None):
    """The indices that the ranks give in `count` steps, or until the end, in the order of their places."""
    steps = zip(*(itertools.islice(sampler, count) for sampler in samplers), strict=True)
    return [int(index) for step in steps for index in np.array(step).T.ravel()]


def ranks_of(make, count):
    return [make(num_replicas=count, rank=rank) for rank in range(count)]


@pytest.mark.parametrize("name", STORED["blocks"])
def test_the_block_order_is_that_of_the_last_release(shards, name):
    dataset = Subset(shards, range(100, 0, -3)) if "subset" in name else shards
    ranks = {"num_replicas": 3, "rank": 2} if "rank" in name else {}
    assert list(BlockShuffleSampler(dataset, WINDOW, seed=5, **ranks)) == STORED["blocks"][name]


@pytest.mark.parametrize("name", STORED["states"])
def test_a_state_of_version_1_resumes(shards, name):
    state, following = STORED["states"][name]
    (sampler := makers(shards)[name]()).load_state_dict(state)
    assert together([sampler], 3) == following


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 300), st.integers(0, 9)), min_size=1, max_size=4).filter(
        lambda parts: any(weight for _, weight in parts)
    ),
    st.integers(40, 1500),
)
def test_a_mixture_has_exact_shares_and_uses_a_part_up_before_it_repeats(parts, count):
    lengths, weights = zip(*parts, strict=True)
    sampler, starts = mixture(lengths, weights, count), np.cumsum([0, *lengths])
    epochs = np.array([list(sampler) for _ in range(3)])
    assert epochs.shape == (3, len(sampler)) == (3, count)
    for start, length, weight in zip(starts, lengths, weights, strict=False):
        is_own = (start <= epochs) & (epochs < start + length)
        assert (abs(is_own.sum(axis=1) - count * weight / sum(weights)) < 1).all()
        assert (abs(is_own.cumsum(axis=1) - np.arange(count) * weight / sum(weights)) < 24).all()
        passes = np.split(drawn := epochs[is_own], range(length, len(drawn), length))
        assert all(len(set(each)) == len(each) for each in passes)
    sampler.set_epoch(1)
    assert list(sampler) == list(sampler) == epochs[1].tolist()
    (resumed := mixture(lengths, weights, count)).load_state_dict(sampler.state_dict())
    assert list(resumed) == epochs[2].tolist()


def test_a_part_is_shuffled_evenly_and_anew_and_every_rank_meets_every_part():
    places = np.array(list(mixture([10], [1], 20_000))).reshape(-1, 10)
    counts = np.array([np.bincount(column) for column in places.T])
    assert abs(counts - 200).max() < 60
    assert list(mixture([50], [1], seed=1)) != list(mixture([50], [1]))
    for sampler in ranks_of(lambda **ranks: mixture([500, 500], [1, 1], **ranks), 2):
        assert 200 < sum(index < 500 for index in sampler) < 300


@pytest.mark.parametrize(
    "name", ["blocks", "mixture", "mixed blocks", "buckets", "bucketed blocks", "mixed buckets"]
)
@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 3), (3, 1)])
def test_any_number_of_ranks_goes_on_from_any_step(shards, name, before, after):
    make = makers(shards)[name]
    whole = ranks_of(make, before)
    steps, epochs = len(whole[0]), []
    for epoch in range(2):
        [sampler.set_epoch(epoch) for sampler in whole]
        epochs.append(together(whole))
    for step in sorted({0, 1, steps // 2, steps - 2, steps - 1, steps}):
        first, second = ranks_of(make, before), ranks_of(make, after)
        seen = together(first, step)
        state = json.loads(json.dumps(first[-1].state_dict()))
        assert state == first[0].state_dict()
        for sampler in second:
            sampler.load_state_dict(state)
            sampler.set_epoch(0)
        seen += together(second)
        if before == after:
            assert seen == epochs[0]
        elif "bucket" in name:
            # Short batches are evened out differently.
            assert set(seen) == set(epochs[0]) and abs(len(seen) - len(epochs[0])) <= 2 * len(BUCKETS)
        elif step:
            assert seen[: len(epochs[0])] == epochs[0] and len(seen) - len(epochs[0]) < after
        if "mix" in name and step:
            [sampler.set_epoch(1) for sampler in second]
            assert set(together(second)) == set(epochs[1])


@pytest.mark.parametrize("window", [None, WINDOW])
def test_the_weights_may_change_at_a_checkpoint(shards, window):
    def make(weights, state=None):
        sampler = MixtureSampler(ConcatDataset([shards, shards]), weights, 100, window=window)
        if state:
            sampler.load_state_dict(json.loads(json.dumps(state)))
        return sampler

    old = make([1, 1])
    seen = list(old) + list(itertools.islice(old, 20))
    new = make([1, 3], old.state_dict())
    rest = list(itertools.islice(new, 30))
    new = make([1, 3], new.state_dict())
    rest += list(new)
    later = list(new) + list(new)
    assert [sum(index > 100 for index in part) for part in (rest, later)] == [60, 150]
    for part in (0, 1):
        drawn = [index for index in seen + rest + later if index // 101 == part]
        assert len(set(drawn[:101])) == 101 and len(set(drawn[101:202])) == len(drawn[101:202])


def test_ranks_of_a_mixture_keep_to_blocks_of_their_own(shards):
    def make(**options):
        return MixtureSampler(ConcatDataset([shards, range(40)]), [96, 32], 128, window=WINDOW, **options)

    (sharded := make(num_replicas=2)).set_epoch(0)
    batches = np.array(list(DataLoader(range(141), 8, sampler=sharded, sharding=one_device()).batch_sampler))
    for shares in (list(map(list, ranks_of(make, 2))), [batches[:, :4].ravel(), batches[:, 4:].ravel()]):
        assert len({*shares[0], *shares[1]}) == 128
        blocks = [set(shards._source._blocks_of(np.array([n for n in share if n < 101]))) for share in shares]
        assert len(blocks[0] & blocks[1]) <= 1


def test_numpys_integers_are_counts_too(shards):
    def states(whole):
        ranks = {"num_replicas": whole(2), "rank": whole(1)}
        mixed = MixtureSampler(ConcatDataset([shards]), [1], whole(8), window=whole(WINDOW), **ranks)
        blocks = BlockShuffleSampler(shards, whole(WINDOW), **ranks)
        samplers = mixed, blocks, bucketed(shards, whole(4), **ranks)
        return json.dumps([(next(iter(each)), each.state_dict()) for each in samplers])

    assert states(np.int64) == states(int)


def test_a_billion_samples_take_no_memory():
    tracemalloc.start()
    try:
        sampler = mixture([7 * 10**8, 3 * 10**8], [0.7, 0.3], num_replicas=64, rank=63)
        sampler.load_state_dict(sampler.state_dict() | {"position": 10**9 - 64 * 2000})
        indices = list(iter(sampler))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(set(indices)) == 2000 and max(indices) < 10**9 and peak < 20e6


@pytest.mark.parametrize(("by", "expected"), [("aspect", [0, 0, 2, 2]), ("size", [0, 1, 2, 2])])
def test_a_sample_goes_in_the_nearest_bucket_by_its_header_if_need_be(by, expected, tmp_path):
    Image.new("RGB", (28, 10)).save(path := tmp_path / "wide.png")
    dataset = type("Files", (list,), {"samples": [(path, 0)] * 4})(range(4))
    buckets, sizes = [(10, 10), (100, 100), (10, 30)], [(12, 11), (90, 99), (9, 25), (np.nan, 0)]
    sampler = BucketSampler(dataset, buckets, 1, image_sizes=sizes, by=by)
    assert [buckets.index(sampler.size_of(index)) for index in range(4)] == expected


@pytest.mark.parametrize("drop_last", [False, True])
def test_buckets_give_each_sample_once_and_ranks_the_same_shapes(shards, drop_last):
    for inner in (lambda: None, lambda: BlockShuffleSampler(shards, WINDOW, seed=0)):
        sampler = bucketed(shards, sampler=inner(), drop_last=drop_last)
        count, batches = len(sampler), list(iter(sampler))
        assert count == len(batches) and all(len(set(map(sampler.size_of, batch))) == 1 for batch in batches)
        seen = collections.Counter(itertools.chain(*batches))
        assert max(seen.values()) == 1 and (len(seen) == 4 * count if drop_last else len(seen) == 101)
    ranks = ranks_of(lambda **ranks: bucketed(shards, drop_last=drop_last, **ranks), 3)
    shapes = [[(len(batch), sampler.size_of(batch[0])) for batch in sampler] for sampler in ranks]
    assert shapes[0] == shapes[1] == shapes[2] and len(shapes[0]) == len(ranks[0])
    mixed = makers(shards)["mixed buckets"]()
    assert [len(mixed) == len(list(iter(mixed))) for _ in range(4)] == [True] * 4


@pytest.mark.parametrize("is_mixed", [False, True])
def test_ranks_of_buckets_keep_to_blocks_of_their_own(server, monkeypatch, is_mixed):  # noqa: F811
    monkeypatch.setattr(shard, "BLOCK_BYTES", 1 << 16)
    rows = [{"cls": n, "jpg": bytes(3000)} for n in range(1200)]
    (server.folder / "a.tar").write_bytes(content := WRITERS["tar"](rows))
    seen, shapes = [], []
    for rank in range(3):
        options = {"offsets_dir": server.folder, "cache_limit": len(content) // 2}
        shards = datasets.Shards(server.url + "a.tar", None, "jpg", **options)
        mixed = MixtureSampler(ConcatDataset([shards]), [1], window=1 << 18)
        inner = mixed if is_mixed else BlockShuffleSampler(shards, 1 << 18, seed=0)
        sampler = bucketed(shards, 16, sampler=inner, num_replicas=3, rank=rank)
        server.sent.clear()
        batches = [[index for index in batch if shards[index]] for batch in sampler]
        assert sum(server.sent) < 0.4 * len(content) and len(batches) == len(sampler)
        shapes.append([(len(batch), *set(map(sampler.size_of, batch))) for batch in batches])
        seen += itertools.chain(*batches)
    assert shapes[0] == shapes[1] == shapes[2] and set(seen) == set(range(1200)) and len(seen) <= 1206


def test_sizes_come_from_headers_and_the_transform_gets_its_buckets(tmp_path, shards):
    for n, size in enumerate([(10, 30), (30, 10), (11, 29)]):
        (tmp_path / str(n)).mkdir()
        Image.new("RGB", size).save(tmp_path / f"{n}/a.png")
    dataset = ConcatDataset([datasets.ImageFolder(tmp_path), Subset(shards, [5])])
    sampler = BucketSampler(dataset, BUCKETS, 2)
    resized = sampler.with_transform(
        lambda size: transforms.Compose([transforms.Resize(size), transforms.ToTensor()])
    )
    batches = {
        images.shape: sorted(labels.tolist()) for images, labels in DataLoader(resized, batch_sampler=sampler)
    }
    assert batches == {(2, 3, 16, 8): [0, 2], (1, 3, 8, 16): [1], (1, 3, 12, 12): [5]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MixtureSampler(range(3), [1]), "must be a ConcatDataset"),
        (lambda: mixture([3, 3], [1]), "one number for each of the 2 parts"),
        (lambda: mixture([3, 3], [1, -1]), "not negative"),
        (lambda: mixture([3, 0], [1, 1]), "Part 1 is empty"),
        (lambda: mixture([3, 3], [1, 1e-9]), "Part 1 would never be drawn"),
        (lambda: mixture([3], [1], window=9), "there are none"),
        (
            lambda: mixture([3], [1]).load_state_dict(mixture([4], [1], 3).state_dict()),
            r"was \[4\], and is now \[3\]",
        ),
        (lambda: mixture([3], [1]).load_state_dict({"version": 2}), "has version 2"),
        (lambda: mixture([3], [1]).load_state_dict({}), "not what MixtureSampler.state_dict"),
        (lambda: bucketed(range(9)).load_state_dict(bucketed(range(8)).state_dict()), "samples' buckets"),
        (lambda: BucketSampler(range(3), BUCKETS, 2), "Pass each sample's"),
        (lambda: BucketSampler(range(3), [224], 2), "list of .height, width"),
        (lambda: BucketSampler(range(3), BUCKETS, 2, image_sizes=[(1, 1)]), "each of the 3 samples"),
        (lambda: bucketed(range(3), sampler=range(3)), "must be a MixtureSampler or"),
        (lambda: bucketed(range(3), sampler=mixture([3], [1], num_replicas=2, rank=0)), "not to its sampler"),
        (
            lambda: DataLoader(
                range(3), batch_sampler=bucketed(range(3), num_replicas=2, rank=0), sharding=one_device()
            ),
            "split the data again",
        ),
    ],
)
def test_bad_arguments_and_states_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
