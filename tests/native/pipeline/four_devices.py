"""Checks that need four devices. test_sharding.py runs this file in a process that has them."""

import contextlib

import jax
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import native
from datarax_compat import manual_seed, ops
from datarax_compat.transforms import v2
from tests.native.core.toys import Count, assert_close, assert_same, make_batch, make_pipeline, record_draw

DRAW = record_draw()


def sharding(shape=(4,), axes="data", kind=AxisType.Auto):
    names = ("data", "model")[: len(shape)]
    mesh = jax.make_mesh(shape, names, (kind,) * len(shape), devices=jax.devices()[: np.prod(shape)])
    return NamedSharding(mesh, PartitionSpec(axes))


def build(**options):
    mix = native.weighted_parallel([native.NoiseOperator(1), native.RandomVerticalFlip()], learnable=True)
    choice = native.random_choice(
        [mix, native.RandomOrder([native.ContrastOperator(2), native.NoiseOperator(1)])]
    )
    return make_pipeline([choice, DRAW, Count()], 16, 8, shuffle=True, **options)


@pytest.fixture(scope="module")
def expected():
    return list(build())


@pytest.mark.parametrize(
    "layout", [{}, {"shape": (2, 2)}, {"shape": (2, 2), "axes": ("data", "model"), "kind": AxisType.Explicit}]
)
def test_draws_ignore_the_devices(layout, expected):
    placement = sharding(**layout)
    for batch, reference in zip(build(sharding=placement), expected, strict=True):
        assert all(leaf.sharding == placement for leaf in batch.values())
        assert_same(batch["draw"], reference["draw"])
        assert_close(batch["image"], reference["image"])


def test_a_sharded_scan_resumes_from_one_device(expected):
    single, sharded = build(), build(sharding=sharding())
    single.step()
    sharded.load_state_dict(single.state_dict())
    assert_close(sharded.scan(lambda batch: batch["image"])[0], expected[1]["image"])


def test_a_pipeline_runs_inside_set_mesh():
    placement = sharding(kind=AxisType.Explicit)
    operator = native.random_apply([native.NoiseOperator(1)])
    reference = make_pipeline([operator], 8).step()["image"]
    with jax.set_mesh(placement.mesh):
        stepped, scanning = (make_pipeline([operator, Count()], 8, sharding=placement) for _ in range(2))
        image = stepped.step()["image"]
        scanned = scanning.scan(lambda batch: batch["image"])
        stepped.step()
    assert stepped.state_dict() == scanning.state_dict()
    assert image.sharding == placement
    assert_close(image, reference)
    assert_close(np.asarray(scanned)[0], reference)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_an_operator_takes_a_sharded_batch(kind):
    operator, batch = native.random_apply([native.NoiseOperator(1)]), make_batch(8)
    placement = sharding(kind=kind)
    result = operator(jax.device_put(batch, placement), key=0)["image"]
    assert_close(result, operator(batch, key=0)["image"])


def test_no_stage_and_stacked_views_are_placed_too():
    assert make_pipeline(length=8, sharding=sharding()).step()["image"].sharding == sharding()
    source = native.MemorySource(jax.device_put(make_batch(8)))
    assert native.Pipeline(source, [DRAW], 4, sharding=sharding()).step()["image"].sharding == sharding()
    views = native.parallel([native.NoiseOperator(1)] * 2, "stack")
    image = make_pipeline([views], 8, sharding=sharding()).step()["image"]
    assert image.addressable_data(0).shape == (2, 1, 4, 4, 3)


def test_a_batch_that_the_devices_do_not_divide_is_an_error_at_construction():
    with pytest.raises(ValueError, match=r"4 ways.*2 samples.*drop_last"):
        make_pipeline(sharding=sharding())


def replicated(module, placement):
    nnx.update(module, jax.device_put(nnx.state(module), NamedSharding(placement.mesh, PartitionSpec())))
    return module


