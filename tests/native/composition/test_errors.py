import numpy as np
import pytest
from flax import nnx

import native
from native import BrightnessOperator, CenterCrop, CompositeOperatorConfig, CompositionStrategy
from tests.native.core.toys import make_batch, on_image, record_draw

S = CompositionStrategy
TWO = [BrightnessOperator(0.1), BrightnessOperator(0.2)]
FIELDS = {
    "merge_strategy": "stack",
    "merge_axis": 0,
    "merge_fn": max,
    "weights": [1, 2],
    "learnable_weights": True,
    "conditions": [bool, bool],
    "router": int,
    "default_branch": 0,
}
USED = {
    S.CONDITIONAL_SEQUENTIAL: {"conditions"},
    S.PARALLEL: {"merge_strategy", "merge_axis", "merge_fn"},
    S.WEIGHTED_PARALLEL: {"weights", "learnable_weights"},
    S.CONDITIONAL_PARALLEL: {"conditions", "merge_strategy", "merge_axis", "merge_fn"},
    S.BRANCHING: {"router", "default_branch"},
}


@pytest.mark.parametrize("strategy", list(S))
def test_a_field_that_the_strategy_does_not_use_is_an_error(strategy):
    for field in FIELDS.keys() - USED.get(strategy, set()):
        with pytest.raises(ValueError, match=f"{strategy.name} doesn't use {field}"):
            CompositeOperatorConfig(strategy, TWO, **{field: FIELDS[field]})


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: CompositeOperatorConfig("parallel", TWO), TypeError, "CompositionStrategy"),
        (lambda: CompositeOperatorConfig(S.BRANCHING, TWO), ValueError, "needs a router"),
        (lambda: CompositeOperatorConfig(S.CONDITIONAL_PARALLEL, TWO), ValueError, "needs conditions"),
        (
            lambda: CompositeOperatorConfig(S.PARALLEL, TWO, "sum", merge_fn=max),
            ValueError,
            "one or the other",
        ),
        (lambda: native.CompositeOperatorModule(TWO), TypeError, "CompositeOperatorConfig"),
        (lambda: native.sequential(TWO[0]), TypeError, "list of operators"),
        (lambda: native.sequential([TWO[0], nnx.Module()]), TypeError, r"operators\[1\]"),
        (lambda: native.ensemble_max([]), ValueError, "at least one operator"),
        (lambda: native.parallel(TWO, "median"), ValueError, "'concat'.*'median'"),
        (lambda: native.parallel(TWO, "sum", axis=1), ValueError, "doesn't use merge_axis"),
        (lambda: native.weighted_parallel(TWO, [1, 2, 3]), ValueError, "3 weights for the 2.*Brightness"),
        (lambda: native.weighted_parallel(TWO, [1, np.inf]), ValueError, "finite"),
        (lambda: native.conditional_sequential(TWO, [bool]), ValueError, "1 conditions for the 2"),
        (lambda: native.conditional_sequential(TWO, [bool, True]), TypeError, r"conditions\[1\]"),
        (lambda: native.branching(TWO, int, default=2), ValueError, "default_branch must be below 2"),
        (lambda: native.random_apply(TWO, 1.5), ValueError, "p must be from 0 to 1"),
        (lambda: native.random_choice(TWO, [1]), ValueError, "p must be 2 weights"),
        (lambda: native.random_choice(TWO, [0, 0]), ValueError, "not all 0"),
    ],
)
def test_bad_arguments_are_errors_at_construction(make, error, message):
    with pytest.raises(error, match=message):
        make()


def by_label(operators):
    return native.branching(operators, lambda sample: sample["label"])


@pytest.mark.parametrize(
    ("operator", "error", "message"),
    [
        (
            by_label([TWO[0], CenterCrop(2)]),
            ValueError,
            r"\['image'\].*operators\[1\] \(CenterCrop\).*2, 2, 3",
        ),
        (by_label([TWO[0], on_image(lambda x: x[1:])]), ValueError, r"operators\[1\] \(Element.*\[3, 4, 3\]"),
        (by_label([TWO[0], on_image(lambda x: x > 0)]), ValueError, "float32.*bool"),
        (by_label([TWO[0], record_draw()]), ValueError, r"\['draw'\].*gives nothing"),
        (native.random_apply([CenterCrop(2)]), ValueError, "the unchanged sample"),
        (native.ensemble_sum([TWO[0], CenterCrop(2)]), ValueError, r"\['image'\].*CenterCrop.*\(2, 2, 3\)"),
        (native.parallel(TWO, axis=4), ValueError, "merge_axis is 4"),
        (native.parallel(TWO, lambda outputs: 0), TypeError, "merge_fn must return a dict"),
        (native.branching(TWO, lambda s: 1 if s["label"] else 0), TypeError, "router.*jnp.where"),
        (native.branching(TWO, lambda s: [1, 0][s["label"]]), TypeError, "router.*jnp.where"),
        (native.branching(TWO, lambda s: np.argmax(np.asarray(s["image"]))), TypeError, "router.*jnp.where"),
        (native.branching(TWO, lambda s: "first"), TypeError, "router.*one bool or integer"),
        (native.branching(TWO, lambda s: None), TypeError, "router.*one bool or integer"),
        (native.branching(TWO, lambda s: s["image"].mean()), TypeError, "router.*float32"),
        (
            native.conditional_parallel(TWO[:1], [lambda s: s["image"] > 0]),
            TypeError,
            r"conditions\[0\].*4, 4",
        ),
        (
            native.sequential([TWO[0], on_image(lambda x: 1 / 0)]),
            ZeroDivisionError,
            r"operators\[1\].*SEQUENTIAL",
        ),
    ],
)
def test_the_first_trace_names_the_operator_and_the_leaf(operator, error, message):
    with pytest.raises(error, match=message):
        operator(make_batch())
