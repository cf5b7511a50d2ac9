"""A pipeline follows its stages' weights and its own position, or says why it can't."""

import random
import threading
from random import uniform

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from flax import nnx

import native
from native import BrightnessOperator, MemorySource, NoiseOperator, Pipeline
from native.integrations import ray
from tests.native.composition.test_dag import EDGES, diamond
from tests.native.core.test_stages import holders
from tests.native.core.toys import Count, assert_close, assert_same, joined, make_batch, make_pipeline

IMAGE = make_batch(12)["image"]


@pytest.mark.parametrize("holder", ["module", "method", "cell", "global"])
def test_a_running_pipeline_a_new_one_and_a_scan_see_captured_weights_change(holder):
    fn, change = holders()[holder]

    def images(batch):
        return batch["image"]

    running = make_pipeline([fn], length=4)
    for gain in (1.0, 2.0):
        change(gain)
        for result in (running.step()["image"], make_pipeline([fn]).step()["image"], running.scan(images)[0]):
            assert_close(result, IMAGE[:4] * gain)


def test_an_array_in_a_stages_dict_can_be_replaced():
    class Scale(nnx.Module):
        def __init__(self):
            self.weights = nnx.data({"layer": [jnp.float32(1)]})

        def __call__(self, batch):
            return {"image": batch["image"] * self.weights["layer"][0]}

    stage = Scale()
    pipeline = make_pipeline([stage])
    pipeline.step()
    stage.weights["layer"][0] = jnp.float32(3)
    assert_close(pipeline.step()["image"], IMAGE[4:8] * 3)


def test_a_schedule_on_the_host_shows_in_the_very_next_batch():
    p = nnx.Variable(jnp.float32(0))
    source = [{"image": np.zeros((8 + extra, 8, 3), np.uint8)} for extra in range(8)]
    pipeline, seen = Pipeline(source, [native.RandomInvert(p), native.Resize((4, 4))], 2), []
    for batch in pipeline:
        seen.append(int(batch["image"].max()))
        p[...] = 1 - p[...]
    assert seen == [0, 255, 0, 255]


def test_taking_a_batch_under_jit_is_refused_but_not_under_grad():
    pipeline = make_pipeline()
    batches = iter(pipeline)
    next(batches)
    for take in (pipeline.step, lambda: list(pipeline), lambda: pipeline.scan(len), lambda: next(batches)):
        with pytest.raises(RuntimeError, match="same data on every call"):
            jax.jit(take)()
    assert [jax.grad(lambda x: x * pipeline.step()["label"][0])(1.0) for _ in range(2)] == [4, 8]


def test_a_subclass_with_a_call_that_would_not_run_is_refused():
    with pytest.raises(TypeError, match=r"Mine defines __call__.*native\.dag"):
        type("Mine", (Pipeline,), {"__call__": lambda self, batch: batch})


def test_eval_reaches_the_stages():
    pipeline = make_pipeline([native.train_only([BrightnessOperator(1)])], length=12)
    pipeline.eval()
    assert_close(pipeline.step()["image"], IMAGE[:4])
    pipeline.train()
    assert_close(pipeline.step()["image"], IMAGE[4:8] + 1)


def test_from_dag_runs_a_dag_as_it_runs_its_nodes():
    graph, source = diamond(a=NoiseOperator(1)), MemorySource(make_batch(8))
    whole = Pipeline.from_dag(source, graph, batch_size=4)
    parts = Pipeline.from_dag(source, graph.nodes, EDGES, "blend", 4)
    assert_same(joined(whole), joined(parts))
    assert (whole.state_dict(), whole.to_text()) == (parts.state_dict(), parts.to_text())
    with pytest.raises(TypeError, match="by name"):
        Pipeline.from_dag(source, graph, 4)


def test_in_a_scan_the_batch_is_the_usual_one_and_its_gradient_reaches_the_stage():
    def step(graph, optimizer, make_batch):
        mean, grads = nnx.value_and_grad(lambda graph: make_batch(graph)["image"].mean())(graph)
        optimizer.update(graph, grads)
        return mean

    count = Count()
    graph = diamond(a=native.dag({"count": count}, {"count": []}, "count"))
    stages = [NoiseOperator(1), graph]
    expected = make_pipeline(nnx.clone(stages)).step()["image"].mean()
    optimizer = nnx.Optimizer(graph, optax.sgd(0.125), wrt=nnx.Param)
    means = make_pipeline(stages).scan(step, length=2, modules=(graph, optimizer), wrt=graph)
    assert_close(means[0], expected)
    # The gradient is the first branch less the second: 0 - 8, and then 4 - 8.
    assert_close(graph.nodes["blend"].share[...], 0.25 + 1 + 0.5)
    assert count.seen[...] == 8


def test_a_gradient_passes_through_a_whole_scan():
    def total(graph):
        return (
            Pipeline(MemorySource(make_batch(8)), [graph], 4).scan(lambda batch: batch["image"].mean()).sum()
        )

    assert_close(jax.tree.leaves(nnx.jit(nnx.grad(total))(diamond()))[0], -8)


def test_a_wrt_that_no_gradient_could_reach_is_refused():
    graph, other = diamond(), diamond()

    def step(graph, make_batch):
        return nnx.grad(lambda graph: make_batch(graph)["image"].sum())(graph)

    with pytest.raises(ValueError, match="wrt must be one of modules"):
        make_pipeline([graph]).scan(step, modules=[other], wrt=graph)
    with pytest.raises(ValueError, match="shares no variable"):
        make_pipeline([graph]).scan(step, modules=[other], wrt=other)
    with pytest.raises(Exception, match="wrt must hold every stage that changes"):
        make_pipeline([Count(), graph]).scan(step, modules=[graph], wrt=graph)


