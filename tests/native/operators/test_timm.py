"""The operators for timm's recipe: compiled pixels against Pillow's, and keyed draws against timm's."""

import math
import random

import jax
import numpy as np
import pytest
import torch
from scipy import stats
from timm.data import auto_augment
from timm.data.random_erasing import RandomErasing

import native
from native import BlockErasing, Key, PolicyAugment, PolicyStep
from tests.images import difference, photo

SIZE = (37, 53)
NAMES = [name for name in auto_augment.NAME_TO_OP if "Blur" not in name]
EXACT = ("Brightness", "Equalize", "Invert", "Posterize", "Solarize")
KEYS = Key.of(5).child(np.arange(2000))


def traced_draws(operator, keys=KEYS):
    return jax.device_get(jax.jit(jax.vmap(lambda key: operator.draw(key, SIZE)))(keys))


def assert_alike(ours, theirs):
    assert stats.ks_2samp(np.round(np.float64(ours), 4), np.round(np.float64(theirs), 4)).pvalue > 1e-3


def test_compiled_steps_give_the_hosts_pixels():
    steps = [PolicyStep(name, translate_const=70) for name in NAMES]
    operator = PolicyAugment(
        [[step] for step in steps], 1, None, ("nearest", "bilinear", "bicubic"), (9, 99, 199)
    )
    compiled, sample = jax.jit(operator.apply), {"image": photo(*SIZE) // 2 + 40}
    for place, step in enumerate(steps):
        for pick in range(3 if step.is_warp else 1):
            for magnitude, coin in [(0, 0), (2.37, 0), (6.81, 1), (9.93, 1)]:
                row = {"steps": place, "arguments": step.argument(magnitude, coin), "interpolations": pick}
                params = {name: np.array([value]) for name, value in row.items()}
                apart = difference(compiled(sample, params)["image"], operator.apply(sample, params)["image"])
                if step.is_warp and pick == 0:
                    assert (apart > 0).mean() <= 1e-3, step.name
                else:
                    assert apart.max() <= (0 if step.name.startswith(EXACT) else 1), step.name


@pytest.mark.parametrize(
    "operator",
    [
        PolicyAugment([[PolicyStep(name, 1, level, 0, 30)] for name in NAMES for level in range(31)], 3),
        PolicyAugment(
            [[PolicyStep("Rotate", 0.7, 9, 2)], [PolicyStep("Color", 0.5, 8, math.inf)] * 2],
            2,
            (1, 3),
            ("bilinear", "bicubic"),
        ),
        BlockErasing(0.7, (0.3, 1.0), count=(1, 2)),
    ],
    ids=["every magnitude", "noise and weights", "erasing"],
)
def test_a_key_draws_the_same_on_the_host_and_under_jit(operator):
    keys = Key.of(3).child(np.arange(400))
    on_host = jax.tree.map(
        lambda *leaves: np.array(leaves), *(operator.draw(key, SIZE) for key in keys.each())
    )
    for ours, traced in zip(*map(jax.tree.leaves, (on_host, traced_draws(operator, keys))), strict=True):
        np.testing.assert_allclose(ours, traced, rtol=1e-5 * (traced.dtype.kind == "f"), atol=1e-4)


@pytest.mark.parametrize(("std", "weights"), [(2.0, None), (math.inf, (0.6, 0.3, 0.1))])
def test_a_policys_draws_are_distributed_as_timms(std, weights):
    names = ["Rotate", "ColorIncreasing", "Solarize"]
    ops = auto_augment.rand_augment_ops(9, 0.7, {"magnitude_std": std}, names)
    for place, op in enumerate(ops):
        op.aug_fn = lambda row, argument, place=place, **_: [*row, (place, argument)]
    random.seed(0)
    np.random.seed(0)
    calls = [auto_augment.RandAugment(ops, 2, weights)([]) for _ in range(2000)]
    drawn = traced_draws(PolicyAugment([[PolicyStep(name, 0.7, 9, std)] for name in names], 2, weights))

    def code(places):
        return sum((place + 1) * 4**at for at, place in enumerate(places))

    assert_alike(
        [code(row[row >= 0]) for row in drawn["steps"]], [code(place for place, _ in row) for row in calls]
    )
    for place in range(3):
        theirs = [argument for row in calls for at, argument in row if at == place]
        assert_alike(drawn["arguments"][drawn["steps"] == place], theirs)


def test_erased_blocks_are_distributed_as_timms():
    random.seed(0)
    theirs = RandomErasing(0.7, max_count=3, device="cpu")(torch.ones(2000, 1, *SIZE)).numpy()[:, 0]
    ours = BlockErasing(0.7, count=(1, 3))({"image": np.ones((2000, *SIZE), np.float32)}, key=0)["image"]
    for measure in (lambda x: x.sum((1, 2)), lambda x: x.min(1).sum(1), lambda x: x.min(2).argmin(1)):
        assert_alike(measure(np.asarray(ours)), measure(theirs))


@pytest.mark.parametrize("mode", ["rand", "pixel"])
def test_erasing_is_the_same_for_a_batch_and_on_the_host(mode):
    erasing, images = BlockErasing(0.8, mode=mode, count=(1, 2)), np.full((24, *SIZE, 3), 9, np.float32)
    batch = np.asarray(erasing({"image": images}, key=4)["image"])
    for image, ours, key in zip(images, batch, Key.of(4).child(np.arange(24)).each(), strict=True):
        assert (
            difference(ours, erasing.apply({"image": image}, erasing.draw(key, SIZE))["image"]).max() < 1e-4
        )
    assert (images == 9).all()
    noise = np.unique(batch[batch != 9])
    assert len(noise) > 0.99 * (batch != 9).sum() if mode == "pixel" else 24 < len(noise) <= 24 * 2 * 3
    assert stats.kstest(noise, "norm").pvalue > 1e-3


def test_erasing_after_another_step_gives_the_hosts_noise():
    chain = native.sequential([native.ToTensor(), BlockErasing(0.8, mode="pixel", count=2)])
    image, keys = photo(*SIZE), Key.of(4).child(np.arange(6))
    for ours, key in zip(chain({"image": np.stack([image] * 6)}, key=4)["image"], keys.each(), strict=True):
        assert difference(ours, chain.apply({"image": image}, chain.draw(key, SIZE))["image"]).max() < 1e-4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PolicyStep("Cutout"), "'Cutout'"),
        (lambda: PolicyStep("Rotate", magnitude=-1), "magnitude"),
        (lambda: PolicyAugment([PolicyStep("Rotate")]), "list of lists"),
        (lambda: PolicyAugment([[PolicyStep("Rotate")]], 2, [1]), "count=2"),
        (lambda: PolicyAugment([[PolicyStep("Rotate")]], interpolation="box"), "'box'"),
        (lambda: BlockErasing(mode="noise"), "'noise'"),
        (lambda: BlockErasing(count=(3, 1)), "count"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("name", "batch", "message"),
    [
        ("Invert", {"image": np.zeros((1, 8, 8, 3), np.float32)}, "before ToTensor"),
        ("Rotate", {"image": np.zeros((1, 8, 8, 3), np.uint8), "boxes": np.ones((1, 1, 4))}, "boxes behind"),
        ("GaussianBlur", {"image": np.zeros((1, 8, 8, 3), np.uint8)}, "only on the host"),
    ],
)
def test_a_batch_that_a_policy_cannot_run_on_is_refused(name, batch, message):
    with pytest.raises(TypeError, match=message):
        PolicyAugment([[PolicyStep(name)]])(batch, key=0)
