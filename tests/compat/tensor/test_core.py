import copy
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat as torch_like
from datarax_compat import Tensor
from tests.compat.tensor.against_torch import assert_refused_alike, assert_same, cases


@cases("""
    x.shape, x.size(), x.size(-1), x.shape[1:].numel(), x.dim(), x.ndim, x.numel(), len(x), x.shape + (1,)
    s.item(), n.item(), b[0, 0].item(), i.tolist(), s.tolist(), m.numpy(), np.asarray(u), np.array([n, n])
    int(s), float(n), bool(v[:1]), list(range(n)), "abc"[n], f"{s:.2f} {n}", sum(v), max(k), len({v, v, m})
    str(x.device), x.device.type, x.is_cuda, x.requires_grad, x.device == torch.device("cpu")
    v.dtype == torch.float32, v.dtype is torch.float, u.dtype != torch.int8, u.dtype in (torch.uint8, None)
    v.dtype.is_floating_point, u.dtype.is_signed, d.dtype.itemsize, {torch.int64: 1}[i.dtype]
    torch.iinfo(torch.uint8).max, torch.finfo(v.dtype).eps, torch.finfo().tiny, torch.iinfo(j.dtype).bits
    np.exp(d * 0), np.transpose(x, (1, 2, 0)), np.clip(v, 0, 1), np.stack([v, v]), np.from_dlpack(v)
    repr(k), repr(v), repr(v.round()), repr(n), repr(i), repr(v[:0])
    v.data = m; v, x.nbytes, u.itemsize, torch.detach(m)
""")
def test_python_protocols_work_as_in_torch(code):
    assert_same(code)


@cases("""
    len(s)
    list(s)
    bool(v)
    bool(e)
    v.item()
    int(v)
    float(v)
    range(s)
    range(k)
    x.size(3)
    f"{v:.2f}"
    torch.finfo(torch.uint8)
    torch.iinfo(torch.float32)
""")
def test_bad_input_raises_what_torch_raises(code):
    assert_refused_alike(code)


class Tagged(Tensor):
    def __new__(cls, data, tag):
        tagged = cls._wrap(np.asarray(data))
        tagged.tag = tag
        return tagged

    def _like(self, array):
        return Tagged(array, self.tag)


class Lazy(Tensor):
    __slots__ = ("compute",)

    def __init__(self, compute):
        self.compute = compute

    def __getattr__(self, name):
        if name != "_array":
            return super().__getattr__(name)
        self._array = self.compute()
        return self._array


@pytest.mark.parametrize(
    "use",
    [
        jax.jit(lambda array: array),
        jax.vmap(lambda row: row * 1),
        jax.device_put,
        jnp.asarray,
        jnp.abs,
        lambda tensor: jnp.zeros_like(tensor) + tensor,
        lambda tensor: tensor * jnp.ones(3, tensor.dtype),
        lambda tensor: jnp.stack([tensor])[0],
    ],
)
@pytest.mark.parametrize(
    "make", [Tensor._wrap, lambda array: Tagged(array, "a"), lambda array: Lazy(array.copy)]
)
def test_a_tensor_goes_straight_into_jax(make, use):
    result = use(make(np.arange(3, dtype=np.float32)))
    assert isinstance(result, jax.Array)
    assert (result.tolist(), result.dtype) == ([0, 1, 2], np.float32)


def test_a_jax_array_never_changes_with_a_tensor_made_from_it():
    array = jnp.zeros(3)
    assert torch_like.as_tensor(array).add_(1).tolist() == [1, 1, 1]
    assert array.tolist() == [0, 0, 0]


def test_a_read_only_array_is_copied():
    array = np.frombuffer(b"ab", np.uint8)
    assert torch_like.from_numpy(array).add_(1).tolist() == [98, 99]
    assert array.tobytes() == b"ab"


def test_real_torch_tensors_and_dtypes_are_accepted():
    real = torch.arange(3)
    assert np.shares_memory(torch_like.as_tensor(real).numpy(), real.numpy())
    assert torch_like.as_tensor(torch.ones(1, requires_grad=True)).tolist() == [1]
    mixed = (torch_like.stack([real, real]) + real)[real[:1]].to(torch.float16)
    assert (mixed.tolist(), mixed.dtype) == ([[0, 2, 4]], torch_like.float16)


def test_dtypes_equal_numpys_and_survive_pickling():
    assert torch_like.uint8 == np.uint8
    assert np.dtype("float32") == torch_like.float32
    assert {np.dtype("int64"): "found"}[torch_like.long] == "found"
    assert pickle.loads(pickle.dumps(torch_like.float32)) is torch_like.float32


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_keep_the_data_and_a_subclasss_attributes(duplicate):
    originals = [torch_like.arange(2), Tagged([0, 1], "a"), Lazy(lambda: np.arange(2))]
    copies = [duplicate(original).add_(1) for original in originals]
    assert [type(one) for one in copies] == [Tensor, Tagged, Tensor]
    assert [one.tolist() for one in originals + copies] == [[0, 1]] * 3 + [[1, 2]] * 3
    assert copies[1].tag == "a"


def test_a_subclass_survives_only_copies_casts_and_changes_in_place():
    tagged = Tagged([1.0, 2.0], "a")
    kept = [
        tagged.clone(),
        tagged.to(torch_like.half),
        tagged.detach(),
        tagged.requires_grad_(False),
        tagged.mul_(2),
    ]
    assert [one.tag for one in kept] == ["a"] * 5
    plain = [tagged + 1, tagged[:1], tagged.view(-1), tagged.double(), tagged.contiguous(), tagged.sum()]
    assert {type(one) for one in plain} == {Tensor}


@pytest.mark.parametrize(
    ("use", "error", "advice"),
    [
        (lambda: torch_like.ones(1).backward(), AttributeError, "jax.grad"),
        (lambda: torch_like.ones(1).cuda(), AttributeError, "jax.device_put"),
        (lambda: torch_like.ones(1).sinh_(), AttributeError, "jax.numpy.sinh"),
        (lambda: torch_like.optim, AttributeError, "Optax"),
        (lambda: torch_like.svd, AttributeError, "jax.numpy.linalg.svd"),
        (lambda: torch_like.nn.Conv2d, AttributeError, "flax.nnx"),
        (lambda: torch_like.nn.functional.gelu, AttributeError, "jax.nn.gelu"),
        (lambda: torch_like.ones(1).to("cuda"), RuntimeError, "jax.device_put"),
        (lambda: torch_like.ones(1, device="cuda:0"), RuntimeError, "jax.device_put"),
        (lambda: torch_like.ones(1, requires_grad=True), RuntimeError, "jax.grad"),
        (lambda: torch_like.ones(1).requires_grad_(), RuntimeError, "jax.grad"),
    ],
)
def test_the_rest_of_torch_points_to_the_jax_way(use, error, advice):
    with pytest.raises(error, match=advice):
        use()


def test_every_public_method_is_one_of_torchs():
    assert {name for name in vars(Tensor) if not name.startswith("_")} - set(dir(torch.Tensor)) == set()


def test_using_tensors_imports_no_torch_and_makes_no_jax_array():
    code = (
        "import sys, jax, datarax_compat as d; d.stack([d.rand(2)]).sum();"
        "print('torch' in sys.modules, jax.live_arrays())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False []\n"


def test_a_jax_array_made_from_a_tensor_keeps_its_values():
    tensor = torch_like.zeros(1024)
    array = jnp.array(tensor)
    tensor.add_(1)
    assert array.sum() == 0


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[3] / "docs" / "tensor.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["batch"].shape == (2, 3, 4, 4)
