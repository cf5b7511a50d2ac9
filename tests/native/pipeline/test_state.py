import copy
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx
from hypothesis import given, settings
from hypothesis import strategies as st

from native import BrightnessOperator, MemorySource, Pipeline, weighted_parallel
from tests.native.core.toys import Count, Rows, assert_same, make_batch, make_pipeline, record_draw

VERSION_1 = json.loads((Path(__file__).parent / "state_version_1.json").read_text())
VERSION_2 = json.loads((Path(__file__).parent / "state_version_2.json").read_text())
# JSON has no arrays, so the fixture spells each out as its values and its dtype.
VERSION_2["stages"] = {name: np.array(*array) for name, array in VERSION_2["stages"].items()}


class Jitter(nnx.Module):
    def __init__(self):
        self.rngs = nnx.Rngs(5)
        self.level = nnx.Variable(jnp.zeros(2, jnp.bfloat16))

    def __call__(self, batch):
        self.level[...] += self.rngs.uniform((2,), jnp.bfloat16)
        return {**batch, "level": self.level[...]}


DRAW = record_draw()


def stateful(seed=0, **options):
    return make_pipeline([DRAW, Count(), Jitter()], seed=seed, shuffle=True, **options)


def as_stored():
    """The pipeline that the fixture was taken from, four steps in."""
    mix = weighted_parallel([BrightnessOperator((0, 1))], learnable=True)
    source = MemorySource({"image": np.zeros(10, np.float32), "label": np.arange(10)})
    return Pipeline(source, [mix, Count()], 4, nnx.Rngs(0), shuffle=True)


@pytest.mark.parametrize("taken", range(7))
def test_a_new_pipeline_resumes_at_the_exact_batch_through_json(taken):
    first, second = stateful(prefetch=3), stateful(seed=99, prefetch=0)
    for _ in range(taken):
        first.step()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert_same([second.step() for _ in range(4)], [first.step() for _ in range(4)])


@pytest.mark.parametrize("stop", range(3))
def test_state_taken_inside_a_loop_resumes_with_the_rest_of_that_epoch(stop):
    pipeline = stateful()
    states, batches = zip(*((pipeline.state_dict(), batch) for batch in pipeline), strict=True)
    next_epoch = list(pipeline)
    pipeline.load_state_dict(states[stop])
    assert_same(list(pipeline), list(batches[stop + 1 :]))
    assert_same(list(pipeline), next_epoch)


def test_resuming_does_not_read_the_samples_before():
    first, read = Pipeline(Rows(), (), 4), []
    first.step()
    second = Pipeline(Rows(on_read=read.append), (), 4)
    second.load_state_dict(first.state_dict())
    list(second)
    assert read == list(range(4, 10))


def test_a_stream_resumes_by_reading_up_to_its_place():
    def streamed(count):
        return Pipeline((make_batch(length) for length in [3, 1, 2][:count]), [DRAW])

    first, second, short = streamed(3), streamed(3), streamed(1)
    first.step()
    first.step()
    for pipeline in (second, short):
        pipeline.load_state_dict(first.state_dict())
    assert_same(list(second), list(first))
    with pytest.raises(ValueError, match=r"batch 2.*stream"):
        list(short)


def test_an_iterator_cannot_be_wound_back():
    pipeline = Pipeline(iter([make_batch()] * 3))
    start = pipeline.state_dict()
    pipeline.step(), pipeline.step()
    pipeline.load_state_dict(start)
    with pytest.raises(ValueError, match="already been read"):
        pipeline.step()


class Bank(nnx.Module):
    def __init__(self):
        self.rows, self.none = nnx.Variable(jnp.zeros((1001, 100))), nnx.Variable(jnp.zeros(0))

    def __call__(self, batch):
        self.rows[...] += batch["label"].sum()
        return {**batch, "bank": self.rows[-1, -1]}


