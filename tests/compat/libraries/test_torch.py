"""This package's values in torch's functions, its loader, and libraries that are written on it."""

import abc
import collections
import contextlib
import functools
import itertools
import sys
import types

import numpy as np
import pytest
import torch
import torchvision.transforms.v2
import torchvision.tv_tensors
from timm.data.loader import fast_collate
from timm.data.random_erasing import RandomErasing

import datarax_compat
import datarax_compat.transforms.v2
from datarax_compat import datasets, transforms, tv_tensors
from datarax_compat._tensor import bridge
from datarax_compat.utils.data import DataLoader
from tests.compat.tensor.against_torch import ARRAYS, cases


@cases("""
    torch.stack([x, real]), torch.cat((real, x), dim=1), torch.einsum("chw,hw->c", x, m), torch.where(b, m, 0)
    torch.nn.functional.interpolate(x[None], scale_factor=2.0), torch.fft.rfft(v).abs()
    torch.nn.functional.pad(x, (1, 1)), torch.nn.utils.rnn.pad_sequence([v, v[:2]]), torch.clamp(v, min=s)
    real + x, real.mul(m), real @ v, real > v, real[:, :, k], real[..., :n], real.type_as(d)
    real[n - 1], torch.nn.ReLU()(x)
    torch.empty(2, dtype=h.dtype, device=x.device).fill_(1), real.to(d.dtype), real.to(x.device), real.to(d)
    torch.zeros_like(u), torch.arange(3, dtype=j.dtype), torch.as_tensor(u), torch.tensor([1], dtype=u.dtype)
    real[None].contiguous(memory_format=library.channels_last).stride(), real.sum(dtype=library.float64)
    x.dtype == real.dtype, real.dtype == x.dtype, x.device == real.device, real.device == x.device
    torch.add(m, 1, out=x[0]), torch.relu_(v), x.tolist(), v.tolist()
    isinstance(real, library.FloatTensor), isinstance(real, library.LongTensor), library.is_tensor(real)
""")
def test_torchs_functions_take_our_values_as_their_own(code):
    def run(library):
        names = {name: library.tensor(array) for name, array in ARRAYS.items()}
        return eval(code, names | {"torch": torch, "library": library, "real": torch.tensor(ARRAYS["x"])})

    torch.testing.assert_close(run(datarax_compat), run(torch))


def indexed(code, library, tv_tensors):
    names = {name: library.tensor(array) for name, array in ARRAYS.items()}
    names |= {"library": library, "tv_tensors": tv_tensors, "torch": torch, "real": torch.tensor(ARRAYS["x"])}
    steps, _, last = code.rpartition("; ")
    exec(steps, names)
    return eval(last, names)


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@cases("""
    real[k % 2], real[k[1:3]], real[k[1:2]], real[0][b], real[0][b[:, 0]], real[library.zeros(40).long()]
    real[tuple(k[1:3])], real[0, *k[1:3]], [real[index] for index in (k[1:3], tuple(k[1:3]), k[1:3])]
    index = k[1:3]; i, j = index; real[i, j]
    real[k[1:3]] = 0; real[0][b] = v[0]; real
    real[tv_tensors.Mask(k[1:3])]
""")
def test_a_short_tensor_indexes_a_torch_tensor(code):
    expected = indexed(code, torch, torchvision.tv_tensors)
    torch.testing.assert_close(indexed(code, datarax_compat, tv_tensors), expected)


def test_an_index_that_an_older_torch_has_taken_apart_is_put_together_or_refused(monkeypatch):
    monkeypatch.setattr(bridge, "_hands_over_tuples", lambda: True)
    real = torch.arange(6).view(3, 2)
    rows, mask, pair = (datarax_compat.tensor(each) for each in ([2, 0, 1], [True, False, True], [1, 0]))
    assert real[tuple(rows)].tolist() == [[4, 5], [0, 1], [2, 3]]
    assert real[tuple(mask)].tolist() == [[0, 1], [4, 5]]
    assert real[pair[0], pair[1]] == 2
    with pytest.raises(IndexError, match=r"torch.as_tensor\(index\)"):
        real[tuple(pair)]


def test_a_torch_tensor_is_a_tensor_but_of_no_subclass():
    class Abstract(datarax_compat.Tensor, abc.ABC):
        pass

    for real in (torch.ones(1), torch.nn.Parameter(torch.ones(1))):
        assert isinstance(real, datarax_compat.Tensor) and issubclass(type(real), datarax_compat.Tensor)
        assert not isinstance(real, tv_tensors.Image | Abstract)
    assert isinstance(Abstract([1]), datarax_compat.Tensor)
    assert not isinstance(np.ones(1), datarax_compat.Tensor)


