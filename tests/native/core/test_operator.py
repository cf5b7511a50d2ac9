import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import native
from native import (
    BatchOperator,
    BrightnessOperator,
    ContrastOperator,
    ElementOperator,
    NoiseOperator,
    Operator,
)
from tests.native.core.toys import KEY, assert_close, assert_same, make_batch, on_image, record_draw

BATCH = make_batch()
IMAGE = BATCH["image"]


class Scale(Operator):
    def __init__(self):
        super().__init__()
        self.factor = nnx.Param(jnp.array(2.0))

    def apply(self, sample, params):
        return {**sample, "image": sample["image"] * self.factor[...]}


class Roll(BatchOperator):
    def draw(self, key, size):
        return size[0] // 4

    def apply(self, batch, params):
        return {name: jnp.roll(value, params, 0) for name, value in batch.items()}


def test_brightness_adds_and_clips_only_when_asked():
    assert_close(BrightnessOperator(0.5)(BATCH)["image"], IMAGE + 0.5)
    assert_close(BrightnessOperator(0.5, clip=True)(BATCH)["image"], (IMAGE + 0.5).clip(0, 1))
    assert_close(BrightnessOperator(0.5, clip=(0.6, 0.7))(BATCH)["image"], (IMAGE + 0.5).clip(0.6, 0.7))


def test_contrast_scales_about_each_images_own_mean():
    mean = IMAGE.mean((1, 2, 3), keepdims=True)
    assert_close(ContrastOperator(1.2)(BATCH)["image"], (IMAGE - mean) * 1.2 + mean)


def test_contrast_treats_each_stacked_view_as_an_image():
    views = native.parallel([BrightnessOperator(0.0), BrightnessOperator(1.0)], "stack")
    result = native.sequential([views, ContrastOperator(2.0)])(BATCH)["image"]
    assert_close(result[1], result[0] + 1)


def test_noise_has_the_given_deviation_and_differs_between_samples():
    noise = np.asarray(NoiseOperator(0.05)({"image": np.zeros((2, 64, 64, 3))}, key=KEY)["image"])
    assert abs(noise.std() - 0.05) < 1e-3 and abs(noise.mean()) < 1e-3
    assert abs(np.corrcoef(noise.reshape(2, -1))[0, 1]) < 0.03


def test_a_range_is_drawn_for_each_sample_of_the_named_field():
    result = BrightnessOperator((1, 2), "x")({"x": np.zeros((500, 2)), "image": np.zeros(500)}, key=KEY)
    amounts = np.asarray(result["x"])
    assert (amounts[:, 0] == amounts[:, 1]).all() and len(set(amounts[:, 0])) > 495
    assert 1 <= amounts.min() < 1.02 and 1.98 < amounts.max() <= 2
    assert not result["image"].any()


@pytest.mark.parametrize(("given", "expected"), [(np.uint8, np.float32), (jnp.bfloat16, jnp.bfloat16)])
def test_arithmetic_keeps_floats_and_turns_integers_to_float32(given, expected):
    image = BrightnessOperator(10)({"image": np.full((1, 2, 2, 3), 250, given)})["image"]
    assert image.dtype == expected and (image == 260).all()


def test_a_call_with_a_key_is_pure_and_one_without_advances():
    first, second = (NoiseOperator(1.0, rngs=nnx.Rngs(3)) for _ in range(2))
    assert_same(first(BATCH, key=KEY), first(BATCH, key=KEY))
    assert_same(first(BATCH), second(BATCH))
    for operator in (first, NoiseOperator(1.0), NoiseOperator(1.0, rngs=nnx.Rngs(noise=0))):
        assert (operator(BATCH)["image"] != operator(BATCH)["image"]).all()


@pytest.mark.parametrize("seed", [None, 0])
def test_nnx_jit_advances_the_operator(seed):
    operator = NoiseOperator(1.0, rngs=None if seed is None else nnx.Rngs(seed))
    twin = nnx.clone(operator)
    call = nnx.jit(lambda operator, batch: operator(batch))
    for _ in range(2):
        assert_close(call(operator, BATCH)["image"], twin(BATCH)["image"])


