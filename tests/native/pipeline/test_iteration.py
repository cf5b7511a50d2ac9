import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import native
from native import BrightnessOperator, MemorySource, NoiseOperator, Pipeline
from tests.native.core.toys import (
    Count,
    Rows,
    assert_close,
    assert_same,
    joined,
    make_batch,
    make_pipeline,
    on_image,
    record_draw,
)

DATA = make_batch(10)


def labels(batches):
    return [batch["label"].tolist() for batch in batches]


def test_an_epoch_includes_the_short_last_batch_unless_dropped():
    stages = [BrightnessOperator(0.1), on_image(lambda x: 2 * x)]
    pipeline = Pipeline(source=MemorySource(DATA), stages=stages, batch_size=4, rngs=nnx.Rngs(0))
    batches = list(pipeline)
    assert labels(batches) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(batches))
    assert_close(joined(batches), 2 * (DATA["image"] + 0.1))
    assert (len(pipeline), pipeline.batch_size, pipeline.stages) == (3, 4, stages)
    dropping = make_pipeline(drop_last=True)
    assert len(dropping) == len(list(dropping)) == 2


def test_each_epoch_and_seed_has_its_own_order_and_draws():
    def epochs(seed):
        pipeline = make_pipeline([draw], 12, seed=seed, shuffle=True)
        return [(joined(epoch, "label"), joined(epoch, "draw")) for epoch in (list(pipeline), list(pipeline))]

    draw = record_draw()
    runs = epochs(0) + epochs(1)
    assert all(sorted(order) == list(range(12)) for order, _ in runs)
    assert len({tuple(order) for order, _ in runs}) == 4
    assert len({value for _, draws in runs for value in draws}) == 48
    assert_same(epochs(0), runs[:2])


def test_draws_ignore_the_batch_size_the_threads_and_the_kind_of_source():
    stages = [native.random_apply([NoiseOperator(1.0)]), record_draw()]
    expected = list(make_pipeline(stages, batch_size=10, shuffle=True, prefetch=0))
    for pipeline in (
        make_pipeline(stages, batch_size=3, shuffle=True),
        Pipeline(Rows(), stages, 3, nnx.Rngs(0), shuffle=True, num_threads=3),
    ):
        batches = list(pipeline)
        assert_same(joined(batches, "draw"), joined(expected, "draw"))
        assert_close(joined(batches), joined(expected))


def test_step_goes_on_across_epochs_as_iteration_does():
    stages = [record_draw()]
    stepped, looped = (make_pipeline(stages, shuffle=True) for _ in range(2))
    expected = [*looped, *looped, *looped]
    assert_same([stepped.step() for _ in range(7)], expected[:7])
    assert_same(list(stepped), expected[7:])


def test_a_loop_that_is_left_early_gives_up_its_epoch():
    left, whole = (make_pipeline(shuffle=True) for _ in range(2))
    next(iter(left))
    list(whole)
    assert labels(left) == labels(whole)


def test_all_stages_are_one_program_traced_once_for_each_batch_length():
    traces = []

    def stage(batch):
        traces.append(batch["image"])
        return batch

    pipeline = make_pipeline([stage, NoiseOperator(1.0), stage, Count()], shuffle=True)
    for _ in range(3):
        list(pipeline)
    pipeline.step()
    assert [len(image) for image in traces] == [4, 4, 2, 2]
    assert all(isinstance(image, jax.core.Tracer) for image in traces)


def test_a_stages_state_shows_after_each_batch_whatever_was_prefetched():
    count = Count()
    for batch, before, after in zip(make_pipeline([count], prefetch=3), [0, 4, 8], [4, 8, 10], strict=True):
        assert count.seen[...] == after
        assert_close(batch["image"], DATA["image"][before:after] + before)


def test_state_may_be_a_bare_array_or_shared_by_two_stages():
    class Bare(nnx.Module):
        def __init__(self):
            self.calls = jnp.zeros(())

        def __call__(self, batch):
            self.calls += 1
            return batch

    bare, count = Bare(), Count()
    list(make_pipeline([bare, count, count], length=12))
    assert (bare.calls, count.seen[...]) == (3, 24)


def test_flax_layers_keep_their_statistics_rngs_and_modes():
    class Layers(nnx.Module):
        def __init__(self):
            self.norm = nnx.BatchNorm(3, rngs=nnx.Rngs(0))
            self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(1))

        def __call__(self, batch):
            return {**batch, "image": self.dropout(self.norm(batch["image"]))}

    inside, outside = Layers(), Layers()
    pipeline, reference = make_pipeline([inside], batch_size=10), nnx.jit(Layers.__call__)
    for mode in (nnx.Module.train, nnx.Module.train, nnx.Module.eval):
        mode(inside)
        mode(outside)
        assert_close(pipeline.step()["image"], reference(outside, DATA)["image"])
        assert_close(inside.norm.mean[...], outside.norm.mean[...])


def test_a_branch_under_nnx_cond_updates_state_only_when_taken():
    class Sometimes(nnx.Module):
        def __init__(self):
            self.count = Count()

        def __call__(self, batch):
            return nnx.cond(batch["label"][0] != 4, Count.__call__, lambda _, b: b, self.count, batch)

    stage = Sometimes()
    assert [int(stage.count.seen[...]) for _ in make_pipeline([stage], length=12)] == [4, 4, 8]


