import numpy as np
import pytest
import torch
from torch.distributions import Beta, Dirichlet

from datarax_compat._random import Stream, stream

DRAWS = {
    "rand": (lambda s: s.rand(), lambda: torch.rand(1).item()),
    "uniform": (lambda s: s.uniform(0.08, 1.37), lambda: torch.empty(1).uniform_(0.08, 1.37).item()),
    "coarse": (lambda s: s.uniform(1e7, 1e7 + 2), lambda: torch.empty(1).uniform_(1e7, 1e7 + 2).item()),
    "one-point uniform": (lambda s: s.uniform(0.1, 0.1), lambda: torch.empty(1).uniform_(0.1, 0.1).item()),
    "randint": (lambda s: s.randint(-3, 9), lambda: torch.randint(-3, 9, (1,)).item()),
    "wide randint": (lambda s: s.randint(0, 2**28), lambda: torch.randint(2**28, (1,)).item()),
    "int64": (lambda s: s.random_int64(), lambda: torch.empty((), dtype=torch.int64).random_().item()),
    "randperm": (lambda s: s.randperm(4).tolist(), lambda: torch.randperm(4).tolist()),
    "multinomial": (
        lambda s: s.multinomial([0.2, 0, 0.5, 0.3]),
        lambda: torch.multinomial(torch.tensor([0.2, 0, 0.5, 0.3]), 1).item(),
    ),
    "short normal": (lambda s: s.normal(3).tolist(), lambda: torch.randn(3).tolist()),
    "beta": (lambda s: s.beta(0.2, 1.0), lambda: Beta(0.2, 1.0).sample().item()),
    "dirichlet": (
        lambda s: s.dirichlet([[1, 0.01, 7.5]] * 2).tolist(),
        lambda: Dirichlet(torch.tensor([[1, 0.01, 7.5]] * 2)).sample().tolist(),
    ),
}


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("seed", [0, 2**40 + 7])
def test_scalar_draws_equal_torchs(name, seed):
    ours, theirs = DRAWS[name]
    source = Stream(seed)
    torch.manual_seed(seed)
    actual, expected = [ours(source) for _ in range(700)], [theirs() for _ in range(700)]
    assert actual == expected
    assert type(actual[0]) is type(expected[0])


@pytest.mark.parametrize("size", [2, 256, 257, 5000, 1_000_000])
def test_permutations_equal_torchs_at_any_length(size):
    expected = torch.randperm(size, generator=torch.Generator().manual_seed(size))
    np.testing.assert_array_equal(Stream(size).randperm(size), expected.numpy(), strict=True)


def test_a_real_torch_generator_is_advanced():
    borrowed, alone = torch.Generator().manual_seed(3), torch.Generator().manual_seed(3)
    source = stream(borrowed)
    assert source.normal(1).tolist() == torch.randn(1, generator=alone).tolist()
    assert torch.randn(2, generator=borrowed).tolist() == torch.randn(2, generator=alone).tolist()
    assert source.normal(1).tolist() == torch.randn(1, generator=alone).tolist()
    assert source.randperm(999).tolist() == torch.randperm(999, generator=alone).tolist()
    assert borrowed.get_state().equal(alone.get_state())


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda s: s.uniform(1, 0), RuntimeError),
        (lambda s: s.randint(2, 2), RuntimeError),
        (lambda s: s.multinomial([0, 0]), RuntimeError),
        (lambda s: s.multinomial([2, -1]), RuntimeError),
        (lambda s: s.beta(0, 1), ValueError),
    ],
)
def test_impossible_draws_are_refused(draw, error):
    with pytest.raises(error):
        draw(Stream(0))