@pytest.mark.parametrize("seed", [None, 0])
def test_under_jax_jit_only_a_random_operator_needs_a_key(seed):
    rngs = None if seed is None else nnx.Rngs(seed)
    assert_close(jax.jit(BrightnessOperator(0.1, rngs=rngs))(BATCH)["image"], IMAGE + 0.1)
    with pytest.raises(ValueError, match=r"NoiseOperator needs random numbers.*key="):
        jax.jit(NoiseOperator(0.1, rngs=rngs))(BATCH)


def test_a_samples_draw_does_not_depend_on_the_length_of_the_batch():
    operator = record_draw()
    assert_same(operator(make_batch(3), key=KEY)["draw"], operator(make_batch(6), key=KEY)["draw"][:3])


def test_repeated_calls_trace_once():
    traces = []
    operator = on_image(lambda image: traces.append(1) or image + 1)
    for _ in range(3):
        operator(BATCH)
    assert len(traces) == 1


def test_a_subclass_can_hold_a_parameter_that_gets_a_gradient():
    grads = nnx.grad(lambda operator: operator(BATCH)["image"].sum())(Scale())
    assert_close(grads["factor"][...], IMAGE.sum())


def test_a_parameter_gets_a_gradient_through_apply_on_one_sample():
    grads = nnx.grad(lambda operator: operator.apply({"image": IMAGE[0]}, None)["image"].sum())(Scale())
    assert_close(grads["factor"][...], IMAGE[0].sum())
    chain = native.sequential([Scale()])
    grads = nnx.grad(lambda op: op.apply({"image": IMAGE[0]}, op.draw(0, (4, 4)))["image"].sum())(chain)
    assert_close(jax.tree.leaves(grads)[0], IMAGE[0].sum())


def test_a_batch_operator_sees_the_whole_batch_inside_a_composite():
    result = native.sequential([BrightnessOperator(1.0), Roll()])(BATCH)
    assert_close(result["image"], np.roll(IMAGE, 1, 0) + 1)
    assert result["label"].tolist() == [5, 0, 1, 2, 3, 4]


def test_any_pytree_is_a_batch():
    swap = ElementOperator(lambda sample, key: (sample[1], [sample[0] + 1]))
    assert_same(swap((IMAGE, BATCH["label"])), (BATCH["label"], [IMAGE + 1]))


def test_an_empty_batch_stays_empty():
    operator = native.random_choice([NoiseOperator(0.1), ContrastOperator(2.0)])
    assert operator(make_batch(0))["image"].shape == (0, 4, 4, 3)


def test_text_goes_around_the_operator():
    assert BrightnessOperator(0.1)({**BATCH, "name": list("abcdef")})["name"] == list("abcdef")


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ({"image": IMAGE, "label": np.arange(5)}, ValueError, r"batch\['image'\].*6.*batch\['label'\].*5"),
        ({"image": IMAGE, "label": 3}, ValueError, r"batch\['label'\] has no batch axis"),
        ({"picture": IMAGE}, KeyError, r"BrightnessOperator needs.*'image'.*'picture'"),
        ({"image": IMAGE, "id": np.full(6, 2**40 + 1)}, OverflowError, r"batch\['id'\] holds 1099511627777"),
        ({"image": {"op_0": IMAGE}}, TypeError, r"BrightnessOperator needs.*'image'.*array.*dict"),
    ],
)
def test_a_bad_batch_is_an_error_that_names_the_leaf(batch, error, message):
    with pytest.raises(error, match=message):
        BrightnessOperator(0.1)(batch)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: BrightnessOperator((2, 1)), ValueError, "amount"),
        (lambda: ContrastOperator("high"), TypeError, "factor"),
        (lambda: NoiseOperator(-1), ValueError, "std"),
        (lambda: NoiseOperator(1, rngs=0), TypeError, r"nnx.Rngs\(0\)"),
        (lambda: ElementOperator(3), TypeError, "fn must be a function"),
        (lambda: ElementOperator(lambda sample, key: None)(BATCH), TypeError, "returned None"),
        (lambda: Operator()(BATCH), NotImplementedError, "must define apply"),
        (lambda: type("Mine", (NoiseOperator,), {"apply": print, "__module__": "mine"}), TypeError, "Mine"),
    ],
)
def test_a_bad_operator_is_an_error_that_names_the_cause(make, error, message):
    with pytest.raises(error, match=message):
        make()