class Holder(nnx.Module):
    def __init__(self, prepare=lambda batch: batch):
        self.draw = record_draw()
        self.prepare = prepare

    def __call__(self, batch):
        batch = self.prepare(batch)
        return {"first": self.draw(batch)["draw"], "second": self.draw(batch)["draw"]}


def test_an_operator_that_a_stage_calls_draws_from_the_pipelines_seed():
    large, small = (list(make_pipeline([Holder()], batch_size=size)) for size in (10, 5))
    assert_same(joined(small, "second"), joined(large, "second"))
    assert len({*joined(large, "first"), *joined(large, "second")}) == 20


def test_that_holds_too_when_the_stage_changes_the_number_of_samples():
    def doubled(batch):
        return jax.tree.map(lambda leaf: jnp.concatenate([leaf, leaf]), batch)

    one, other = (list(make_pipeline([Holder(doubled)], batch_size=5)) for _ in range(2))
    assert_same(one, other)
    assert len({*joined(one, "first"), *joined(one, "second")}) == 40


def test_samples_may_hold_pil_images_lists_and_text():
    samples = [{"image": Image.new("RGB", (2, 2), (n, n, n)), "box": [n, 1], "name": "x" * n} for n in (1, 2)]
    batch = Pipeline(samples, [BrightnessOperator(1)], 2).step()
    assert batch["image"][:, 0, 0, 0].tolist() == [2, 3]
    assert (batch["box"].tolist(), list(batch["name"])) == ([[1, 1], [2, 1]], ["x", "xx"])


def test_order_picks_each_epochs_batches_and_load_leaves_the_place_alone():
    pipeline = Pipeline(MemorySource(DATA), order=lambda epoch: [[epoch, 9], [-1]])
    assert labels(pipeline) == [[0, 9], [9]]
    assert labels(pipeline.load([[3, 3]], seed=0)) == [[3, 3]]
    assert labels(pipeline) == [[1, 9], [9]]


class Stream:
    def __iter__(self):
        return ({name: column[at : at + 2] for name, column in DATA.items()} for at in range(0, 10, 2))


def test_a_stream_of_batches_gets_the_draws_of_a_source_of_samples():
    stages = [record_draw()]
    streamed, indexed = Pipeline(Stream(), stages, rngs=nnx.Rngs(0)), make_pipeline(stages, batch_size=2)
    assert_same([*streamed, *streamed], [*indexed, *indexed])


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize("stream", [Stream, lambda: iter(Stream())], ids=["iterable", "iterator"])
def test_no_batch_of_a_stream_is_lost_between_step_scan_and_a_loop(stream, prefetch):
    stages = [record_draw()]
    pipeline = Pipeline(stream(), stages, prefetch=prefetch)
    draws = [pipeline.step()["draw"], *pipeline.scan(lambda batch: batch["draw"], length=2)]
    assert_same(
        np.concatenate([*draws, joined(pipeline, "draw")]), joined(Pipeline(Stream(), stages), "draw")
    )


def test_an_empty_source_has_no_batch():
    pipeline = make_pipeline([NoiseOperator(1.0)], length=0)
    assert list(pipeline) == [] and len(pipeline) == 0
    for take in (pipeline.step, lambda: pipeline.scan(len)):
        with pytest.raises(ValueError, match="has no batch"):
            take()


class Forgetful(nnx.Module):
    def __call__(self, batch):
        self.last = 1
        return batch


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Pipeline(DATA, batch_size=2), TypeError, "MemorySource"),
        (lambda: Pipeline(Rows()), ValueError, "needs a batch_size"),
        (lambda: Pipeline(Stream(), order=list), ValueError, "is a stream"),
        (lambda: Pipeline(Stream(), shuffle=True), ValueError, "need a batch_size"),
        (lambda: Pipeline(Rows(), (), 2, "seed"), TypeError, "rngs"),
        (lambda: make_pipeline(batch_size=0), ValueError, "batch_size must be at least 1"),
        (lambda: make_pipeline(prefetch=-1), ValueError, "prefetch"),
        (lambda: make_pipeline(prefetch=0, num_threads=2), ValueError, "prefetch above 0"),
        (lambda: make_pipeline(sharding="data"), TypeError, "NamedSharding"),
        (lambda: make_pipeline(Count()), TypeError, "list of modules"),
        (lambda: make_pipeline([Count]), TypeError, r"stages\[0\]"),
        (lambda: make_pipeline([Count(), lambda batch: None]).step(), TypeError, r"None\.\s+in stage 1"),
        (lambda: make_pipeline([Forgetful()]).step(), ValueError, "nnx.Variable"),
        (lambda: Pipeline(Rows(), order=lambda epoch: [[10]]).step(), IndexError, "Index 10"),
        (lambda: Pipeline([{"id": 2**40}], batch_size=1).step(), OverflowError, r"batch\['id'\]"),
        (lambda: Pipeline([{"a": 1}, {"b": 1}], batch_size=2).step(), RuntimeError, "samples 0 and 1"),
    ],
)
def test_bad_input_is_an_error_that_names_the_cause(make, error, message):
    with pytest.raises(error, match=message):
        make()
