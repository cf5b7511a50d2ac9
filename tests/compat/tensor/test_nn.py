import pickle
from collections import OrderedDict

import pytest
import torch

import datarax_compat
from datarax_compat import nn
from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases, run


@cases("""
    F.one_hot(k), F.one_hot(k.view(2, 2), 5), F.one_hot(n, num_classes=3), F.one_hot(k[:0], 2)
    F.pad(m, (1, 2)), F.pad(u, [0, 1, 2, 0], value=255), F.pad(x, (-1, 2, 1, -1))
    F.pad(b, (1, 0)), F.pad(m, (0, 0))
    F.pad(x, (3, 1, 2, 0), "reflect"), F.pad(x, (5, 1), "replicate"), F.pad(x, (1, 4, 0, 2), mode="circular")
    F.pad(x, (-1, 2), "reflect"), F.pad(x, (2, -1), "replicate")
    F.pad(x, (-1, 2), "circular"), F.pad(m.T, (1, 1))
    nn.Identity(3, a=1)(v), nn.Sequential()(v), nn.Sequential(nn.Identity(), nn.Sequential())(v)
    q = nn.Sequential(nn.Identity(), nn.Sequential(nn.Identity())); repr(q), repr(q[1:]), len(q), repr(q[-1])
    q = nn.Sequential(); q.add_module("a", nn.Identity()); q.append(nn.Module()); repr(q), q.a is q[0]
    q = nn.Sequential(nn.Module()); q.insert(0, nn.Identity()); q += q[:1]; del q[1]; repr(q + q)
    q = nn.ModuleList([nn.Identity(), nn.Identity(), nn.Module()]); repr(q), repr(q[1:])
    q = nn.ModuleList([nn.Identity(), nn.Identity(), nn.Module()]); repr(nn.ModuleList())
    q = nn.ModuleList(); q.extend([nn.Module()] * 2); q[0] = nn.Identity(); repr(q.pop(1)), repr(q)
    q = nn.Module(); q.a = q.b = nn.Identity(); repr(q), len(list(q.children())), len(list(q.modules()))
    q = nn.Sequential(nn.Identity()); q[0].training, q.eval()[0].training, q.train()[0].training
    q = nn.Module(); q.register_buffer("mean", v); q.mean
    q = type("A", (nn.Module,), {"extra_repr": lambda self: "p=1"})(); r = repr(q); q.c = nn.Module(); r
    q = type("A", (nn.Module,), {"extra_repr": lambda self: "p=1"})(); r = repr(q); q.c = nn.Module(); repr(q)
""")
def test_modules_and_functional_work_as_in_torch(code):
    assert_same(code)


