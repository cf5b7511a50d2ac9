import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from native import CenterCrop, MemorySource, MemorySourceConfig, NoiseOperator, Pipeline
from tests.native.core.toys import Count, assert_close, assert_same, joined, make_batch

DATA = make_batch(10)


def test_both_spellings_give_the_samples_without_copying():
    for source in (MemorySource(DATA), MemorySource(MemorySourceConfig(), data=DATA, rngs=nnx.Rngs(0))):
        assert len(source) == 10
        assert_same(source[-1], {"image": DATA["image"][9], "label": np.int32(9)})
        assert np.shares_memory(source[0]["image"], DATA["image"])


def test_the_configs_shuffle_is_the_default_and_the_sources_rngs_seed_it():
    def order(source_seed, pipeline_seed, **options):
        source = MemorySource(MemorySourceConfig(shuffle=True), data=DATA, rngs=nnx.Rngs(source_seed))
        return joined(Pipeline(source, (), 4, nnx.Rngs(pipeline_seed), **options), "label").tolist()

    assert order(0, 0) == order(0, 1) != order(1, 0)
    assert order(0, 0, shuffle=False) == list(range(10))


@pytest.mark.parametrize(
    "options", [{"batch_size": 4, "shuffle": True}, {"order": lambda epoch: [[-1, 3, 3], [0, -10, epoch]]}]
)
def test_jax_arrays_give_the_batches_that_numpy_arrays_give(options):
    on_device, on_host = (
        Pipeline(MemorySource(data), [CenterCrop(2), NoiseOperator(1), Count()], **options)
        for data in (jax.device_put(DATA), DATA)
    )
    jax.tree.map(assert_close, list(on_device), list(on_host))
    assert_close(*(p.scan(lambda batch: batch["image"].sum()) for p in (on_device, on_host)))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"x": jnp.arange(3)}, {"x": np.int32([0, 1, 2])}),
        ({"x": [0.5, 1.5, 2.5]}, {"x": np.float32([0.5, 1.5, 2.5])}),
        ({"x": np.arange(6)[::-2]}, {"x": np.int32([5, 3, 1])}),
        ([{"x": 1}, {"x": 2}, {"x": 3}], {"x": np.int32([1, 2, 3])}),
        ([{"x": [1, 2]}, {"x": [3, 4]}], {"x": np.int32([[1, 2], [3, 4]])}),
        ((np.ones(3, bool), {"y": np.uint8([1, 2, 3])}), (np.ones(3, bool), {"y": np.uint8([1, 2, 3])})),
    ],
)
def test_data_may_be_any_pytree_of_columns_or_a_list_of_samples(data, expected):
    assert_same(Pipeline(MemorySource(data), batch_size=3).step(), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([{"image": np.zeros(3), "label": np.zeros(4)}], ValueError, r"\['image'\].*3.*\['label'\].*4"),
        ([{"image": [np.zeros(2), np.zeros(3)]}], ValueError, r"\['image'\] holds items of different shapes"),
        ([{"label": 3}], ValueError, r"\['label'\] has no batch axis"),
        ([{}], ValueError, "no arrays"),
        ([MemorySourceConfig()], TypeError, "data=data"),
        ([DATA, DATA], TypeError, r"MemorySource\(data\)"),
    ],
)
def test_bad_data_is_an_error_that_names_the_leaf(arguments, error, message):
    with pytest.raises(error, match=message):
        MemorySource(*arguments)


@pytest.mark.parametrize("array", [np.array, jnp.array])
def test_an_array_that_is_put_into_the_data_reaches_the_pipeline(array):
    source = MemorySource({"x": array([1, 2]), "y": array([3, 4])})
    pipeline = Pipeline(source, [], 2)
    assert pipeline.step()["y"].tolist() == [3, 4]
    source.data["y"] = [5, 6]
    assert [batch["y"].tolist() for batch in Pipeline(source, [], 2)] == [[5, 6]]
    assert pipeline.step()["y"].tolist() == [5, 6]
    source.data = {"x": array([1])}
    with pytest.raises(ValueError, match="had 2 samples"):
        pipeline.step()
