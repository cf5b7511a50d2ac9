"""Checks that need four devices. test_devices.py runs this file in a process that has them."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import datarax_compat
import native
from datarax_compat import DataLoader
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import BatchSampler, DistributedSampler, IterableDataset, default_collate
from native._pipeline import engine
from native._pipeline.program import Program
from tests.distributed.samples import BATCH, COUNT, make_dataset, make_loader
from tests.executors import AtOnce

COLLECTIVES = r"all-gather|all-reduce|all-to-all|collective-\w+|reduce-scatter"


def sharding(shape=(4,), axes="data", kind=AxisType.Auto):
    mesh = jax.make_mesh(shape, ("data", "model")[: len(shape)], (kind,) * len(shape))
    return NamedSharding(mesh, PartitionSpec(axes))


LAYOUTS = {
    "auto": sharding(),
    "explicit": sharding(kind=AxisType.Explicit),
    "2-D": sharding((2, 2), "model"),
}


@pytest.fixture
def programs(monkeypatch):
    """For each program that has run, a function that gives its compiled text."""
    found, run = {}, Program._run

    def noted(self, batch, words):
        compiled = self._compiled_for(self._holders, batch, words)[0]
        found[self] = lambda: compiled.plain.lower(self._holders, batch, words).compile().as_text()
        return run(self, batch, words)

    monkeypatch.setattr(Program, "_run", noted)
    return found


@functools.cache
def on_one_device(way, root):
    return list(make_loader(make_dataset(way, root)))


def assert_sharded(batches, expected, placement):
    batches = list(batches)
    assert len(batches) == len(expected) > 0
    for ours, theirs in zip(jax.tree.leaves(batches), jax.tree.leaves(expected), strict=True):
        assert ours.sharding == placement
        np.testing.assert_array_equal(ours, theirs, strict=True)


def collectives_in(programs):
    assert programs
    return {name for text in programs.values() for name in re.findall(COLLECTIVES, text())}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("way", ["whole", "deferred", "views", "eager"])
def test_each_device_finishes_its_own_shard_of_the_one_device_batch(way, layout, root, programs):
    expected = on_one_device(way, root)
    programs.clear()
    loader = make_loader(make_dataset(way, root), sharding=LAYOUTS[layout])
    assert_sharded(loader, expected, LAYOUTS[layout])
    assert [int(valid.sum()) for *_, valid in expected] == [BATCH, BATCH, COUNT % BATCH]
    if way != "eager":
        assert {program._sharding for program in programs} == {LAYOUTS[layout]}
        assert collectives_in(programs) == set()


def test_workers_give_the_same_shards(root):
    loader = make_loader(make_dataset("deferred", root), sharding=sharding(), num_workers=2)
    assert_sharded(loader, on_one_device("deferred", root), sharding())
    assert (loader.dataset.loaded, loader.explain().way) == ([], "deferred")


@pytest.mark.parametrize("way", ["whole", "views", "eager"])
def test_a_loader_runs_inside_set_mesh(way, root):
    expected, placement = on_one_device(way, root), LAYOUTS["explicit"]
    with jax.set_mesh(placement.mesh):
        batches = list(make_loader(make_dataset(way, root), sharding=placement))
    assert_sharded(batches, expected, placement)


def test_branches_and_warps_need_no_collective(root, programs):
    steps = T.RandomApply([T.ColorJitter(0.4, 0.4)]), T.RandomChoice([T.RandomRotation(20), T.RandomInvert()])
    options = {"channels_last": True, "dtype": jnp.bfloat16}
    expected = list(make_loader(make_dataset("whole", root, *steps), **options))
    programs.clear()
    loader = make_loader(make_dataset("whole", root, *steps), sharding=sharding(), **options)
    assert_sharded(loader, expected, sharding())
    assert collectives_in(programs) == set()


def test_a_batch_operator_mixes_across_shards_as_on_one_device(programs):
    source = native.MemorySource(
        {"image": np.random.default_rng(0).random((8, 4, 4, 3)), "label": np.arange(8)}
    )
    expected = list(native.Pipeline(source, [native.MixUp(num_classes=8)], 8))
    programs.clear()
    pipeline = native.Pipeline(source, [native.MixUp(num_classes=8)], 8, sharding=sharding())
    assert_sharded(pipeline, expected, sharding())
    assert collectives_in(programs)


def test_a_run_on_one_device_resumes_on_four(root):
    single = make_loader(make_dataset("whole", root))
    next(iter(single))
    expected = on_one_device("whole", root)[1:]
    loader = make_loader(make_dataset("whole", root), seed=1, sharding=sharding())
    loader.load_state_dict(single.state_dict())
    assert_sharded(loader, expected, sharding())


class Numbers(IterableDataset):
    def __iter__(self):
        return iter(range(10))


@pytest.mark.parametrize("dataset", [range(10), Numbers()])
def test_an_uneven_last_batch_needs_pad_last_or_drop_last(dataset):
    with pytest.raises(ValueError, match=r"pad_last=True.*drop_last=True"):
        DataLoader(dataset, 8, sharding=sharding())
    assert_sharded(DataLoader(dataset, 8, drop_last=True, sharding=sharding()), [jnp.arange(8)], sharding())
    values, valid = list(DataLoader(dataset, 8, pad_last=True, sharding=sharding()))[1]
    assert np.asarray(values)[np.asarray(valid)].tolist() == [8, 9]


@pytest.mark.filterwarnings("ignore:Skipped sample")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_short_last_batch_is_padded_after_samples_are_skipped(workers):
    dataset = {index: index for index in range(19) if index not in (3, 17)}
    options = {"pad_last": True, "sharding": sharding(), "on_error": "skip", "num_workers": workers}
    batches = list(DataLoader(dataset, 8, sampler=range(19), **options))
    assert all(array.sharding == sharding() for batch in batches for array in batch)
    assert [value for values, valid in batches for value in np.asarray(values)[np.asarray(valid)]] == [
        *dataset
    ]


def test_a_short_last_batch_that_the_devices_divide_needs_neither():
    loader = DataLoader(range(12), 8, sharding=sharding())
    assert [batch.addressable_data(0).shape for batch in loader] == [(2,), (1,)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_size": 6}, ValueError, "4 ways.*6 samples"),
        ({"batch_size": None}, ValueError, "needs a batch_size"),
        ({"batch_size": 4, "sampler": DistributedSampler(range(24))}, ValueError, "DistributedSampler"),
        ({"batch_sampler": BatchSampler(DistributedSampler(range(24)), 4, True)}, ValueError, "Distributed"),
        ({"batch_size": 4, "on_error": "skip"}, ValueError, "pad_last"),
        ({"batch_size": 4, "sharding": jax.devices()[0]}, TypeError, "must be a NamedSharding"),
        ({"sharding": sharding().update(spec=PartitionSpec(None, "data"))}, TypeError, "only the batch axis"),
    ],
)
def test_what_can_not_be_split_is_refused_at_construction(options, error, message):
    with pytest.raises(error, match=message):
        DataLoader(range(24), **{"sharding": sharding(), **options})


def test_a_batch_samplers_uneven_batch_is_refused_when_it_comes():
    batches = iter(DataLoader(range(8), batch_sampler=[[0, 1, 2, 3], [4, 5]], sharding=sharding()))
    assert next(batches).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"4 ways.*2 samples"):
        next(batches)


def test_an_unstacked_tensor_is_refused_by_name():
    loader = DataLoader([datarax_compat.zeros(3, 2, 2)] * 4, 4, collate_fn=list, sharding=sharding())
    with pytest.raises(ValueError, match=r"batch\[0\] has the shape \(3, 2, 2\)"):
        next(iter(loader))


@pytest.mark.parametrize("layout", ["auto", "explicit"])
def test_a_collate_functions_cutmix_mixes_across_the_shards(root, layout):
    mix = v2.CutMix(num_classes=COUNT)

    def batches(**options):
        dataset = make_dataset("whole", root)
        return make_loader(dataset, collate_fn=lambda samples: mix(*default_collate(samples)), **options)

    assert_sharded(list(batches(sharding=LAYOUTS[layout])), list(batches()), LAYOUTS[layout])


@pytest.mark.parametrize("layout", ["auto", "explicit"])
def test_images_that_go_ahead_to_accelerators_give_the_same_batches(root, monkeypatch, layout):
    expected = on_one_device("whole", root)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(engine, "ThreadPool", lambda count: AtOnce())
    loader = make_loader(make_dataset("whole", root), sharding=LAYOUTS[layout])
    assert_sharded(loader, expected, LAYOUTS[layout])
