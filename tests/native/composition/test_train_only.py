import numpy as np
from flax import nnx

import native
from native import BrightnessOperator, NoiseOperator
from tests.native.core.toys import KEY, assert_close, assert_same, make_batch, make_pipeline

BATCH = make_batch(4)


def test_eval_and_train_reach_it_through_any_module():
    chain = native.sequential([native.train_only([NoiseOperator(1)]), BrightnessOperator(1)])
    noisy = chain(BATCH, key=KEY)
    assert (noisy["image"] != BATCH["image"] + 1).all()
    assert_close(nnx.view(chain, deterministic=True)(BATCH)["image"], BATCH["image"] + 1)
    assert_same(chain(BATCH, key=KEY), noisy)
    chain.eval()
    assert_close(chain(BATCH)["image"], BATCH["image"] + 1)
    chain.train()
    assert_same(chain(BATCH, key=KEY), noisy)


def test_a_running_pipeline_changes_over_at_the_next_batch():
    switch = native.train_only([native.RandomCrop(3), native.MixUp(num_classes=10)], [native.CenterCrop(2)])
    pipeline = make_pipeline([switch], length=12)
    assert pipeline.step()["label"].shape == (4, 10)
    switch.eval()
    batch = pipeline.step()
    assert_same(batch["image"], make_batch(12)["image"][4:8, 1:3, 1:3])
    assert batch["label"].tolist() == [4, 5, 6, 7]


def test_a_pipeline_gives_it_the_draws_that_it_has_when_it_is_nested():
    switch = native.train_only([], otherwise=[NoiseOperator(1)])
    switch.eval()
    opened, whole = native.sequential([switch]), native.conditional_sequential([switch], [lambda _: True])
    np.testing.assert_allclose(*(make_pipeline([op]).step()["image"] for op in (opened, whole)), atol=1e-6)