def test_memory_that_torch_cannot_share_is_copied():
    backwards = datarax_compat.from_numpy(np.arange(3)[::-1])
    assert torch.cumsum(backwards, 0).tolist() == [2, 3, 3]


def test_our_functions_and_collate_take_torchs_tensors():
    real = torch.arange(4).view(2, 2)
    results = [
        datarax_compat.stack([real, real])[0],
        datarax_compat.utils.data.default_collate([real, real])[0],
        *(make(real) for make in (datarax_compat.clone, datarax_compat.as_tensor, datarax_compat.Tensor)),
        datarax_compat.zeros(2, 2, dtype=real.dtype, device=real.device) + real,
    ]
    assert all(type(each) is datarax_compat.Tensor and each.dtype == real.dtype for each in results)
    assert all(each.equal(real) for each in results)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 1])
def test_torchs_loader_collates_our_tensors(workers):
    dataset = datasets.FakeData(
        2, (3, 8, 8), transform=transforms.ToTensor(), target_transform=tv_tensors.Mask
    )
    ((images, labels),) = torch.utils.data.DataLoader(dataset, 2, num_workers=workers)
    assert type(images) is type(labels) is torch.Tensor
    np.testing.assert_array_equal(images[1], dataset[1][0])


@pytest.mark.parametrize("collate_fn", [None, torch.utils.data.default_collate])
def test_a_librarys_torch_code_runs_in_a_chain_and_a_collate_fn(collate_fn):
    chain = transforms.Compose([transforms.ToTensor(), RandomErasing(1.0, mode="pixel", device="cpu")])
    ((images, _),) = DataLoader(datasets.FakeData(2, (3, 16, 16), transform=chain), 2, collate_fn=collate_fn)
    assert images.shape == (2, 3, 16, 16) and (images < 0).any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize("holder", ["Compose", "RandomApply", "RandomChoice", "RandomOrder", "Lambda"])
@pytest.mark.parametrize("module", [transforms, transforms.v2], ids=["v1", "v2"])
def test_torch_code_that_tests_for_torchs_class_gets_torchs_tensors(module, holder):
    normalize = functools.partial(torchvision.transforms.functional.normalize, mean=[0.5], std=[0.25])
    for step in (torchvision.transforms.Normalize([0.5], [0.25]), normalize):
        arguments = {"RandomApply": ([step], 1.0), "Lambda": (step,)}.get(holder, ([step],))
        chain = transforms.Compose([transforms.ToTensor(), getattr(module, holder)(*arguments), step])
        dataset, plain = (
            datasets.FakeData(1, (3, 4, 4), transform=each) for each in (chain, chain.transforms[0])
        )
        expected = plain[0][0] * 16 - 10
        np.testing.assert_allclose(dataset[0][0], expected, atol=1e-5)
        np.testing.assert_allclose(next(iter(DataLoader(dataset)))[0][0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        (torchvision.tv_tensors.BoundingBoxes, ["boxes"]),
        (torchvision.tv_tensors.TVTensor, ["boxes", "mask"]),
        (torch.Tensor, ["image", "boxes", "mask"]),
        (type("Derived", (torchvision.tv_tensors.Mask,), {}), []),
    ],
)
def test_a_step_that_names_torchs_types_is_given_ours(named, expected):
    class Drops(transforms.v2.Transform):
        _transformed_types = (named,)

        def transform(self, inpt, params):
            return None

    sample = {
        "image": torch.zeros(3, 4, 4),
        "boxes": torchvision.tv_tensors.BoundingBoxes([[0, 1, 2, 3]], format="XYXY", canvas_size=(4, 4)),
        "mask": torchvision.tv_tensors.Mask(torch.zeros(4, 4)),
    }
    result = transforms.v2.Compose([transforms.v2.RandomHorizontalFlip(1), Drops()])(sample)
    assert [name for name, value in result.items() if value is None] == expected


