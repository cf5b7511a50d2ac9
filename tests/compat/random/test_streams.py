"""Single draws have a quick path of their own, which the transforms take."""

import numpy as np
import pytest
import torch

import datarax_compat as ours
import native
from datarax_compat.transforms import v2
from tests.compat.transforms.sides import OURS, THEIRS

# Each makes a function that draws once.
DRAWS = {
    "rand": "lambda: torch.rand(1).item()",
    "uniform": "lambda: torch.empty(1).uniform_(0.08, 1.37).item()",
    "coarse": "lambda: torch.empty(1).uniform_(1e7, 1e7 + 2).item()",
    "one-point uniform": "lambda: torch.empty(1).uniform_(0.1, 0.1).item()",
    "randint": "lambda t=RandomResize(-3, 9): t.make_params([])['size'][0]",
    "wide randint": "lambda t=RandomResize(0, 2**28): t.make_params([])['size'][0]",
    "randperm": "lambda: torch.randperm(4).tolist()",
    "multinomial": "lambda t=RandomChoice([int, str, float, bool], [0.2, 0, 0.5, 0.3]): repr(t(1))",
    "short normal": "lambda: torch.randn(3).tolist()",
    "beta": "lambda t=MixUp(alpha=0.2): t.make_params([])['lam']",
    "dirichlet": "lambda t=AugMix(): t._sample_dirichlet(torch.tensor([[1, 0.01, 7.5]] * 2)).tolist()",
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("seed", [0, 2**40 + 7])
def test_scalar_draws_equal_torchs(name, seed):
    def draws(side):
        draw = side.make("v2", DRAWS[name])
        side.seed(seed)
        return [draw() for _ in range(700)]

    expected, actual = draws(THEIRS), draws(OURS)
    assert actual == expected
    assert type(actual[0]) is type(expected[0])


def test_an_operators_key_is_torchs_random_int64():
    step, images = v2.from_native(native.Identity()), [ours.zeros(1, 2, 2)]
    expected = torch.empty(700, dtype=torch.int64).random_(generator=torch.Generator().manual_seed(5))
    ours.manual_seed(5)
    assert [step.make_params(images)["key"] for _ in expected] == expected.tolist()


@pytest.mark.parametrize("size", [2, 256, 257, 5000, 1_000_000])
def test_permutations_equal_torchs_at_any_length(size):
    orders = (each.randperm(size, generator=each.Generator().manual_seed(size)) for each in (ours, torch))
    np.testing.assert_array_equal(*(order.numpy() for order in orders), strict=True)


def test_a_real_torch_generator_is_advanced():
    borrowed, alone = torch.Generator().manual_seed(3), torch.Generator().manual_seed(3)
    assert ours.randn(1, generator=borrowed).tolist() == torch.randn(1, generator=alone).tolist()
    assert torch.randn(2, generator=borrowed).tolist() == torch.randn(2, generator=alone).tolist()
    assert ours.randn(1, generator=borrowed).tolist() == torch.randn(1, generator=alone).tolist()
    assert ours.randperm(999, generator=borrowed).tolist() == torch.randperm(999, generator=alone).tolist()
    assert borrowed.get_state().equal(alone.get_state())


@pytest.mark.parametrize(
    ("text", "edit", "error"),
    [
        ("RandomRotation(1)", {"degrees": [1, 0]}, RuntimeError),
        ("RandomResize(2, 3)", {"max_size": 2}, RuntimeError),
        ("RandomChoice([str, repr])", {"p": [0, 0]}, RuntimeError),
        ("RandomChoice([str, repr])", {"p": [2, -1]}, RuntimeError),
        ("MixUp(num_classes=5)", {"alpha": 0}, ValueError),
    ],
)
def test_impossible_draws_are_refused(text, edit, error):
    vars(transform := OURS.make("v2", text)).update(edit)
    with pytest.raises(error):
        transform(OURS.given("batch"))
