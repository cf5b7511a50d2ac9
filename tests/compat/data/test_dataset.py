import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.utils.data import dataset as reference

import datarax_compat
from datarax_compat import Tensor
from datarax_compat.utils.data import dataset as ours


def stream_of(data, items):
    class Items(data.IterableDataset):
        def __iter__(self):
            return iter(items)

        def __len__(self):
            return len(items)

    return Items()


class Batched(list):
    def __getitems__(self, indices):
        return [f"batched {self[i]}" for i in indices]


class Short(list):
    def __getitems__(self, indices):
        return []


def test_every_name_of_torch_is_there():
    assert set(ours.__all__) == set(reference.__all__)


@pytest.mark.parametrize(
    "use",
    [
        lambda d: list(d.ConcatDataset(["ab", "", "cde"])),
        lambda d: [d.ConcatDataset(iter(["ab", "", "cde"]))[i] for i in range(-5, 0)],
        lambda d: d.ConcatDataset(["ab", "", "cde"]).cumulative_sizes,
        lambda d: list(d.Subset("abc", [2]) + d.Subset("de", [1, 0])),
        lambda d: list(d.StackDataset("ab", [1, 2])),
        lambda d: list(d.StackDataset(x="ab", y=[1, 2])),
        lambda d: d.StackDataset("ab", Batched([1, 2])).__getitems__([1, 0]),
        lambda d: d.StackDataset(x="ab", y=Batched([1, 2])).__getitems__([1, 0]),
        lambda d: len(d.StackDataset(x="abc")),
        lambda d: list(d.Subset("abcd", [3, 3, 0])),
        lambda d: d.Subset(np.arange(9), [8, 4, 2])[[0, 2]].tolist(),
        lambda d: d.Subset("abcd", [3, 1]).__getitems__([1, 0]),
        lambda d: d.Subset(Batched("abcd"), [3, 1]).__getitems__([1]),
        lambda d: list(stream_of(d, "ab") + stream_of(d, "c")),
        lambda d: len(d.ChainDataset([stream_of(d, "ab"), stream_of(d, "c")])),
    ],
)
def test_wrappers_give_what_torch_gives(use):
    assert use(ours) == use(reference)


@pytest.mark.parametrize("convert", [Tensor._wrap, np.asarray, jnp.asarray, torch.from_numpy])
def test_tensor_dataset_takes_any_kind_of_array(convert):
    rows = ours.TensorDataset(convert(np.arange(6.0).reshape(3, 2)), convert(np.arange(3)))
    assert len(rows) == 3
    assert [field.tolist() for field in rows[1]] == [[2.0, 3.0], 1]


@pytest.mark.parametrize("lengths", [[3, 7], [0, 10], [0.5, 0.5], [0.33, 0.33, 0.34], [0.15, 0.15, 0.7], [1]])
@pytest.mark.parametrize("own_generator", [False, True])
def test_random_split_picks_torchs_subsets(lengths, own_generator):
    def split(library, data):
        library.manual_seed(1)
        options = {"generator": library.Generator().manual_seed(42)} if own_generator else {}
        return [part.indices for part in data.random_split(range(10), lengths, **options)]

    assert split(datarax_compat, ours) == split(torch, reference)


def test_random_split_warns_of_an_empty_part():
    with pytest.warns(UserWarning, match="Split 1 is empty"):
        ours.random_split(range(3), [0.9, 0.1])


def test_the_old_spelling_of_cumulative_sizes_warns():
    with pytest.warns(FutureWarning):
        assert ours.ConcatDataset(["ab", "c"]).cummulative_sizes == [2, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda d: d.Dataset()[0],
        lambda d: d.IterableDataset(),
        lambda d: d.TensorDataset(torch.zeros(2), torch.zeros(3)),
        lambda d: d.TensorDataset([1, 2]),
        lambda d: d.TensorDataset(torch.tensor(1)),
        lambda d: d.StackDataset(),
        lambda d: d.StackDataset("a", y="b"),
        lambda d: d.StackDataset("a", "bc"),
        lambda d: d.StackDataset(Short("a")).__getitems__([0]),
        lambda d: d.ConcatDataset([]),
        lambda d: d.ConcatDataset([stream_of(d, "a")]),
        lambda d: d.ConcatDataset(["ab"])[2],
        lambda d: d.ConcatDataset(["ab"])[-3],
        lambda d: list(d.ChainDataset(["ab"])),
        lambda d: type("Mine", (d.Subset,), {"__getitem__": lambda self, i: i})("ab", [0]),
        lambda d: d.random_split(range(4), [1, 2]),
        lambda d: d.random_split(range(4), [1.5, -0.5]),
        lambda d: d.random_split(range(4), [2.0, 2.0]),
    ],
)
def test_bad_arguments_raise_what_torch_raises(call):
    with pytest.raises(Exception, match=r".") as expected:
        call(reference)
    with pytest.raises(expected.type):
        call(ours)
