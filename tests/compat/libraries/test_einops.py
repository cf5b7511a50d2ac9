import einops
import numpy as np
import pytest
import torch

import datarax_compat
from tests.compat.tensor.against_torch import ARRAYS, cases


@cases("""
    rearrange(x, "c h (a w) -> a h (w c)", a=2), rearrange([m, m], "n h w -> h (n w)")
    repeat(m, "h w -> h n w c", n=2, c=3), repeat(u, "h w -> (h 2) w"), einsum(x, v, "c h w, w -> c h")
    [reduce(x, "c h w -> h", name) for name in ("min", "max", "sum", "mean")]
    reduce(x, "c h w -> h", "prod"), reduce(b, "h w -> ", "any"), reduce(b, "h w -> w", "all")
    [pack([x, m], "* h w")[0], *unpack(x, [[], [1]], "* h w"), rearrange(v, "w -> 1 w")]
""")
def test_einops_gives_our_tensors_what_it_gives_torchs(code):
    ours, theirs = (
        eval(code, vars(einops) | {name: library.tensor(array) for name, array in ARRAYS.items()})
        for library in (datarax_compat, torch)
    )
    for one, other in zip(ours, theirs, strict=True):
        assert type(one) is datarax_compat.Tensor and one.dtype == other.dtype
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6)


def test_a_mean_of_integers_is_refused_as_for_torch():
    with pytest.raises(NotImplementedError):
        einops.reduce(datarax_compat.arange(4), "w -> ", "mean")
