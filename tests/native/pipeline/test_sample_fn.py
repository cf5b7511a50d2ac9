import io

import jax
import numpy as np
import pytest
from PIL import Image

import native
from native import MemorySource, NoiseOperator, Pipeline
from tests.native.core.toys import assert_same, joined, make_batch, on_image


def png(level):
    Image.new("RGB", (8 + level, 8), (level,) * 3).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def decode(sample, key):
    return {"image": Image.open(io.BytesIO(sample["png"]))}


@pytest.mark.parametrize("first", [[], [on_image(lambda image: image)]], ids=["built-in", "user's"])
def test_it_decodes_images_of_any_size_for_the_first_stages(first):
    source = MemorySource({"png": [png(level) for level in range(6)]})
    pipeline = Pipeline(source, [*first, native.Resize((4, 4))], 3, sample_fn=decode)
    assert joined(pipeline).mean(axis=(1, 2, 3)).tolist() == list(range(6))
    assert pipeline.scan(lambda batch: batch["image"].max()).tolist() == [2, 5]


def test_its_key_follows_the_position_and_leaves_the_stages_draws_alone():
    def record(sample, key):
        return {**sample, "draw": jax.random.uniform(key)}

    source = MemorySource(make_batch(6))
    small = Pipeline(source, [NoiseOperator(1)], 2, sample_fn=record, num_threads=2)
    first, second = list(small), list(small)
    assert len(np.unique(joined(first + second, "draw"))) == 12
    assert_same(joined(Pipeline(source, [], 6, sample_fn=record), "draw"), joined(first, "draw"))
    assert_same(joined(Pipeline(source, [NoiseOperator(1)], 2)), joined(first))


def test_a_bad_function_is_named_with_its_sample():
    with pytest.raises(TypeError, match="sample_fn must be a function"):
        Pipeline([1], [], 1, sample_fn=3)
    with pytest.raises(ValueError, match="sample_fn needs a batch_size"):
        Pipeline(iter([]), sample_fn=decode)
    with pytest.raises(TypeError, match=r"(?s)sample_fn returned None.*sample 1"):
        Pipeline([1, None], [], 2, sample_fn=lambda sample, key: sample).step()
