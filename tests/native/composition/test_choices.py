"""Routers, conditions and the random composites."""

import collections
import itertools

import jax
import numpy as np
import pytest
from flax import nnx

import native
from native import BrightnessOperator, NoiseOperator, RandomOrder
from tests.native.core.toys import KEY, assert_close, assert_same, costly, make_batch, on_image

ZEROS = {"image": np.zeros((3000, 1, 1, 1), np.float32)}
cheap_and_costly = pytest.mark.parametrize(
    "add",
    [BrightnessOperator, lambda n: on_image(lambda x: x + n), lambda n: costly(lambda x: x + n)],
    ids=["built-in", "cheap", "costly"],
)


def shares(operator):
    values = operator(ZEROS, key=KEY)["image"].ravel().tolist()
    return {value: count / len(values) for value, count in collections.Counter(values).items()}


@cheap_and_costly
def test_a_router_may_use_lax_cond(add):
    batch = make_batch(8)
    operator = native.branching(
        [add(1), add(2)], lambda s: jax.lax.cond(s["label"] > 5, lambda: 1, lambda: 0)
    )
    assert_close(operator(batch)["image"], batch["image"] + np.repeat([1, 2], [6, 2])[:, None, None, None])


@cheap_and_costly
def test_an_index_out_of_range_goes_to_the_default_branch(add):
    batch = {"image": np.zeros(5, np.float32), "label": np.array([-1, 0, 1, 2, 99])}
    operators = [add(10), add(20)]
    for default, expected in [(None, [10, 10, 20, 10, 10]), (1, [20, 10, 20, 20, 20])]:
        assert (
            native.branching(operators, lambda s: s["label"], default=default)(batch)["image"].tolist()
            == expected
        )


def test_a_constant_router_and_a_single_branch_work():
    assert shares(native.branching([BrightnessOperator(1), NoiseOperator(1)], lambda s: 0)) == {1: 1}
    assert shares(native.branching([on_image(lambda x: x + 2)], lambda s: 5)) == {2: 1}


def test_a_second_parameter_gets_each_samples_own_key():
    operators = [BrightnessOperator(1), BrightnessOperator(2)]
    coin = lambda sample, key: jax.random.bernoulli(key)  # noqa: E731
    assert shares(native.branching(operators, coin)) == pytest.approx({1: 0.5, 2: 0.5}, abs=0.03)
    independent = dict.fromkeys(range(4), 0.25)
    assert shares(native.conditional_sequential(operators, [coin, coin])) == pytest.approx(
        independent, abs=0.03
    )


def test_a_router_may_be_a_module_with_parameters():
    class Threshold(nnx.Module):
        def __init__(self):
            self.level = nnx.Param(np.float32(1))

        def __call__(self, sample):
            return sample["image"].mean() > self.level[...]

    operator = native.branching([BrightnessOperator(1), BrightnessOperator(2)], Threshold())
    assert shares(operator) == {1: 1}
    operator.router.level.set_value(np.float32(-1))
    assert shares(operator) == {2: 1}


def test_on_a_cpu_a_costly_branch_runs_only_for_its_own_samples():
    if jax.default_backend() != "cpu":
        pytest.skip("an accelerator computes every branch")
    ran = []

    def branch(index):
        return on_image(lambda x: jax.debug.callback(lambda _: ran.append(index), x) or x + index)

    jax.block_until_ready(
        native.branching([branch(n) for n in range(3)], lambda s: s["label"] % 2)(make_batch())
    )
    jax.effects_barrier()
    assert sorted(ran) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(("make", "loops"), [(on_image, False), (costly, True)])
def test_branches_of_plain_arithmetic_need_no_loop(make, loops):
    operator = native.random_choice([make(lambda x: (x + 0.1).clip(0, 1)), make(lambda x: 1 - x)])
    program = jax.jit(operator).lower(make_batch(side=32), key=KEY).as_text()
    assert ("while" in program) == (loops and jax.default_backend() == "cpu")


@cheap_and_costly
def test_random_apply_runs_all_of_its_operators_or_none(add):
    assert shares(native.random_apply([add(1), add(2)], 0.3)) == pytest.approx({0: 0.7, 3: 0.3}, abs=0.03)
    assert shares(native.random_apply([add(1)], 0)) == {0: 1}
    assert shares(native.random_apply([add(1)], 1)) == {1: 1}


@cheap_and_costly
def test_random_choice_follows_its_weights(add):
    operators = [add(1), add(2), add(3)]
    assert shares(native.random_choice(operators, [3, 0, 1])) == pytest.approx({1: 0.75, 3: 0.25}, abs=0.03)
    assert shares(native.random_choice(operators)) == pytest.approx(dict.fromkeys([1, 2, 3], 1 / 3), abs=0.03)


def test_random_order_gives_every_permutation_equally_often():
    operator = RandomOrder([costly(lambda x, digit=digit: 10 * x + digit) for digit in (1, 2, 3)])
    expected = {int("".join(digits)): 1 / 6 for digits in itertools.permutations("123")}
    assert shares(operator) == pytest.approx(expected, abs=0.03)
    assert shares(RandomOrder([])) == {0: 1}
    assert shares(RandomOrder([BrightnessOperator(1)])) == {1: 1}


def test_one_operator_used_twice_draws_twice():
    noise = NoiseOperator(1.0)
    assert native.sequential([noise, noise])(ZEROS, key=KEY)["image"].var() == pytest.approx(2, abs=0.2)
    first, second = native.parallel([noise, noise], "stack")(ZEROS, key=KEY)["image"]
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.06


def nested_random():
    inner = RandomOrder([native.ContrastOperator((0.5, 2)), NoiseOperator(0.1), native.RandomVerticalFlip()])
    mixed = native.ensemble_mean([native.random_apply([inner]), BrightnessOperator((0, 1))])
    return native.random_choice([mixed, on_image(lambda x: x * x)], [3, 1], rngs=nnx.Rngs(0))


def test_nested_random_composites_draw_the_same_under_every_transformation():
    operator, batch = nested_random(), make_batch(16)
    keys = jax.random.split(KEY)
    expected = np.stack([operator(batch, key=key)["image"] for key in keys])

    def run(key, image=batch["image"]):
        return operator({**batch, "image": image}, key=key)["image"]

    assert_close(jax.jit(jax.vmap(run))(keys), expected)
    assert_close(jax.lax.map(run, keys), expected)
    assert_close(nnx.jit(lambda op, key: op(batch, key=key))(operator, keys[0])["image"], expected[0])
    gradient = jax.jit(jax.grad(lambda image: run(keys[0], image).sum()))(batch["image"])
    slope = (run(keys[0], batch["image"] + 0.01) - run(keys[0], batch["image"] - 0.01)) / 0.02
    np.testing.assert_allclose(gradient.sum((1, 2, 3)), slope.sum((1, 2, 3)), rtol=1e-3)


@pytest.mark.filterwarnings("error")
def test_the_host_draws_what_the_compiled_program_draws():
    operator, batch = nested_random(), make_batch(16)
    result = operator(batch, key=KEY)
    for index, image in enumerate(batch["image"]):
        params = operator.draw(native.Key.of(KEY).child(index), (4, 4))
        assert_close(operator.apply({"image": image}, params)["image"], result["image"][index])
    assert_same(result["label"], batch["label"])


def test_a_choice_can_be_fixed_in_the_parameters():
    operator = native.random_choice([BrightnessOperator(1), BrightnessOperator((0, 1))])
    params = {"choices": [1], "operators": [None, {"amount": 7.0}]}
    assert operator.apply({"image": np.zeros(1)}, params)["image"] == 7
