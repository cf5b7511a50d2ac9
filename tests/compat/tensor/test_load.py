import collections
import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch

import datarax_compat
from datarax_compat import Tensor, load

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


@pytest.fixture
def save(tmp_path):
    def write(value, zipped=True, **options):
        torch.save(value, tmp_path / "saved.pt", _use_new_zipfile_serialization=zipped, **options)
        return tmp_path / "saved.pt"

    return write


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert type(ours) is Tensor and (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tolist() == theirs.tolist()
    elif isinstance(theirs, dict):
        assert type(ours) is type(theirs)
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        assert type(ours).__name__ == type(theirs).__name__
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert type(ours) is type(theirs)
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(("zipped", "mmap"), [(True, False), (True, True), (False, False)])
def test_it_reads_what_torch_saved(save, zipped, mmap, protocol):
    grid = torch.arange(24.0).view(2, 3, 4)
    value = {
        "dtypes": [grid.to(getattr(torch, name)) for name in DTYPES + ["uint16", "uint64"] * zipped],
        "views": (grid, grid.permute(2, 0, 1), grid[1, ::2, 1:], grid[0, 0].expand(3, 4), grid[1, 2, 3]),
        "empty": [torch.zeros(0, 3), grid[2:]],
        "state": torch.nn.BatchNorm1d(2).state_dict(),
        "parameter": torch.nn.Parameter(grid),
        "plain": [None, 1, 2.5, "é", b"\xff", b"", {1}, torch.Size([2]), collections.Counter("aab")],
        "numpy": [np.arange(6).reshape(2, 3), {"nested": (np.float32(2), np.ones(2))}],
    }
    assert_same(load(save(value, zipped, pickle_protocol=protocol), mmap=mmap), value)


@pytest.mark.parametrize(("zipped", "mmap"), [(True, False), (True, True), (False, False)])
def test_views_still_share_memory_and_changes_leave_the_file_alone(save, zipped, mmap):
    line = torch.zeros(4)
    path = save([line, line[2:]], zipped)
    whole, part = load(path, mmap=mmap)
    part += 1
    assert whole.tolist() == [0, 0, 1, 1] and not load(path)[0].any()


@FORMATS
def test_it_takes_an_open_file_and_any_way_of_saying_the_cpu(save, zipped):
    data = save([torch.ones(2), torch.int16], zipped).read_bytes()
    for place in ("cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda storage, location: storage):
        ones, dtype = load(io.BytesIO(data), place, weights_only=True)
        assert ones.tolist() == [1, 1] and dtype is datarax_compat.int16
    with pytest.raises(RuntimeError, match=r"jax\.device_put"):
        load(io.BytesIO(data), "cuda")


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))
    return path


def test_tensors_from_a_gpu_in_a_compressed_archive_come_to_the_cpu(save):
    path = rewritten(save(torch.ones(2)), lambda _, data: data.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:1"))
    places = []
    assert load(path, lambda _, place: places.append(place), mmap=True).tolist() == [1, 1]
    assert places == ["cuda:1"]


@FORMATS
@pytest.mark.parametrize("weights_only", [None, False])
def test_it_runs_no_code_from_the_file(save, tmp_path, zipped, weights_only):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match=r"saved\.pt: it calls \w+\.mkdir"):
        load(save(MakesAFolder(), zipped), weights_only=weights_only)
    assert not (tmp_path / "made").exists()


def test_a_file_cannot_change_a_dtype(save):
    setting = b"\x80\x02ctorch\nfloat32\nN}X\x04\0\0\0nameX\x01\0\0\0xs\x86b."
    with pytest.raises(pickle.UnpicklingError, match="can't be changed"):
        load(rewritten(save(1), lambda name, data: setting if name.endswith(".pkl") else data))
    assert datarax_compat.float32.name == "float32"


def test_a_tensor_cannot_reach_outside_its_storage(save):
    path = rewritten(save(torch.ones(9)[:7]), lambda _, data: data.replace(b"K\x07\x85", b"K\x70\x85"))
    with pytest.raises(pickle.UnpicklingError, match="buffer"):
        load(path)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (lambda: torch.nn.Linear(1, 1), "Linear.*state_dict"),
        (lambda: torch.eye(2).to_sparse(), "sparse"),
        (lambda: torch.ones(1, dtype=torch.complex64), "ComplexFloat"),
        (lambda: torch.ones(1)._neg_view(), "resolve_neg"),
        (lambda: np.array([None]), "array of object"),
    ],
)
def test_what_is_not_a_plain_tensor_is_named(save, value, named):
    with pytest.raises(pickle.UnpicklingError, match=named):
        load(save(value()))


@FORMATS
def test_a_file_that_was_cut_short_is_named(save, zipped):
    path = save({"x": torch.arange(100)}, zipped)
    data = path.read_bytes()
    for length in range(0, len(data), 37):
        path.write_bytes(data[:length])
        with pytest.raises(pickle.UnpicklingError, match=r"saved\.pt"):
            load(path)


@pytest.mark.parametrize("data", [b"version https://git-lfs", pickle.dumps([1]), b"\x93NUMPY"])
def test_another_kind_of_file_is_told_apart(data):
    with pytest.raises(pickle.UnpicklingError, match=r"not a file that torch\.save wrote"):
        load(io.BytesIO(data))
