import html
import re
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from native import BrightnessOperator, MemorySource, NoiseOperator, Pipeline, ToTensor, sequential
from tests.native.core.toys import Count, assert_close, assert_same, make_batch, make_pipeline

DATA = make_batch(8, side=32)
IMAGE = DATA["image"]


class Apply(nnx.Module):
    def __init__(self, fn):
        self.fn = fn

    def __call__(self, *batches):
        return {**batches[0], "image": self.fn(*(batch["image"] for batch in batches))}


normalize, invert, brighten = (
    Apply(lambda x: (x - 0.5) / 0.5),
    Apply(lambda x: 1 - x),
    Apply(lambda x: x + 0.1),
)


def dag(nodes, edges, sink, data=DATA):
    return Pipeline.from_dag(
        source=MemorySource(data), nodes=nodes, edges=edges, sink=sink, batch_size=8, rngs=nnx.Rngs(0)
    )


def fan_in(merge, **roots):
    return dag(
        {**roots, "merge": Apply(merge)}, {name: [] for name in roots} | {"merge": list(roots)}, "merge"
    )


def test_the_stack_recipe():
    batch = fan_in(lambda *images: jnp.stack(images, 1), normalize=normalize, invert=invert).step()
    assert batch["image"].shape == (8, 2, 32, 32, 3)
    assert_close(batch["image"], np.stack([2 * IMAGE - 1, 1 - IMAGE], 1))
    assert_same(batch["label"], DATA["label"])


def test_the_average_recipe():
    batch = fan_in(lambda a, b: (a + b) / 2, brighten=brighten, invert=invert).step()
    assert_close(batch["image"], np.full((8, 32, 32, 3), 0.55))


def test_the_branch_recipe():
    stage = Apply(lambda x: jax.lax.cond(x.mean() < 0.3, lambda: (x + 0.1).clip(0, 1), lambda: x))
    dark, bright = Pipeline(MemorySource({"image": np.concatenate([IMAGE**4, IMAGE])}), [stage], 8)
    assert_close(dark["image"], (IMAGE**4 + 0.1).clip(0, 1))
    assert_same(bright["image"], IMAGE)


def test_the_concat_recipe():
    concat = Apply(lambda *images: jnp.concatenate(images, -1))
    nodes = {"normalize": normalize, "brighten": brighten, "invert": invert, "concat": concat}
    edges = {"concat": ["normalize", "brighten", "invert"], "normalize": [], "brighten": [], "invert": []}
    pipeline = dag(nodes, edges, "concat")
    assert pipeline.stages == [brighten, invert, normalize, concat]
    assert_close(pipeline.step()["image"], np.concatenate([2 * IMAGE - 1, IMAGE + 0.1, 1 - IMAGE], -1))


def test_a_node_with_several_consumers_runs_once_and_so_does_one_with_none():
    shared, monitor = Count(), Count()
    nodes = {"shared": shared, "noise": NoiseOperator(1), "a": invert, "b": brighten, "z": monitor}
    edges = {"shared": [], "noise": ["shared"], "a": ["noise"], "b": ["noise"], "z": ["a"]}
    pipeline = dag(nodes | {"sum": Apply(jnp.add)}, edges | {"sum": ["a", "b"]}, "sum")
    assert_close(pipeline.step()["image"], np.full(IMAGE.shape, 1.1))
    assert shared.seen[...] == monitor.seen[...] == 8


def test_a_node_that_assigns_into_its_batch_does_not_change_its_siblings():
    def assign(batch):
        batch["image"] = batch["image"] + 5
        return batch

    assert_close(fan_in(jnp.subtract, a=assign, b=brighten).step()["image"], np.full(IMAGE.shape, 4.9))


def test_a_chain_gives_what_the_linear_pipeline_gives():
    stages = [NoiseOperator(1), invert, sequential([BrightnessOperator((0, 1)), NoiseOperator(1)])]
    chain = dag(dict(zip("cba", stages, strict=True)), {"c": [], "b": ["c"], "a": ["b"]}, "a", make_batch(10))
    assert_same(list(chain), list(make_pipeline(stages, batch_size=8)))


