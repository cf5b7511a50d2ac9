import argparse
import collections
import io
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import datarax_compat as dc

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["bfloat16", "float16", "float32", "float64"]


def value_from(library):
    grid = library.arange(24).reshape(2, 3, 4)
    return {
        "dtypes": [grid.to(getattr(library, name)) for name in DTYPES],
        "views": (grid.permute(2, 0, 1), grid[1, :, ::2], grid[0, 0, 1], grid[:0], grid[:1].expand(3, 3, 4)),
        "plain": collections.OrderedDict(a=[1, 2.5, "é", None, b"x"], shape=grid.shape, kind=grid.dtype),
    }


def described(value):
    if isinstance(value, dict):
        return type(value).__name__, {key: described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, [described(item) for item in value]
    if hasattr(value, "shape"):
        return type(value).__name__, tuple(value.shape), str(value.dtype).split(".")[-1], value.tolist()
    return str(value).split(".")[-1] if type(value).__name__ == "dtype" else value


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("reader", [torch, dc])
@pytest.mark.parametrize("maker", [torch, dc])
def test_both_libraries_read_what_was_saved(tmp_path, reader, maker, mmap):
    value = value_from(maker)
    if maker is torch:
        del value["plain"]
    dc.save(value, tmp_path / "a.pt")
    loaded = reader.load(tmp_path / "a.pt", weights_only=True, mmap=mmap)
    assert described(loaded) == described({key: value_from(torch)[key] for key in value})
    assert all(each.data_ptr() % 64 == 0 for each in loaded["dtypes"] if reader is torch)


@pytest.mark.parametrize("protocol", [2, 5])
def test_it_takes_an_open_file_a_batch_and_any_other_value(protocol):
    ones = dc.ones(2)
    value = [jnp.arange(3), ones, ones, np.arange(2), argparse.Namespace(size=ones), dc.device("cpu")]
    dc.save(value, file := io.BytesIO(), pickle_protocol=protocol)
    batch, first, second, array, options, device = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert torch.equal(batch, torch.arange(3, dtype=torch.int32))
    assert first is second is options.size
    assert (type(array), device) == (np.ndarray, torch.device("cpu"))


def test_a_value_that_is_refused_leaves_the_file_as_it_was(tmp_path):
    dc.save(1, tmp_path / "a.pt")
    with pytest.raises(TypeError, match="Can't save a Mask"):
        dc.save([dc.tv_tensors.Mask([[1]])], tmp_path / "a.pt")
    assert dc.load(tmp_path / "a.pt") == 1


@pytest.mark.slow
def test_it_needs_no_torch(tmp_path):
    code = "import sys; sys.modules['torch'] = None; import datarax_compat as t; t.save(t.ones(2), 'a.pt')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert torch.load(tmp_path / "a.pt").tolist() == [1, 1]
