import numpy as np
import pytest
from flax import nnx

import native
from native import BrightnessOperator, CenterCrop, Pipeline
from tests.native.core.toys import Rows, assert_close, make_batch, make_pipeline, on_image

ZERO = {"image": np.zeros(1, np.float32)}


def digit(value):
    return on_image(lambda x: 10 * x + value)


@pytest.mark.parametrize(
    "call", [lambda op: op(ZERO), nnx.jit(lambda op: op(ZERO))], ids=["eager", "nnx.jit"]
)
def test_each_edit_shows_in_the_next_call(call):
    one, two = digit(1), digit(2)
    chain = native.dynamic_sequential([one])
    edits = [
        (lambda: chain.add_operator(two), 12),
        (lambda: chain.add_operator(digit(3), index=0), 312),
        (lambda: chain.reorder_operators([1, 2, 0]), 123),
        (lambda: chain.remove_operator(-1), 12),
        (chain.clear_operators, 0),
    ]
    for edit, expected in edits:
        edit()
        assert call(chain)["image"].item() == expected


@pytest.mark.parametrize("prefetch", [0, 4])
@pytest.mark.parametrize("nested", [False, True])
def test_an_edit_shows_in_the_next_batch_of_a_running_pipeline(prefetch, nested):
    chain = native.dynamic_sequential()
    stage = native.ensemble_mean([chain]) if nested else chain
    batches = iter(make_pipeline([stage], length=12, batch_size=2, prefetch=prefetch))
    images = make_batch(12)["image"].reshape(6, 2, 4, 4, 3)
    assert_close(next(batches)["image"], images[0])
    chain.add_operator(BrightnessOperator(1))
    assert_close(next(batches)["image"], images[1] + 1)
    chain.add_operator(on_image(lambda x: 2 * x))
    assert_close(next(batches)["image"], 2 * (images[2] + 1))
    chain.reorder_operators([1, 0])
    assert_close(next(batches)["image"], 2 * images[3] + 1)
    chain.remove_operator(0)
    assert_close(next(batches)["image"], images[4] + 1)
    chain.clear_operators()
    assert_close(next(batches)["image"], images[5])


def test_an_edit_redoes_the_host_work_that_was_prefetched():
    source, chain = Rows(12), native.dynamic_sequential([CenterCrop(2)])
    pipeline = Pipeline(source, [chain], 2, prefetch=4, num_threads=2)
    images = source.data["image"].reshape(6, 2, 4, 4, 3)
    assert_close(pipeline.step()["image"], images[0, :, 1:3, 1:3])
    chain.add_operator(BrightnessOperator(1), 0)
    assert_close(pipeline.step()["image"], images[1, :, 1:3, 1:3] + 1)
    chain.clear_operators()
    assert_close(pipeline.step()["image"], images[2])
    chain.add_operator(CenterCrop((2, 4)))
    assert_close(pipeline.step()["image"], images[3, :, 1:3])


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda chain: chain.add_operator(digit(3), 3), IndexError, "index 3.*2 operators"),
        (lambda chain: chain.add_operator(print), TypeError, "ElementOperator"),
        (lambda chain: chain.add_operator(chain), ValueError, "itself"),
        (lambda chain: chain.add_operator(native.sequential([chain])), ValueError, "itself"),
        (lambda chain: chain.remove_operator(2), IndexError, "index 2"),
        (lambda chain: chain.remove_operator(-3), IndexError, "index -3"),
        (lambda chain: chain.reorder_operators([0, 0]), ValueError, "each index below 2 once"),
        (lambda chain: native.sequential([chain]).clear_operators(), ValueError, "DYNAMIC_SEQUENTIAL"),
    ],
)
def test_a_bad_edit_is_an_error_and_changes_nothing(edit, error, message):
    operators = [digit(1), digit(2)]
    chain = native.dynamic_sequential(operators)
    with pytest.raises(error, match=message):
        edit(chain)
    assert list(chain.operators) == operators
