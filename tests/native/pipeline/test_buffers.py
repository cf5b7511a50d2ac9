"""Memory is used again, yet a held batch never changes. This rests on observed XLA behaviour."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from native import BrightnessOperator, MemorySource, Pipeline, host
from native._pipeline import workspace
from native._pipeline.outputs import OutputPool

SHAPE = (2, 512, 256)
COUNT = 12
IMAGES = np.arange(COUNT, dtype=np.float32).repeat(np.prod(SHAPE)).reshape(-1, *SHAPE[1:])
STAGES = {
    "computed": lambda: [BrightnessOperator(0.0)],
    "passed through": lambda: [lambda batch: batch],
    "no stage": list,
}
each_route = pytest.mark.parametrize("stages", STAGES.values(), ids=STAGES)
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="outputs are reused only on a CPU")


@pytest.fixture(autouse=True)
def a_megabyte_is_large(monkeypatch):
    monkeypatch.setattr("native._pipeline.outputs._LARGE", 1 << 20)


def large(stages):
    return Pipeline(MemorySource({"image": IMAGES}), stages(), SHAPE[0])


def assert_intact(arrays, numbers=range(COUNT)):
    assert [(float(array.min()), float(array.max())) for array in arrays] == [(n, n) for n in numbers]


@each_route
@pytest.mark.parametrize(
    "keep",
    [
        lambda image: image,
        np.asarray,
        lambda image: np.asarray(image)[1, ::2].T,
        lambda image: jax.device_put(image),
        lambda image: image.addressable_data(0),
        jax.jit(lambda image: image),
        jax.jit(lambda image: image.reshape(-1), donate_argnums=0),
        pytest.param(np.from_dlpack, marks=on_cpu),
    ],
    ids=["array", "numpy", "view", "device_put", "shard", "jit", "donated", "dlpack"],
)
def test_what_is_kept_of_a_batch_never_changes(stages, keep):
    pipeline = large(stages)
    kept = [keep(batch["image"]) for batch in pipeline]
    for _ in pipeline:
        pass
    del pipeline
    assert_intact(kept)


@each_route
def test_two_iterators_do_not_disturb_each_other(stages):
    pipeline = large(stages)
    pairs = zip(iter(pipeline), iter(pipeline), strict=True)
    assert_intact([second["image"] for _, second in pairs])


@each_route
def test_a_donating_step_changes_neither_later_batches_nor_the_source(stages):
    step = jax.jit(lambda image: image + 100, donate_argnums=0)
    assert_intact([step(batch["image"]) for batch in large(stages)], range(100, 100 + COUNT))
    assert_intact(IMAGES.reshape(COUNT, -1))


@each_route
def test_work_that_is_still_running_reads_the_right_batch(stages):
    slow = jax.jit(lambda image: jax.lax.fori_loop(0, 40, lambda _, x: jnp.minimum(x + 1, image), image))
    assert_intact([slow(batch["image"]) for batch in large(stages)])


def test_arrays_that_belong_to_the_user_are_never_donated():
    class Table(nnx.Module):
        def __init__(self):
            self.table = nnx.Variable(jnp.full(SHAPE, -1.0))

        def __call__(self, batch):
            return {**batch, "again": batch["image"], "table": self.table[...]}

    for asarray in (np.array, jnp.array):
        table = asarray(IMAGES)
        assert_intact([batch["again"] for batch in Pipeline(MemorySource({"image": table}), [Table()], 2)])
        assert_intact(table.reshape(COUNT, -1))
        given, stage = [{"image": asarray(image)} for image in IMAGES.reshape(COUNT, *SHAPE)], Table()
        assert_intact([batch["again"] for batch in Pipeline(iter(given), [stage])])
        assert_intact([batch["image"] for batch in given])
        assert_intact([stage.table[...]], [-1])


@pytest.mark.parametrize("dtype", [bool, jnp.bfloat16, np.uint8, np.complex64])
def test_large_outputs_keep_their_dtype(dtype):
    stage = lambda batch: jnp.tile(batch["image"], 4).astype(dtype)  # noqa: E731
    for number, image in enumerate(itertools.islice(large(lambda: [stage]), 4)):
        assert image.dtype == dtype and (np.asarray(image) == np.array(number).astype(dtype)).all()


def test_a_large_output_of_keys_works():
    keys = large(lambda: [lambda batch: jax.random.split(jax.random.key(0), 1 << 17)]).step()
    assert keys[5] == jax.random.split(jax.random.key(0), 1 << 17)[5]


@on_cpu
def test_a_dropped_batchs_memory_is_written_again(monkeypatch):
    # The allocator may hand back a freed address by itself, so each output is matched with the array donated.
    donated, spare = [], OutputPool.spare

    def watched(pool, spec):
        array = spare(pool, spec)
        donated.append(array.unsafe_buffer_pointer())
        return array

    monkeypatch.setattr(OutputPool, "spare", watched)
    addresses, decoys = [], []
    for batch in large(STAGES["computed"]):
        addresses.append(batch["image"].unsafe_buffer_pointer())
        decoys.append(jnp.zeros(SHAPE))
    assert addresses == donated
    assert len(set(addresses)) <= 3


def test_the_pool_reuses_memory_only_when_every_view_is_gone():
    pool = host.BufferPool()
    array = pool.take(SHAPE, np.float32)
    address, view = array.ctypes.data, array[1, 2:].T[0]
    assert address % 64 == 0
    del array
    other = pool.take(SHAPE, np.float32)
    assert other.ctypes.data != address
    del view
    assert pool.take((100, 1000), np.int32).ctypes.data != address, "It would hold over twice its size."
    smaller = pool.take((200, 1000), np.int32)
    assert smaller.ctypes.data == address


def test_the_pool_does_not_reuse_memory_that_jax_holds():
    pool = host.BufferPool()
    kept = []
    for number in range(COUNT):
        array = pool.take(SHAPE, np.float32)
        array[...] = number
        kept.append(jax.device_put(array))
    assert_intact(kept)


def test_outputs_of_a_shape_that_is_no_longer_asked_for_are_freed():
    pool = OutputPool()
    for length in range(1, 41):
        pool._give_back(pool.spare(jax.ShapeDtypeStruct((length, 8), np.float32)))
    assert sorted(len(array) for array in pool._free) == list(range(25, 41))


def test_the_programs_that_have_gone_unused_for_longest_are_dropped(monkeypatch):
    monkeypatch.setattr(workspace, "_programs", {})
    for key in range(200):
        workspace.keep_program("in use", object).use()
        workspace.keep_program(key, object)
    assert set(workspace._programs) == {"in use", *range(137, 200)}