def test_torchvisions_own_step_moves_our_boxes_and_masks():
    sample = {
        "image": tv_tensors.Image(datarax_compat.arange(8).view(1, 2, 4)),
        "boxes": tv_tensors.BoundingBoxes([[0, 0, 1, 2]], format="XYWH", canvas_size=(2, 4)),
        "mask": tv_tensors.Mask([[1, 0, 0, 0]] * 2),
    }
    steps = [torchvision.transforms.v2.RandomHorizontalFlip(1), transforms.v2.Pad([1, 0, 0, 0])]
    result = transforms.v2.Compose(steps)(sample)
    assert result["boxes"].tolist() == [[4, 0, 1, 2]] and result["mask"][0].tolist() == [0, 0, 0, 0, 1]


def test_torchvisions_v2_step_moves_our_image_and_boxes_outside_of_a_chain_too():
    boxes = tv_tensors.BoundingBoxes([[0, 0, 1, 2]], format="XYXY", canvas_size=(2, 4))
    flip = torchvision.transforms.v2.RandomHorizontalFlip(1)
    image, target = flip(datarax_compat.arange(8).view(1, 2, 4), {"boxes": boxes})
    assert image[0, 0].tolist() == [3, 2, 1, 0] and target["boxes"].tolist() == [[3, 0, 4, 2]]


def test_our_roles_come_back_from_torch_code_in_their_own_classes():
    class Depth(tv_tensors.Mask):
        pass

    class Weights(tv_tensors.TVTensor):
        pass

    weights = datarax_compat.arange(2).as_subclass(Weights)
    weights.unit = "kg"
    boxes = tv_tensors.BoundingBoxes([[0, 0, 1, 1]], format="XYXY", canvas_size=(1, 2))
    sample = [tv_tensors.Image([[[1, 2]]]), boxes, Depth([[3, 4]]), tv_tensors.Mask([[5, 6]]), weights]
    result = transforms.v2.Compose([torchvision.transforms.v2.RandomHorizontalFlip(1)])(sample)
    assert list(map(type, result)) == list(map(type, sample))
    assert [each.tolist() for each in result] == [[[[2, 1]]], [[1, 0, 2, 1]], [[4, 3]], [[6, 5]], [0, 1]]
    assert result[1].format is tv_tensors.BoundingBoxFormat.XYXY and result[4].unit == "kg"


def test_a_librarys_collate_fn_that_tests_for_torchs_class_gets_torchs_tensors():
    samples = [(datarax_compat.full((3, 2, 2), index, dtype=datarax_compat.uint8), index) for index in (1, 2)]
    ((images, labels),) = DataLoader(samples, 2, collate_fn=fast_collate)
    assert images[:, 0, 0, 0].tolist() == labels.tolist() == [1, 2]


@pytest.mark.parametrize("step", [torch.Tensor.float, transforms.Lambda(torch.Tensor.float)])
def test_a_method_of_torchs_tensor_is_a_step(step):
    result = transforms.Compose([step])(datarax_compat.arange(2))
    assert result.dtype == torch.float32 and result.tolist() == [0, 1]


STEPS = """
def function(x): return type(x)
class Step:
    def __call__(self, x): return type(x)
class Static:
    __call__ = staticmethod(function)
class Made:
    def __new__(cls, x): return type(x)
class Holder:
    def __init__(self, held): self.held, self.itself = held, self
    def __call__(self, x): return type(x)
"""


def file_with(imports):
    exec(imports + STEPS, names := {"__name__": "__main__"})
    return types.SimpleNamespace(**names)


def library_given_to(step):
    return transforms.Compose([step])(datarax_compat.ones(1)).__module__.partition(".")[0]


@pytest.mark.parametrize(
    ("imports", "expected"),
    [
        ("import torch", "torch"),
        ("from torch import flip", "torch"),
        ("import torchvision.ops as ops", "torch"),
        ("import torch; from datarax_compat import transforms, DataLoader", "torch"),
        ("import torch, datarax_compat", "datarax_compat"),
        ("import torch; from datarax_compat.tv_tensors import Mask", "datarax_compat"),
        ("import datarax_compat as torch", "datarax_compat"),
        ("import numpy", "datarax_compat"),
    ],
)
def test_a_step_gets_the_tensors_that_its_file_imports(imports, expected):
    file = file_with(imports)
    steps = [file.function, file.Step(), file.Step().__call__, functools.partial(file.function)]
    decorated = contextlib.contextmanager(lambda: (yield))()(file.Step.__call__)
    steps += [functools.lru_cache(0)(file.function), file.Static(), file.Made]
    steps.append(type("Decorated", (), {"__call__": decorated})())
    assert [library_given_to(step) for step in steps] == [expected] * len(steps)