def test_nodes_see_plain_channels_last_arrays_after_built_in_operators():
    pixels = (IMAGE * 255).astype(np.uint8)
    nodes = {"float": ToTensor(), "empty": sequential([]), "red": Apply(lambda a, b: a[..., 0] + b[..., 0])}
    pipeline = dag(nodes, {"float": [], "empty": [], "red": ["float", "empty"]}, "red", {"image": pixels})
    assert_close(pipeline.step()["image"], pixels[..., 0] / 255 + pixels[..., 0])


@pytest.mark.parametrize(
    ("edges", "sink", "error", "message"),
    [
        ({"a": ["b"], "b": ["a"]}, "b", ValueError, "cycle: 'a' -> 'b' -> 'a'"),
        ({"a": ["a"], "b": []}, "b", ValueError, "cycle: 'a' -> 'a'"),
        ({"a": [], "b": ["c"]}, "b", ValueError, r"edges\['b'\] names the unknown node 'c'"),
        ({"a": [], "b": [], "c": []}, "b", ValueError, "unknown node 'c'"),
        ({"a": [], "b": []}, "c", ValueError, r"sink 'c' is not a node.*\['a', 'b'\]"),
        ({"a": []}, "a", ValueError, "'b' has no entry in edges"),
        ({"a": [], "b": "a"}, "b", TypeError, r"edges\['b'\] must be a list"),
        ({"a": [], "b": {"a"}}, "b", TypeError, r"edges\['b'\] must be a list"),
        ({"a": None, "b": []}, "b", TypeError, r"edges\['a'\] must be a list"),
        ({"a": [], "b": ["a", "a"]}, "b", ValueError, "'b' is an operator, which takes one batch"),
    ],
)
def test_a_bad_graph_is_an_error_at_construction(edges, sink, error, message):
    with pytest.raises(error, match=message):
        dag({"a": invert, "b": BrightnessOperator(0.1)}, edges, sink)


def test_an_error_in_a_node_names_the_node():
    with pytest.raises(TypeError, match=r"in node 'merge' \(Apply\)"):
        fan_in(jnp.add, whole=invert, half=Apply(lambda x: x[:, :16])).step()


def test_the_pictures_show_every_node_and_edge():
    pipeline = fan_in(jnp.add, b=invert, a=sequential([NoiseOperator(1)]))
    assert pipeline.to_text().splitlines() == [
        "source: MemorySource",
        "a: SEQUENTIAL[NoiseOperator] <- source",
        "b: Apply <- source",
        "merge: Apply <- b, a (sink)",
    ]
    assert "merge: Apply" in repr(pipeline)
    edges = re.findall(r"n(\d) --> n(\d)", pipeline.to_mermaid())
    assert edges == [("0", "1"), ("0", "2"), ("2", "3"), ("1", "3")]
    svg = ElementTree.fromstring(pipeline._repr_svg_())
    assert len(svg.findall(".//{*}rect")) == 4 and len(svg.findall(".//{*}path[@fill='none']")) == 4
    assert "source: MemorySource (sink)" in repr(make_pipeline())


@pytest.mark.parametrize("name", ['say "hi"', "<b>a</b> & c", "x\"] --> y['", "`a` #35; %%", "two\nlines\0"])
def test_names_stay_text_in_mermaid_and_svg(name):
    pipeline = dag({name: invert}, {name: []}, name)
    _, _, box, _ = pipeline.to_mermaid().splitlines()
    text = re.fullmatch(r' +n1\[\["([\w ,.#;]+)<br/>Apply"\]\]', box)[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), text) == name
    svg = ElementTree.fromstring(pipeline.to_svg())
    shown = name if name.isprintable() else r"two\nlines\x00"
    assert [text.text for text in svg.findall(".//{*}text")][2] == shown
    assert html.escape(shown) in pipeline._repr_html_()