@pytest.mark.parametrize("with_target", [True, False])
def test_large_state_goes_through_orbax_as_arrays(tmp_path, with_target):
    first, second = (make_pipeline([Bank(), Jitter()], seed=seed, shuffle=True) for seed in (0, 1))
    first.step()
    state = first.state_dict(arrays=True)
    assert (state["version"], state["stages"]["modules/0/rows"].shape) == (3, (1001, 100))
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "data", state)
        checkpointer.wait_until_finished()
        target = second.state_dict(arrays=True) if with_target else None
        second.load_state_dict(checkpointer.restore(tmp_path / "data", target))
    assert_same(second.step(), first.step())
    with pytest.warns(UserWarning, match=r"100,1\d\d values.*arrays=True"):
        assert json.dumps(first.state_dict())


@pytest.mark.parametrize("array", [np.ones(2, np.float32), np.ones(1, np.int32)])
def test_an_array_of_another_shape_or_dtype_is_refused(array):
    assert_refused_untouched(VERSION_2 | {"stages": VERSION_2["stages"] | {"modules/0/weights": array}})


@pytest.mark.parametrize("stored", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_state_of_each_version_always_resumes_at_these_values(stored):
    pipeline = as_stored()
    pipeline.load_state_dict(stored)
    batch = pipeline.step()
    assert batch["label"].tolist() == [9, 2, 4, 7]
    np.testing.assert_allclose(batch["image"], [15.371471, 14.121815, 15.350089, 14.996345], rtol=1e-6)
    assert pipeline.step()["label"].tolist() == [3, 8]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: stateful(batch_size=5), "batch_size is 4, but here it is 5"),
        (lambda: stateful(length=11), "length is 10"),
        (lambda: stateful(drop_last=True), "drop_last"),
        (lambda: make_pipeline([DRAW, Count()], shuffle=True), "same variables.*level"),
    ],
)
def test_state_from_another_pipeline_is_refused(other, message):
    with pytest.raises(ValueError, match=message):
        other().load_state_dict(stateful().state_dict())


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(ValueError, match=r"version 4.*Upgrade"):
        as_stored().load_state_dict(VERSION_1 | {"version": 4})


def test_an_order_that_changed_is_noticed():
    first, second = (Pipeline(Rows(), order=lambda epoch, n=n: [[n], [2]]) for n in (0, 1))
    first.step()
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="epoch's number alone"):
        second.step()


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for name, child in children:
        yield (*path, name)
        yield from places(child, (*path, name))


def assert_refused_untouched(stored):
    pipeline = as_stored()
    before = pipeline.state_dict()
    with pytest.raises(ValueError, match=r"state"):
        pipeline.load_state_dict(stored)
    assert pipeline.state_dict() == before


MISSING = object()
junk = st.sampled_from([MISSING, None, "1", "", {}, {1: 2}, [[]], [None], [1, 2, 3], 10**400]) | st.text()


@settings(max_examples=300)
@given(st.sampled_from(list(places(VERSION_1))), junk)
def test_damage_anywhere_is_a_clear_error_that_changes_nothing(path, value):
    stored = holder = copy.deepcopy(VERSION_1)
    for name in path[:-1]:
        holder = holder[name]
    if value is MISSING:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    assert_refused_untouched(stored)


@given(st.sampled_from(["epoch", "batch", "checksum"]), st.integers(-(2**33), 2**33).filter(bool))
def test_a_place_that_was_never_reached_is_refused(name, offset):
    assert_refused_untouched(VERSION_1 | {name: VERSION_1[name] + offset})


@pytest.mark.parametrize("stored", [None, [], "state", {}, json.dumps(VERSION_1)])
def test_what_is_not_a_state_is_refused(stored):
    assert_refused_untouched(stored)


def test_a_fraction_is_not_rounded_into_an_integer_variable():
    assert_refused_untouched(VERSION_1 | {"stages": VERSION_1["stages"] | {"modules/1/seen": [1.5]}})


def test_an_iterator_of_batches_resumes_after_a_loop_that_was_left_early():
    first, second = (Pipeline((make_batch(length) for length in [3, 1, 2]), [DRAW]) for _ in range(2))
    next(iter(first)), next(iter(first))
    second.load_state_dict(first.state_dict())
    assert_same(rest := list(second), list(first))
    assert len(rest) == 1
