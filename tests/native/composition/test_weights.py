import jax
import numpy as np
import optax
from flax import nnx

import native
from native import BrightnessOperator
from tests.native.core.toys import assert_close, assert_same, make_batch, on_image

BATCH = make_batch()
IMAGE = BATCH["image"]


def mix(weights=None, learnable=True):
    operators = [BrightnessOperator(-0.5), on_image(lambda x: x[::-1] - 0.5), on_image(lambda x: x[:, ::-1])]
    return native.weighted_parallel(operators, weights, learnable=learnable)


def test_only_learnable_weights_are_a_parameter_and_they_start_as_the_fixed_ones():
    learnable, fixed = mix([0.5, 0.3, 0.7]), mix([0.5, 0.3, 0.7], learnable=False)
    assert isinstance(learnable.weights, nnx.Param)
    assert not jax.tree.leaves(nnx.state(fixed, nnx.Param))
    assert_close(learnable(BATCH)["image"], fixed(BATCH)["image"])
    assert_same(mix().weights[...], np.full(3, 1 / 3, np.float32))


def test_weights_deep_in_a_composite_train_to_the_known_optimum():
    best = [0.7, -0.2, 0.5]
    router = lambda sample: sample["label"] % 2  # noqa: E731
    target = native.branching([mix(best, learnable=False), BrightnessOperator(1)], router)(BATCH)["image"]
    learner = mix()
    policy = native.sequential([native.branching([learner, BrightnessOperator(1)], router)])
    optimizer = nnx.Optimizer(policy, optax.adam(0.05), wrt=nnx.Param)

    def step(policy, optimizer, batch):
        loss, grads = nnx.value_and_grad(lambda op: ((op(batch)["image"] - target) ** 2).mean())(policy)
        optimizer.update(policy, grads)
        return loss

    losses = native.Pipeline(native.MemorySource(BATCH), batch_size=6).scan(
        step, length=300, modules=(policy, optimizer)
    )
    np.testing.assert_allclose(learner.weights[...], best, atol=1e-3)
    assert losses[-1] < 1e-6 < losses[0]


def test_a_pipeline_sees_new_weights_without_compiling_again():
    traces = []
    operator = native.weighted_parallel(
        [on_image(lambda x: traces.append(1) or x + 0.0)], [1], learnable=True
    )
    pipeline = native.Pipeline(native.MemorySource(BATCH), [operator], 6)
    assert_close(pipeline.step()["image"], IMAGE)
    operator.weights[...] *= 3
    assert_close(pipeline.step()["image"], 3 * IMAGE)
    assert len(traces) == 1
