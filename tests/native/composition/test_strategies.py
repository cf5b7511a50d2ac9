"""Each strategy against NumPy, alone and under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import native
from native import BrightnessOperator, CompositeOperatorConfig, CompositeOperatorModule, CompositionStrategy
from tests.native.core.toys import KEY, assert_close, assert_same, costly, make_batch, on_image

S = CompositionStrategy
BATCH = make_batch()
FUNCTIONS = [lambda x: x + 0.25, lambda x: 1.5 * x * x, lambda x: 1 - x]
CONDITIONS = [lambda s: s["label"] % 2 == 1, lambda s: s["image"].mean() > 0.6, lambda s: s["label"] > 3]
WEIGHTS = [0.5, 0.3, -0.4]


def outputs(x):
    return np.stack([fn(x) for fn in FUNCTIONS])


def chain(x, label):
    return FUNCTIONS[2](FUNCTIONS[1](FUNCTIONS[0](x)))


def conditional_chain(x, label):
    for fn, condition in zip(FUNCTIONS, CONDITIONS, strict=True):
        x = fn(x) if condition({"image": x, "label": label}) else x
    return x


def conditional_mean(x, label):
    holds = [condition({"image": x, "label": label}) for condition in CONDITIONS]
    return outputs(x)[holds].mean(0) if any(holds) else x


# The config's fields, the short constructor's arguments, and the result for one sample.
CASES = {
    S.SEQUENTIAL: ({}, {}, chain),
    S.CONDITIONAL_SEQUENTIAL: ({"conditions": CONDITIONS}, {"conditions": CONDITIONS}, conditional_chain),
    S.DYNAMIC_SEQUENTIAL: ({}, {}, chain),
    S.PARALLEL: ({"merge_strategy": "concat"}, {}, lambda x, label: np.concatenate(outputs(x), -1)),
    S.WEIGHTED_PARALLEL: (
        {"weights": WEIGHTS},
        {"weights": WEIGHTS},
        lambda x, label: np.tensordot(WEIGHTS, outputs(x), 1),
    ),
    S.CONDITIONAL_PARALLEL: (
        {"conditions": CONDITIONS, "merge_strategy": "mean"},
        {"conditions": CONDITIONS, "merge": "mean"},
        conditional_mean,
    ),
    S.ENSEMBLE_MEAN: ({}, {}, lambda x, label: outputs(x).mean(0)),
    S.ENSEMBLE_SUM: ({}, {}, lambda x, label: outputs(x).sum(0)),
    S.ENSEMBLE_MAX: ({}, {}, lambda x, label: outputs(x).max(0)),
    S.ENSEMBLE_MIN: ({}, {}, lambda x, label: outputs(x).min(0)),
    S.BRANCHING: (
        {"router": lambda s: s["label"] - 1, "default_branch": 1},
        {"router": lambda s: s["label"] - 1, "default": 1},
        lambda x, label: FUNCTIONS[label - 1 if 1 <= label <= 3 else 1](x),
    ),
}
each_strategy = pytest.mark.parametrize("strategy", list(S), ids=lambda strategy: strategy.name)


def build(strategy):
    operators = [BrightnessOperator(0.25), costly(FUNCTIONS[1]), on_image(FUNCTIONS[2])]
    config = CompositeOperatorConfig(strategy=strategy, operators=operators, **CASES[strategy][0])
    return CompositeOperatorModule(config, rngs=nnx.Rngs(0))


def expected(strategy, image=BATCH["image"]):
    return np.stack([CASES[strategy][2](x, label) for label, x in enumerate(image)])


def check(result, image):
    assert_close(result["image"], image)
    assert_same(result["label"], BATCH["label"])


def test_there_are_eleven_strategies():
    assert len(S) == len(CASES) == 11


@each_strategy
def test_a_batch_gets_what_numpy_gives_each_sample(strategy):
    operator = build(strategy)
    check(operator(BATCH), expected(strategy))
    check(jax.jit(operator)(BATCH), expected(strategy))
    check(nnx.jit(lambda operator, batch: operator(batch))(operator, BATCH), expected(strategy))


@each_strategy
def test_the_short_constructor_gives_the_same_on_single_samples(strategy):
    operator = getattr(native, strategy.name.lower())(list(map(on_image, FUNCTIONS)), **CASES[strategy][1])
    for asarray in (np.asarray, jnp.asarray):
        samples = [{"image": asarray(x), "label": asarray(n)} for n, x in enumerate(BATCH["image"])]
        results = [operator.apply(sample, operator.draw(KEY, (4, 4))) for sample in samples]
        assert_close([result["image"] for result in results], expected(strategy))
        assert_same([result["label"] for result in results], [sample["label"] for sample in samples])


@each_strategy
def test_it_runs_under_vmap_and_scan(strategy):
    operator = build(strategy)
    images = np.stack([BATCH["image"], BATCH["image"][::-1] / 2])

    def run(image):
        return operator({**BATCH, "image": image}, key=KEY)["image"]

    both = jax.jit(lambda x: (jax.vmap(run)(x), jax.lax.scan(lambda _, one: (None, run(one)), None, x)[1]))
    for result in both(images):
        assert_close(result, [expected(strategy, image) for image in images])


@each_strategy
def test_the_gradient_matches_finite_differences(strategy):
    operator, image = build(strategy), BATCH["image"].astype(float)
    gradient = jax.jit(jax.grad(lambda x: operator({**BATCH, "image": x}, key=KEY)["image"].sum()))(image)
    slope = (expected(strategy, image + 1e-7) - expected(strategy, image - 1e-7)) / 2e-7
    assert_close(gradient, slope.reshape(6, 4, 4, -1, 3).sum(3))


@each_strategy
def test_nested_in_a_merge_it_leaves_the_label_alone(strategy):
    result = native.parallel([build(strategy), build(strategy)], "stack", axis=1)(BATCH)
    check(result, np.stack([expected(strategy)] * 2, 1))


def test_all_strategies_nest_in_one_another():
    operator, reference = BrightnessOperator(0.25), lambda x, label: x + 0.25
    square, invert = FUNCTIONS[1:]
    for strategy in S:
        fields = {**CASES[strategy][0], **({"merge_strategy": "sum"} if strategy is S.PARALLEL else {})}
        operators = [operator, on_image(square), on_image(invert)]
        operator = CompositeOperatorModule(CompositeOperatorConfig(strategy, operators, **fields))

        def reference(x, label, first=reference, strategy=strategy):
            fns = [lambda x: first(x, label), square, invert]
            if strategy is S.BRANCHING:
                return fns[label - 1 if 1 <= label <= 3 else 1](x)
            if strategy.name.endswith("SEQUENTIAL"):
                for fn, condition in zip(fns, CONDITIONS, strict=True):
                    skipped = strategy is S.CONDITIONAL_SEQUENTIAL and not condition(
                        {"image": x, "label": label}
                    )
                    x = x if skipped else fn(x)
                return x
            values = np.stack([fn(x) for fn in fns])
            if strategy is S.CONDITIONAL_PARALLEL:
                holds = [condition({"image": x, "label": label}) for condition in CONDITIONS]
                return values[holds].mean(0) if any(holds) else x
            if strategy is S.WEIGHTED_PARALLEL:
                return np.tensordot(WEIGHTS, values, 1)
            return getattr(values, "sum" if strategy is S.PARALLEL else strategy.value.split("_")[1])(0)

    check(operator(BATCH), [reference(x, label) for label, x in enumerate(BATCH["image"])])


def test_more_than_ten_operators_keep_their_order():
    operator = native.sequential([on_image(lambda x, n=n: x / 2 + n) for n in range(12)])
    image = BATCH["image"]
    for n in range(12):
        image = image / 2 + n
    check(operator(BATCH), image)
    check(nnx.jit(lambda operator: operator(BATCH))(operator), image)