@pytest.mark.parametrize("closes_over", [False, True])
def test_replicated_parameters_work_on_an_explicit_mesh_that_is_not_set(closes_over):
    placement = sharding(kind=AxisType.Explicit)
    model = replicated(nnx.Linear(3, 2, rngs=nnx.Rngs(0)), placement)
    shift = replicated(native.BrightnessOperator(nnx.Param(np.float32(1))), placement)
    pipeline = make_pipeline([shift, replicated(Count(), placement)], 8, 8, sharding=placement)
    image = pipeline.step()["image"]
    assert_close(image, make_pipeline([], 8, 8).step()["image"] + 1)
    if closes_over:
        scanned = pipeline.scan(lambda batch: model(batch["image"]).mean())
    else:
        scanned = pipeline.scan(lambda model, batch: model(batch["image"]).mean(), modules=(model,))
    # What a scan leaves behind still goes into a step beside the pipeline's batches.
    step = nnx.jit(lambda model, x, y: model(x).mean() / y[0])
    assert_close(step(model, image + 8, scanned), 1)  # Count has seen 8 samples by then.
    assert pipeline.step()["image"].sharding == placement


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
@pytest.mark.parametrize("is_set", [False, True])
def test_batches_on_an_explicit_mesh_are_mixed_as_on_one_device(name, is_set):
    placement = sharding(kind=AxisType.Explicit)
    batch = {"image": np.random.default_rng(0).random((8, 6, 6, 3), np.float32), "label": np.arange(8)}
    operator, transform = getattr(native, name)(num_classes=8), getattr(v2, name)(num_classes=8)

    def mixes(batch, **options):
        manual_seed(0)
        return (
            operator(batch, key=1),
            jax.jit(operator)(batch, key=jax.random.key(1)),
            transform(batch["image"].transpose(0, 3, 1, 2), batch["label"]),
            native.Pipeline(native.MemorySource(jax.device_get(batch)), [operator], 8, **options).step(),
        )

    expected = mixes(jax.device_put(batch))
    with jax.set_mesh(placement.mesh) if is_set else contextlib.nullcontext():
        found = mixes(jax.device_put(batch, placement), sharding=placement)
    jax.tree.map(assert_close, found, expected)
    assert all(leaf.sharding.spec[0] == "data" for leaf in jax.tree.leaves(found))


@pytest.mark.parametrize("is_set", [False, True])
def test_stages_may_close_over_arrays_on_an_explicit_mesh(is_set):
    placement, seen = sharding(kind=AxisType.Explicit), []

    def stages(table):
        def shift(batch):
            seen.append(jax.typeof(batch["image"]).sharding.spec[0])
            return {**batch, "image": batch["image"] + table[:3]}

        def look_up(batch):
            return {**batch, "image": batch["image"][::-1] * table[batch["label"]].sum()}

        scale = native.ElementOperator(lambda sample, key: {**sample, "image": sample["image"] * table[2]})
        return [shift, look_up, native.random_apply([scale]), Count()]

    table = np.arange(8, dtype=np.float32) / 8
    plain, batch = stages(jax.device_put(table)), make_batch(8)
    expected = [each["image"] for each in make_pipeline(plain, 8, 4)], plain[2](batch, key=0)["image"]
    with jax.set_mesh(placement.mesh) if is_set else contextlib.nullcontext():
        given = stages(jax.device_put(table, placement.update(spec=PartitionSpec())))
        pipeline = make_pipeline(given, 8, 4, sharding=placement)
        first = pipeline.step()["image"]
        assert first.sharding == placement and seen[-1] == "data"
        second = np.asarray(pipeline.scan(lambda batch: batch["image"]))[0]
        called = given[2](jax.device_put(batch, placement), key=0)["image"]
    jax.tree.map(assert_close, ([first, second], called), expected)


def test_transforms_and_nms_take_a_batch_on_an_explicit_mesh():
    placement = sharding(kind=AxisType.Explicit)
    images = np.random.default_rng(0).integers(0, 256, (4, 3, 6, 6), np.uint8)
    chain, results = v2.Compose([v2.Pad(1), v2.RandomErasing(1)]), []
    for device in (None, placement):
        manual_seed(0)
        results.append(chain(jax.device_put(images, device)))
    assert_same(*results)
    assert results[1].sharding.spec[0] == "data"
    boxes = np.float32([[[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 9, 9]]] * 4)
    with jax.set_mesh(placement.mesh):
        kept = jax.jit(jax.vmap(lambda b: ops.nms(b, b[:, 3], 0.5, size=3)))(jax.device_put(boxes, placement))
    assert kept.tolist() == [[2, 1, -1]] * 4


@pytest.mark.parametrize("strategy", ["ExtraLastBatch", "Pad", "PadAndExtraLastBatch"])
def test_batching_takes_rows_that_an_explicit_mesh_splits(strategy):
    placement, seen = sharding(kind=AxisType.Explicit), []
    x = jax.device_put(np.arange(12, dtype=np.float32), placement)

    def double(total, batch, *mask):
        seen.append(jax.typeof(batch).sharding.spec[0])
        return total, 2 * batch

    batches, rest = native.pytree_split_in_batches_with_remainder(x, 8, strategy)
    results = [
        2 * native.pytree_combine_batches(batches, rest),
        native.scan_batched(double, x, 8, None, strategy)[1],
        jax.jit(lambda x: native.vmap_batched(lambda row: 2 * row, x, 8))(x),
    ]
    assert seen[0] == (None if strategy == "PadAndExtraLastBatch" else "data")
    for result in results:
        assert result.tolist() == list(range(0, 24, 2)) and result.sharding == placement