def test_a_step_that_derives_from_torch_code_or_holds_some_gets_torchs_tensors():
    theirs, ours = file_with("import torch"), file_with("import datarax_compat")
    steps = [type("Derived", (ours.Step, base), {})() for base in (theirs.Step, torch.nn.Module)]
    steps += [ours.Holder(held) for held in (theirs.function, [ours.function, torch.nn.Identity()])]
    assert {library_given_to(step) for step in steps} == {"torch"}
    with_roles = file_with("from datarax_compat import tv_tensors")
    steps = [with_roles.Holder(theirs.function), ours.Holder(torch.Generator()), ours.Holder(torch.ones(1))]
    assert {library_given_to(step) for step in steps} == {"datarax_compat"}


def test_a_scripts_step_gets_the_same_tensors_in_a_spawned_worker(monkeypatch):
    exec("import torch" + STEPS, vars(script := types.ModuleType("__main__")))
    monkeypatch.setitem(sys.modules, "__main__", script)
    chain = transforms.Compose([script.function, eval("lambda kind: kind.__module__", vars(script))])
    dataset = datasets.FakeData(1, (1, 1, 1), transform=transforms.Compose([transforms.ToTensor(), chain]))
    dataset.imported = torch
    ((modules, _),) = DataLoader(dataset, num_workers=1, multiprocessing_context="spawn")
    assert list(modules) == ["torch"]


def test_a_notebooks_later_import_counts():
    step = file_with("import torch").function
    assert library_given_to(step) == "torch"
    exec("import datarax_compat", step.__globals__)
    assert library_given_to(step) == "datarax_compat"


def test_boxes_keep_their_role_through_torch_code_without_torchvision(monkeypatch):
    monkeypatch.delitem(sys.modules, "torchvision.tv_tensors")
    boxes = tv_tensors.BoundingBoxes([[0, 1, 2, 3]], format="XYXY", canvas_size=(4, 4))
    assert transforms.Compose([torch.nn.Identity()])(boxes) is boxes


def test_a_subclass_that_tests_for_torchvisions_boxes_gets_them():
    code = """
from torchvision.tv_tensors import BoundingBoxes
from datarax_compat.transforms import v2
class Fractions(v2.RandomHorizontalFlip):
    def transform(self, inpt, params):
        return super().transform(inpt, params) / (4 if isinstance(inpt, BoundingBoxes) else 1)
"""
    exec(code, names := {"__name__": "steps"})
    boxes = tv_tensors.BoundingBoxes([[0.0, 1, 2, 3]], format="XYXY", canvas_size=(4, 4))
    assert names["Fractions"](1)(datarax_compat.ones(1, 4, 4), boxes)[1].tolist() == [[0.5, 0.25, 1, 0.75]]


def test_the_users_own_step_gets_our_tensors_though_torch_is_imported():
    assert transforms.Compose([lambda x: type(x)])(datarax_compat.ones(1)) is datarax_compat.Tensor


def test_torch_code_gets_torchs_tensors_in_a_user_dict():
    step = transforms.Compose([eval("lambda sample: torch.is_tensor(sample['image'])", {"torch": torch})])
    assert step(collections.UserDict(image=datarax_compat.ones(1)))


def test_torchs_streams_are_chained_and_not_concatenated():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter([1, 2])

    assert list(datarax_compat.utils.data.ChainDataset([Stream(), Stream()])) == [1, 2, 1, 2]
    with pytest.raises(AssertionError, match="Use ChainDataset"):
        datarax_compat.utils.data.ConcatDataset([Stream()])


def test_mixed_numbers_and_ranges_come_as_from_torchs_loader():
    numbers = [True, 1, 2.5, np.float16(1), np.float32(1), np.float64(1), np.int64(1)]
    for pair in itertools.product([np.float32(1), 1, 2.5], numbers):
        ours = next(iter(DataLoader(pair, 2, return_tensors="pt")))
        torch.testing.assert_close(ours, torch.utils.data.default_collate(pair), msg=repr(pair))
    assert list(DataLoader([range(2)], collate_fn=list, return_tensors="pt")) == [[range(2)]]


def test_skipping_needs_only_getitems():
    class Rows(datarax_compat.utils.data.Dataset):
        def __getitems__(self, indices):
            return [6 // index for index in indices]

    loader = DataLoader(Rows(), batch_sampler=[[0, 1, 2]], on_error="skip")
    with pytest.warns(UserWarning, match="Skipped sample 0: ZeroDivisionError"):
        assert [batch.tolist() for batch in loader] == [[6, 3]]
