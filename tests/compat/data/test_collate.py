import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from PIL import Image

import datarax_compat
from datarax_compat.utils.data import DataLoader, default_collate, default_convert
from datarax_compat.utils.data._utils.collate import collate, default_collate_fn_map
from tests.compat.data.loaders import Calling

Point = collections.namedtuple("Point", "x y")

SAMPLES = {
    "ints": lambda t, i: i,
    "floats": lambda t, i: i / 3,
    "bools": lambda t, i: i > 0,
    "an int and then floats": lambda t, i: i / 2 if i else 0,
    "a float and then ints": lambda t, i: i or 0.5,
    "numpy scalars": lambda t, i: np.float32(i),
    "numpy arrays": lambda t, i: np.full((2, 3), i, np.uint8),
    "empty arrays": lambda t, i: np.zeros((0, 4), np.float32),
    "tensors": lambda t, i: t.full((2,), i, dtype=t.int16),
    "tensors of no axes": lambda t, i: t.tensor(i),
    "tensors of mixed dtypes": lambda t, i: t.ones(2, dtype=t.float32 if i else t.uint8),
    "strings": lambda t, i: f"name {i}",
    "tuples": lambda t, i: (i, "a", b"b"),
    "lists": lambda t, i: [i, [i + 1, i + 2]],
    "named tuples": lambda t, i: Point(i, np.ones(2)),
    "dicts": lambda t, i: {"a": i, "b": {"c": "d"}},
    "ordered dicts": lambda t, i: collections.OrderedDict(b=i, a=0.5),
    "default dicts": lambda t, i: collections.defaultdict(list, a=i),
    "ranges": lambda t, i: range(i, i + 2),
}


def describe(value):
    if isinstance(value, torch.Tensor | datarax_compat.Tensor):
        return "tensor", str(value.numpy().dtype), tuple(value.shape), value.tolist()
    if isinstance(value, dict):
        return type(value), [(key, describe(item)) for key, item in value.items()]
    return (type(value), [describe(item) for item in value]) if isinstance(value, list | tuple) else value


@pytest.mark.parametrize("make", SAMPLES.values(), ids=SAMPLES)
def test_collate_and_convert_give_what_torch_gives(make):
    ours, theirs = ([make(module, index) for index in range(3)] for module in (datarax_compat, torch))
    assert describe(default_collate(ours)) == describe(torch.utils.data.default_collate(theirs))
    assert describe(default_collate(theirs)) == describe(torch.utils.data.default_collate(theirs))
    assert describe(default_convert(ours[1])) == describe(torch.utils.data.default_convert(theirs[1]))


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        ([None, None], "NoneType"),
        ([1, None], "None"),
        ([Image.new("L", (2, 2))] * 2, "ToTensor"),
        ([np.array(["a"])] * 2, "U1"),
        ([[1], [1, 2]], "entry 1 has 2"),
        ([np.ones(2), np.ones(3)], r"\(2,\).*\(3,\)"),
    ],
)
def test_what_torch_refuses_is_refused(batch, words):
    with pytest.raises((TypeError, RuntimeError)) as theirs:
        torch.utils.data.default_collate(batch)
    with pytest.raises(theirs.type, match=words):
        default_collate(batch)


def test_collate_takes_functions_for_other_types():
    functions = {**default_collate_fn_map, set: lambda batch, collate_fn_map: set().union(*batch)}
    assert describe(collate([(1, {1}), (2, {5})], collate_fn_map=functions))[1][1] == {1, 5}


def test_samples_of_different_sizes_are_named_with_their_shapes():
    dataset = Calling(8, lambda index: np.ones((3, 5 if index == 6 else 4)))
    with pytest.raises(RuntimeError, match=r"(?s)\(3, 4\).*\(3, 5\).*samples 4 and 6"):
        list(DataLoader(dataset, 4))


def test_tensors_leave_as_jax_arrays_and_the_rest_is_kept():
    @dataclasses.dataclass
    class Holder:
        values: object

    def collate_fn(samples):
        return {
            "own": Holder(datarax_compat.tensor(samples)),
            "numpy": np.array(samples),
            "ragged": (torch.ones(2), "a"),
        }

    batch = next(iter(DataLoader(range(4), 2, collate_fn=collate_fn)))
    assert isinstance(batch["own"].values, jax.Array) and batch["own"].values.dtype == jnp.int32
    assert type(batch["numpy"]) is np.ndarray
    assert type(batch["ragged"]) is tuple and isinstance(batch["ragged"][0], jax.Array)


def test_a_label_too_large_for_jax_is_an_error():
    with pytest.raises(OverflowError, match=r"batch\['id'\] holds 1099511627776.*jax_enable_x64"):
        list(DataLoader([{"id": 2**40}]))


def test_a_kept_batch_does_not_follow_a_buffer_that_the_collate_function_reuses():
    memory = np.zeros(2**16 + 64, np.uint8)
    buffer = datarax_compat.from_numpy(memory[-memory.ctypes.data % 64 :][: 2**16])
    batches = list(DataLoader(range(3), collate_fn=lambda samples: buffer.fill_(samples[0])))
    assert [int(batch[0]) for batch in batches] == [0, 1, 2]
