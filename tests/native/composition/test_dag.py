import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import native
from native import BrightnessOperator, NoiseOperator, Pipeline
from tests.native.core.toys import KEY, Count, assert_close, assert_same, joined, make_batch, make_pipeline

BATCH = make_batch()
IMAGE = BATCH["image"]
EDGES = {"a": [], "b": [], "blend": ["a", "b"]}


class Blend(nnx.Module):
    def __init__(self):
        self.share = nnx.Param(jnp.float32(0.25))

    def __call__(self, a, b):
        return {**a, "image": self.share[...] * a["image"] + (1 - self.share[...]) * b["image"]}


def diamond(a=None, b=None, **options):
    nodes = {"a": a or BrightnessOperator(4), "b": b or BrightnessOperator(8), "blend": Blend()}
    return native.dag(nodes=nodes, edges=EDGES, sink="blend", **options)


def test_a_dag_runs_on_a_batch_and_under_jit_and_vmap():
    graph = diamond()
    assert list(graph.nodes) == ["a", "b", "blend"]
    assert graph.to_text().splitlines()[-1] == "blend: Blend <- a, b (sink)"
    assert graph({**BATCH, "name": list("abcdef")})["name"] == list("abcdef")
    for result in (graph(BATCH), jax.jit(graph)(BATCH), nnx.jit(lambda g, b: g(b))(graph, BATCH)):
        assert_close(result["image"], IMAGE + 7)
        assert_same(result["label"], BATCH["label"])
    assert_close(jax.vmap(graph)({"image": np.stack([IMAGE, -IMAGE])})["image"][1], 7 - IMAGE)


def test_gradients_reach_the_nodes_and_the_batch():
    graph = diamond(a=BrightnessOperator(nnx.Param(jnp.float32(4))))
    grads = nnx.grad(lambda graph: graph(BATCH, key=KEY)["image"].mean())(graph)
    assert_close(np.array(jax.tree.leaves(grads)), [0.25, -4])
    assert_close(jax.grad(lambda x: graph({"image": x}, key=KEY)["image"].sum())(IMAGE), np.ones_like(IMAGE))


def test_each_node_and_sample_has_draws_of_its_own():
    noise = NoiseOperator(1)
    graph = native.dag({"a": noise, "b": noise, "blend": lambda a, b: {"a": a, "b": b}}, EDGES, "blend")
    result = graph({"image": np.zeros((3, 4))}, key=KEY)
    assert len(np.unique(jax.tree.leaves(result))) == 24
    assert_same(graph({"image": np.zeros((3, 4))}, key=KEY), result)
    assert (graph(BATCH)["a"]["image"] != graph(BATCH)["a"]["image"]).all()
    with pytest.raises(ValueError, match="Dag needs random numbers"):
        jax.jit(graph)(BATCH)


@pytest.mark.parametrize("call", [lambda op, b: op(b), nnx.jit(lambda op, b: op(b))], ids=["eager", "jit"])
def test_a_nodes_state_is_updated_once_for_each_use(call):
    count = Count()
    nested = native.sequential([native.dag({"a": count, "b": count}, {"a": [], "b": ["a"]}, "b")])
    assert_close(call(nested, BATCH)["image"], IMAGE + 6)
    assert_close(call(nested, BATCH)["image"], IMAGE + 12 + 18)
    assert count.seen[...] == 24


def test_a_dag_nests_in_composites_and_in_dags():
    assert_close(diamond(a=diamond())(BATCH)["image"], IMAGE + 7.75)
    stacked = native.parallel([diamond(), native.Identity()], "stack")(BATCH)
    assert_close(stacked["image"], [IMAGE + 7, IMAGE])
    assert_same(stacked["label"], BATCH["label"])
    sometimes = native.random_apply([diamond()])({"image": np.zeros((64, 1), np.float32)}, key=KEY)
    assert set(sometimes["image"].ravel().tolist()) == {0, 7}


def test_a_pipeline_opens_a_dag_up_without_changing_its_draws():
    graph = diamond(a=native.sequential([NoiseOperator(1), diamond(b=NoiseOperator(2))]))
    whole = native.conditional_sequential([graph], [lambda sample: True])
    assert_close(joined(make_pipeline([native.sequential([graph])])), joined(make_pipeline([whole])))


def test_a_dags_first_nodes_give_mixed_sizes_one_size_on_the_host():
    source = [{"image": np.ones((8 + extra, 8, 3), np.float32)} for extra in range(4)]
    nodes = {"resize": native.Resize((4, 4)), "rest": diamond()}
    pipeline = Pipeline(source, [native.dag(nodes, {"resize": [], "rest": ["resize"]}, "rest")], 4)
    assert_close(pipeline.step()["image"], np.full((4, 4, 4, 3), 8))


def test_one_sample_goes_through_operators_but_not_through_modules_of_batches():
    chain = native.dag({"a": native.CenterCrop(2), "b": NoiseOperator(1)}, {"a": [], "b": ["a"]}, "b")
    one = chain.apply({"image": IMAGE[1]}, chain.draw(native.Key.of(5).child(1), (4, 4)))
    assert_close(one["image"], chain(BATCH, key=5)["image"][1])
    assert chain.output_size((4, 4)) == (2, 2)
    with pytest.raises(ValueError, match=r"\['blend'\] of this DAG take whole batches"):
        diamond().apply({"image": IMAGE[0]}, native.Key.of(0))


def test_an_error_names_its_node():
    with pytest.raises(KeyError) as caught:
        diamond(b=BrightnessOperator(1, "depth"))(BATCH)
    assert "node 'b'" in str(caught.value) + str(getattr(caught.value, "__notes__", ""))
    with pytest.raises(ValueError, match="cycle"):
        native.dag({"a": Count()}, {"a": ["a"]}, "a")
