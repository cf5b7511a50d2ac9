"""bfloat16, and the order of dimensions in memory."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat
from datarax_compat.utils.data import DataLoader
from tests.compat.tensor.against_torch import ARRAYS, assert_refused_alike, assert_same, cases, run

TO_BFLOAT16 = "x, m, v = (each.bfloat16() for each in (x, m, v)); "


def assert_close_in_bfloat16(ours, theirs):
    if isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_close_in_bfloat16(*pair)
    elif isinstance(theirs, torch.Tensor):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.double().numpy(), theirs.double().numpy(), rtol=2**-7, atol=2**-8)
    else:
        assert ours == theirs


@cases("""
    x + 1, 1 - x, x * 2.5, 2 / v, x / 255, -x, abs(x), v**2, v // 0.5, v % 2, v > 0.5, m == m, v + u
    v + h, v + d, v + v.float(), v + s, v * n, v + b, torch.cat([v, h]), torch.stack([v, k]), h + v[0]
    v.relu(), v.sigmoid(), v.sign(), v.frac(), v.exp(), v.abs().rsqrt(), v.floor(), m.round(decimals=1)
    v.clamp(0, 1), v.lerp(m[0], 0.25), (v / 0).nan_to_num(), (v / 0).isnan(), v.isclose(v + 1), v.deg2rad()
    x.sum(), x.mean(1), x.std(), x.norm(), x.cumsum(2), x.softmax(0), x.max(1), x.amin(), x.argmax(), x.any()
    m.sort(), m.topk(2), m.median(), m.median(1), (v / 0).sort(), v.unique(), torch.bucketize(m, v.sort()[0])
    m @ v, m.T @ m, torch.einsum("chw,w->ch", x, v), torch.outer(v, v), torch.where(b, m, 0.5), m.tril()
    x.mul_(2).add_(1), m.masked_fill(b, -1e30), m.index_add(1, k[:2], m[:, :2]), F.pad(m, (1, 1), value=2)
    torch.zeros(2, dtype=torch.bfloat16), torch.full_like(v, 3), torch.tensor([0.1, 7], dtype=torch.bfloat16)
    torch.arange(5, dtype=torch.bfloat16), torch.linspace(0, 1, 5, dtype=torch.bfloat16), v.new_ones(2)
    v.tolist(), v[0].item(), float(v[1]), v.long(), v.type(), v.is_floating_point(), v.view(torch.int16)
    f = torch.finfo(torch.bfloat16); f.max, f.eps, f.tiny, f.bits, isinstance(v, torch.BFloat16Tensor)
    F.interpolate(x[None], size=(6, 8)), v.dtype.is_floating_point, v.dtype.is_signed, v.element_size()
""")
def test_bfloat16_computes_as_in_torch(code):
    assert_close_in_bfloat16(*(run(library, TO_BFLOAT16 + code)[0] for library in (datarax_compat, torch)))


@cases("""
    ~v
    v & v
    k.add_(v)
    k[v]
    v.bincount()
""")
def test_bfloat16_is_refused_where_a_float_is(code):
    with pytest.raises((TypeError, RuntimeError, IndexError), match="float"):
        run(datarax_compat, TO_BFLOAT16 + code)


def test_bfloat16_rounds_as_in_torch_and_crosses_every_border():
    ours, theirs = datarax_compat.tensor(ARRAYS["x"]).bfloat16(), torch.tensor(ARRAYS["x"]).bfloat16()
    assert torch.equal(ours, theirs)
    for same in (
        datarax_compat.as_tensor(theirs),
        datarax_compat.tensor(theirs),
        pickle.loads(pickle.dumps(ours)),
    ):
        assert same.dtype is datarax_compat.bfloat16 and same.equal(ours)
    (batch,) = DataLoader([ours[0], theirs[1]], 2)
    assert batch.dtype == jnp.bfloat16 and ours.equal(batch)
    assert repr(ours.new_tensor([0.5])) == "tensor([0.5000], dtype=bfloat16)"


@pytest.mark.parametrize(
    "source", ["x.view(1, 2, 3, 4).repeat(2, 1, 1, 1)", "x.view(2, 2, 3, 2).permute(0, 3, 1, 2)"]
)
@pytest.mark.parametrize("name", ["contiguous_format", "channels_last", "preserve_format"])
@cases("""
    y.to(memory_format=f)
    y.to(torch.float64, memory_format=f)
    y.clone(memory_format=f)
    y.half(memory_format=f)
    torch.ones_like(y, memory_format=f)
    torch.rand_like(y, memory_format=f)
""")
def test_a_memory_format_gives_torchs_strides(code, name, source):
    assert_same(f"y, f = {source}, torch.{name}; z = {code}; z, z.stride(), z.is_contiguous(memory_format=f)")


@cases("""
    y = x.view(2, 2, 3, 2).contiguous(memory_format=torch.channels_last); y, y.stride(), y.contiguous()
    x.view(2, 2, 1, 3, 2).contiguous(memory_format=torch.channels_last_3d).stride()
    torch.empty(2, 3, 4, 5, memory_format=torch.channels_last).stride()
    x.is_contiguous(memory_format=torch.channels_last), x.is_pinned()
""")
def test_contiguous_takes_a_memory_format(code):
    assert_same(code)


@cases("""
    x.contiguous(memory_format=torch.channels_last)
    x.mT.contiguous(memory_format=torch.preserve_format)
    x.to(memory_format="channels_last")
    torch.zeros(2, memory_format=torch.contiguous_format)
""")
def test_a_memory_format_that_cannot_be_had_is_refused(code):
    assert_refused_alike(code)


def test_a_memory_format_of_torchs_is_ours_and_ours_can_be_pickled():
    assert datarax_compat.ones(2, 3, 4, 5).to(memory_format=torch.channels_last).stride() == (60, 1, 15, 3)
    assert pickle.loads(pickle.dumps(datarax_compat.channels_last)) is datarax_compat.channels_last