def test_a_function_for_ray_sees_captured_weights():
    fn, change = holders()["module"]
    scale = native.ElementOperator(lambda sample, key: fn(sample))
    function = ray.MapOperator(native.sequential([native.CenterCrop(2), scale]), seed=0)
    for gain in (1.0, 2.0):
        change(gain)
        assert_close(function({"image": IMAGE, "index": np.arange(12)})["image"], IMAGE[:, 1:3, 1:3] * gain)


def test_a_stage_with_an_effect_runs_once_for_each_batch_across_an_edit():
    seen, shift = [], BrightnessOperator(1)

    def log(batch):
        jax.debug.callback(lambda labels: seen.append(int(labels[0])), batch["label"])
        return batch

    pipeline = make_pipeline([shift, log], length=12)
    pipeline.step()
    shift.amount = (2.0, 2.0)
    assert_close(pipeline.step()["image"], IMAGE[4:8] + 2)
    jax.effects_barrier()
    assert seen == [0, 4]


def test_a_write_to_one_value_of_a_large_captured_array_shows():
    table = np.zeros((300, 300), np.float32).T
    source = native.MemorySource({"x": np.ones(2, np.float32)})
    pipeline = native.Pipeline(source, [lambda batch: {"x": batch["x"] * table[7, 11]}], 2)
    assert pipeline.step()["x"].tolist() == [0, 0]
    table[7, 11] = 3
    assert pipeline.step()["x"].tolist() == [3, 3]


def test_a_replaced_item_of_a_long_captured_list_shows():
    gains = [1.0] * 2000
    pipeline = make_pipeline([lambda batch: {"image": batch["image"] * gains[1500]}])
    pipeline.step()
    gains[1500] = 3.0
    assert_close(pipeline.step()["image"], IMAGE[4:8] * 3)


@pytest.mark.parametrize("make", [lambda: [1.0], lambda: {0: 1.0}, lambda: np.ones(1, np.float32)])
def test_a_change_inside_an_item_of_a_long_captured_list_shows(make):
    gains = [("name", make()) for _ in range(1200)]
    pipeline = make_pipeline([lambda batch: {"image": batch["image"] * gains[1100][1][0]}])
    pipeline.step()
    gains[1100][1][0] = 3.0
    assert_close(pipeline.step()["image"], IMAGE[4:8] * 3)


GENERATOR = np.random.default_rng(0)
HOST_DRAWS = {
    "np.random": lambda: np.random.rand(),
    "random": lambda: random.random(),
    "uniform": lambda: uniform(0, 1),
    "GENERATOR": lambda: GENERATOR.random(),
}


@pytest.mark.parametrize("name", HOST_DRAWS)
@pytest.mark.parametrize("way", ["call", "jit", "helper", "step", "scan"])
def test_a_host_draw_in_traced_code_is_an_error_that_names_the_generator(name, way):
    draw = HOST_DRAWS[name]
    operator = native.ElementOperator(lambda sample, key: {"image": sample["image"] + draw()})
    runs = {
        "call": lambda: operator(make_batch(4)),
        "jit": lambda: jax.jit(lambda batch: operator(batch, key=0))(make_batch(4)),
        "helper": lambda: make_pipeline([lambda batch: jax.jit(shifted)(batch)]).step(),
        "step": lambda: make_pipeline([operator]).step(),
        "scan": lambda: make_pipeline([operator]).scan(lambda batch: batch["image"].sum()),
    }

    def shifted(batch):
        return {"image": batch["image"] + draw()}

    with pytest.raises(RuntimeError, match=f"-> {name} drew while JAX traced"):
        runs[way]()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.default_rng().random(3, np.float32),
        lambda: random.Random().random(),
        lambda: torch.rand(()).item(),
    ],
)
def test_a_draw_from_torch_or_from_a_generator_made_with_no_seed_is_an_error(draw):
    with pytest.raises(RuntimeError, match="drew while JAX traced"):
        make_pipeline([lambda batch: {"image": batch["image"] + draw()}]).step()


def test_a_generator_with_no_seed_may_draw_in_a_callback():
    def stage(batch):
        shape = jax.ShapeDtypeStruct((), np.float32)
        return {
            "shift": jax.experimental.io_callback(lambda: np.random.default_rng().random((), "f4"), shape)[
                None
            ]
        }

    pipeline = make_pipeline([stage])
    assert pipeline.step()["shift"] != pipeline.step()["shift"]


def test_another_threads_draw_during_the_trace_is_no_error():
    others = [threading.Thread(target=GENERATOR.random)]

    def stage(batch):
        while others:
            (other := others.pop()).start()
            other.join()
        return batch if GENERATOR else None

    assert_close(make_pipeline([stage]).step()["image"], IMAGE[:4])


@pytest.mark.filterwarnings("error")
def test_a_seeded_constant_and_a_draw_from_the_key_get_no_warning():
    def shift(sample, key):
        return {"image": sample["image"] + np.random.default_rng(0).random() + jax.random.uniform(key)}

    assert make_pipeline([native.ElementOperator(shift)]).step()["image"].shape == IMAGE[:4].shape