@cases("""
    F.one_hot(j)
    F.one_hot(k, 2)
    F.one_hot(k - 1)
    F.one_hot(k[:0])
    F.pad(m, (1,))
    F.pad(v, (1, 1, 1, 1))
    F.pad(v, (-3, -3))
    F.pad(x, (4, 0), "reflect")
    F.pad(x, (5, 0), "circular")
    F.pad(m, (1, 1, 1, 1), "reflect")
    F.pad(x, (1, 1), "edge")
    F.pad(x, (1, 1), "reflect", 2)
    nn.Module()(v)
    nn.ModuleList()(v)
    nn.Sequential(abs)
    nn.Sequential()[0]
    nn.Module().train(1)
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)


class Scale(nn.Module):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, value, offset=0):
        return value * self.factor + offset


def test_a_subclass_need_not_call_the_base_constructor():
    assert Scale(2)(3, offset=1) == 7
    assert repr(Scale(2).eval()) == "Scale()"


def test_sequential_runs_in_order_after_pickling():
    chain = pickle.loads(pickle.dumps(nn.Sequential(OrderedDict(first=Scale(2), second=Scale("a")))))
    chain.second = Scale(5)
    assert chain(1) == 10


@cases("""
    F.interpolate(x[None], (5, 7)), F.interpolate(b[:, None, None].float(), [2, 9])[:, 0] > 0.5
    F.interpolate(x, 9), F.interpolate(u[None, None], 2, mode="nearest-exact"), F.interpolate(x[None], (3, 4))
    F.interpolate(x[None], scale_factor=2), F.interpolate(x, scale_factor=0.7, recompute_scale_factor=True)
    F.interpolate(x, 8, mode="linear"), F.interpolate(x[None], (6, 2), mode="bilinear", align_corners=False)
    F.interpolate(x[None], (2, 2), mode="bilinear", antialias=True), F.interpolate(x[None], 2, mode="bicubic")
    F.interpolate(x, 3, mode="area"), F.interpolate(x[None], scale_factor=(2.2, 0.7), mode="area")
    F.interpolate(x[None, None], 2, mode="area"), F.interpolate(x, scale_factor=1.7, mode="linear")
    [F.interpolate(x[None], scale_factor=s, mode=k) for s in (0.7, 2.1) for k in ("nearest", "nearest-exact")]
""")
def test_interpolate_works_as_in_torch(code):
    assert_same(code)


@pytest.mark.parametrize(
    "mode", ["nearest", "nearest-exact", "bilinear", "bicubic", "bilinear aa", "bicubic aa"]
)
@pytest.mark.parametrize("dtype", [torch.float64, torch.uint8])
def test_a_fractional_scale_samples_where_torch_does(mode, dtype):
    image = (torch.rand(1, 2, 11, 9, generator=torch.Generator().manual_seed(0)) * 255).to(dtype)
    levels = 0 if mode.startswith("nearest") else 2 if dtype == torch.uint8 else 1e-10
    for scale in (0.7, 1.1, 2.1):
        options = {"scale_factor": scale, "mode": mode.split()[0], "antialias": mode.endswith("aa")}
        ours = torch.as_tensor(datarax_compat.nn.functional.interpolate(image, **options))
        expected = torch.nn.functional.interpolate(image, **options)
        torch.testing.assert_close(ours.double(), expected.double(), rtol=0, atol=levels)


@cases("""
    F.interpolate(x)
    F.interpolate(x, 2, 2)
    F.interpolate(x, (2, 2))
    F.interpolate(x, 2.5)
    F.interpolate(x, 0)
    F.interpolate(m, 2)
    F.interpolate(x, 2, mode="bilinear")
    F.interpolate(x, 2, align_corners=False)
    F.interpolate(x, 2, antialias=True)
    F.interpolate(i[None], 2)
""")
def test_interpolate_refuses_what_torch_refuses(code):
    assert_refused_alike(code)


@cases("""
    F.interpolate(x, 2, mode="linear", align_corners=True)
    F.interpolate(x[None, None], 2)
""")
def test_interpolate_says_what_it_lacks(code):
    with pytest.raises(NotImplementedError):
        run(datarax_compat, code)


@cases("""
    nn.utils.rnn.pad_sequence([m, m[:1], e])
    nn.utils.rnn.pad_sequence((k, j[:2], v[:3]), True, -100)
    nn.utils.rnn.pad_sequence([v[:1], v], padding_value=0.5, padding_side="left")
    nn.utils.rnn.pad_sequence(x)
    nn.utils.rnn.pad_sequence([b[0], b[1, :2]], True, True)
    nn.utils.rnn.pad_sequence(iter([u, u[:1]]), True, 255)
""")
def test_sequences_are_padded_as_in_torch(code):
    assert_same(code)


@cases("""
    nn.utils.rnn.pad_sequence([])
    nn.utils.rnn.pad_sequence(3)
    nn.utils.rnn.pad_sequence([m, m[:, :2]])
    nn.utils.rnn.pad_sequence([v], padding_side="both")
    nn.utils.rnn.pad_sequence([u], padding_value=300)
""")
def test_sequences_that_cannot_be_padded_are_refused(code):
    assert_refused_alike(code)
