"""Arguments that are variables, and so follow a schedule."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import native
from native import BrightnessOperator, Key
from tests.images import difference, photo
from tests.native.core.toys import assert_close, make_pipeline, on_image

PHOTO = photo(12, 16)
BATCH = {"image": np.stack([PHOTO] * 6)}
# How to make the operator, and the values that its argument starts and ends with.
ROWS = {
    "brightness": (BrightnessOperator, [0, 0], [-8, 16]),
    "noise": (native.NoiseOperator, 0, 4),
    "flip": (native.RandomHorizontalFlip, 0, 0.5),
    "solarize": (lambda value: native.RandomSolarize(value, 1), 256, 64),
    "sharpness": (lambda value: native.RandomAdjustSharpness(value, 1), 1, 4),
    "jitter": (native.ColorJitter, 0, 1.5),
    "hue": (lambda value: native.ColorJitter(hue=value), 0.125, 0.5),
    "blur": (lambda value: native.GaussianBlur(3, value), 0.125, 2),
    "gaussian noise": (lambda value: native.GaussianNoise(sigma=value), 0, 0.25),
    "erasing": (lambda value: native.RandomErasing(1, value), [0, 0], [0.125, 0.25]),
    "rotation": (native.RandomRotation, 0, 40),
    "translate": (lambda value: native.RandomAffine(0, value), [0, 0], [0.25, 0.5]),
    "scale": (lambda value: native.RandomAffine(0, scale=value), [1, 1], [0.5, 2]),
    "shear": (lambda value: native.RandomAffine(0, shear=value), 0, 30),
    "perspective": (lambda value: native.RandomPerspective(value, 1), 0, 0.75),
    "elastic": (lambda value: native.ElasticTransform(value, 1), 0, 20),
    "magnitude": (lambda value: native.RandAugment(3, value), 0, 25),
    "random_apply": (lambda value: native.random_apply([native.RandomInvert(1)], value), 0, 0.5),
    "random_choice": (
        lambda p: native.random_choice([native.Identity(), native.RandomInvert(1)], p),
        [1, 0],
        [1, 2],
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_a_variable_gives_what_its_present_value_would(name):
    make, start, end = ROWS[name]
    variable = nnx.Variable(jnp.float32(start))
    operator, fixed = make(variable), make(end)
    keys = Key.of(1).child(np.arange(6)).each()

    def on_host(operator):
        return np.stack([operator.apply({"image": PHOTO}, key)["image"] for key in keys])

    before, expected = on_host(operator), on_host(fixed)
    variable[...] = jnp.float32(end)
    assert difference(on_host(operator), expected).max() == 0 < difference(before, expected).max()
    if name in ("solarize", "sharpness", "gaussian noise", "random_apply", "random_choice"):
        assert difference(operator(BATCH, key=1)["image"], expected).max() <= 1
        return
    # The others' pixels depend on the variable through their draws alone.
    drawn = jax.jit(lambda operator, key: operator.draw(key, (12, 16)))(operator, keys[0])
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5),
        drawn,
        fixed.draw(keys[0], (12, 16)),
    )


def test_a_schedule_shows_in_the_next_batch_with_no_new_compile():
    amount, p, traces = nnx.Variable(jnp.float32(0)), nnx.Variable(jnp.float32(1)), []
    zero = on_image(lambda image: traces.append(1) or image * 0)
    pipeline = make_pipeline([zero, native.random_apply([BrightnessOperator(amount)], p)], drop_last=True)
    schedule, seen = optax.linear_schedule(1, 4, 3), []
    for step in range(4):
        amount[...], p[...] = schedule(step), step != 2
        seen.append(float(pipeline.step()["image"].mean()))
    assert (seen, len(traces)) == ([1, 2, 0, 4], 1)


def test_a_param_is_learned_and_a_value_out_of_bounds_is_held_to_them():
    operator = native.ColorJitter(brightness=nnx.Param(jnp.float32([0.5, 0.5])))
    grey = {"image": np.full((4, 2, 2, 3), 0.5, np.float32)}
    grads = nnx.grad(lambda operator: operator(grey, key=0)["image"].mean())(operator)
    assert_close(jax.tree.leaves(grads)[0].sum(), 0.5)
    std = nnx.Variable(jnp.float32(1))
    noise = native.NoiseOperator(std)
    std[...] = -1
    assert (noise(grey)["image"] == 0.5).all()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: native.RandomInvert(nnx.Variable(2.0)), ValueError, r"p must be within \[0, 1\]"),
        (lambda: native.RandomRotation(nnx.Variable(-1.0)), ValueError, "degrees must be within"),
        (lambda: BrightnessOperator(nnx.Variable(np.ones(3))), ValueError, "amount's variable.*shape"),
        (lambda: BrightnessOperator(nnx.Variable((0, 1))), TypeError, "number or an array"),
        (lambda: native.Normalize(nnx.Variable(0.5), 1), TypeError, "mean is fixed"),
        (lambda: native.MixUp(alpha=nnx.Variable(0.5)), TypeError, "alpha is fixed"),
    ],
)
def test_a_variable_that_cannot_be_followed_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
