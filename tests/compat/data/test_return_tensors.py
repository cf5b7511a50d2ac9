"""Batches as torch's tensors and as NumPy arrays."""

import gc
import sys

import jax
import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms.v2

import datarax_compat
import datarax_compat.transforms.v2
from datarax_compat import datasets, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader
from native._pipeline.plan import Plan
from tests.compat.data.loaders import arrays, normalized, own_dataset
from tests.distributed.launch import run_alone

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def evaluation(transforms, *more):
    return transforms.Compose(
        [normalized(transforms, transforms.Resize(12), transforms.CenterCrop(8)), *more]
    )


@pytest.mark.parametrize("kind", ["pt", "np"])
@pytest.mark.parametrize(("make", "workers"), [(datasets.ImageFolder, 0), (own_dataset, 0), (own_dataset, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_batches_are_torchs_on_each_route(folder, kind, make, workers, dtype):
    theirs = evaluation(torchvision.transforms, torchvision.transforms.ConvertImageDtype(dtype))
    expected = list(torch.utils.data.DataLoader(torchvision.datasets.ImageFolder(folder, theirs), 5))
    dataset = make(folder, evaluation(T, T.ConvertImageDtype(dtype)))
    batches = list(DataLoader(dataset, 5, num_workers=workers, return_tensors=kind))
    assert {type(each) for batch in batches for each in batch} == {
        {"pt": torch.Tensor, "np": np.ndarray}[kind]
    }
    batches = [[torch.as_tensor(each) for each in batch] for batch in batches]
    torch.testing.assert_close(batches, expected, rtol=0, atol=0)
    assert all(images.is_contiguous() for images, _ in batches)


@pytest.mark.parametrize("kind", ["pt", "np"])
def test_a_batch_is_the_programs_own_memory_and_the_users_to_change(kind, monkeypatch):
    addresses, run_tail = [], Plan.run_tail

    def noting_address(*arguments):
        result = run_tail(*arguments)
        addresses.append(result["image"].unsafe_buffer_pointer())
        return result

    monkeypatch.setattr(Plan, "run_tail", noting_address)
    # Results of this size come from a pool.
    dataset = arrays(12, T.Compose([T.Pad(300), T.ToTensor()]))
    loader = DataLoader(dataset, 2, return_tensors=kind)
    held = next(iter(loader))[0]
    assert np.asarray(held).ctypes.data == addresses[0]
    expected = np.asarray(held) + 1
    held += 1
    for _ in loader:
        gc.collect(0)
    np.testing.assert_array_equal(held, expected)
    np.testing.assert_array_equal(next(iter(loader))[0] + 1, expected)


def test_roles_and_wide_values_are_kept():
    boxes = tv_tensors.BoundingBoxes([[0, 1, 2, 3]], format="XYWH", canvas_size=(4, 5))
    real = torch.ones(1, requires_grad=True)
    sample = tv_tensors.Image(datarax_compat.ones(3, 4, 5)), {"boxes": boxes, "real": real, "name": "a"}
    loader = DataLoader(
        [sample], collate_fn=lambda batch: tuple(zip(*batch, strict=True)), return_tensors="pt"
    )
    (image,), (target,) = next(iter(loader))
    assert type(image) is torchvision.tv_tensors.Image and target["real"] is real and target["name"] == "a"
    flipped = torchvision.transforms.v2.functional.horizontal_flip(target["boxes"])
    assert flipped.tolist() == [[3, 1, 2, 3]]
    ids, weights = next(iter(DataLoader([(2**40, 0.1)], return_tensors="pt")))
    assert (ids.item(), weights.item()) == (2**40, 0.1)


@pytest.mark.parametrize("make", [datasets.ImageFolder, own_dataset])
def test_the_other_output_options_apply(folder, make):
    options = {"channels_last": True, "dtype": torch.bfloat16, "pad_last": True}
    dataset = make(folder, evaluation(T))
    *_, ours = DataLoader(dataset, 5, return_tensors="pt", **options)
    *_, expected = DataLoader(dataset, 5, **options)
    assert [each.dtype for each in ours] == [torch.bfloat16, torch.int64, torch.bool]
    assert [each.tolist() for each in ours] == [each.tolist() for each in expected]


def test_pin_memory_pins_each_tensor_where_torch_can(monkeypatch):
    loader = DataLoader([{"x": 1}], pin_memory=True, return_tensors="pt")
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: ("pinned", tensor.tolist()))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no accelerator"):
        assert next(iter(loader))["x"].tolist() == [1]
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    assert next(iter(loader)) == {"x": ("pinned", [1])}


def test_no_pixels_go_to_an_accelerator(monkeypatch):
    devices, run_tail = [], Plan.run_tail
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(
        Plan, "run_tail", lambda *given: devices.append(jax.config.jax_default_device) or run_tail(*given)
    )
    loader = DataLoader(arrays(4, T.ToTensor()), 2, num_workers=1, return_tensors="np")
    assert [jax.config.jax_default_device for _ in loader] == [None, None]
    assert devices == ["cpu", "cpu"] and loader._session.engines._resident is None


ON_THE_CPU = """
import jax, numpy as np
from datarax_compat import DataLoader, transforms as T
from datarax_compat.utils.data._loader.output import kinds
from tests.compat.data.test_return_tensors import arrays

kinds._ACCELERATOR_PLUGINS = ["jax"]
steps = [T.RandomCrop(2), T.ToTensor()]
loaders = [
    DataLoader(arrays(4, T.Compose(chain)), 2, True, num_workers=count, return_tensors="pt")
    for count, chain in enumerate([steps, [*steps, abs]])
]
assert not jax.config.jax_platforms and not kinds.has_jax_started()
for loader in loaders:
    assert len(list(loader)) == 2 and loader.explain()
    loader.load_state_dict(loader.state_dict())
assert jax.config.jax_platforms == "cpu"
try:
    jax.jit(lambda x: x + 1)(np.ones(3))
except RuntimeError as error:
    assert "call jax.devices()" in str(error)
else:
    raise AssertionError("It ran on the CPU.")
"""


def test_jax_opens_no_accelerator_beside_a_torch_model_and_no_jax_model_runs_unaware():
    run_alone(["-c", ON_THE_CPU], JAX_PLATFORMS="")


def test_torchs_tensors_keep_their_gradient_and_their_dtype():
    weights, small = torch.ones(2, requires_grad=True), torch.ones(2).to(torch.float8_e4m3fn)
    ((stacked, bytes_),) = DataLoader([(weights, small)] * 3, 3, return_tensors="pt")
    stacked.sum().backward()
    assert weights.grad.tolist() == [3, 3]
    assert bytes_.dtype == small.dtype and bytes_.float().tolist() == [[1, 1]] * 3


def test_bad_arguments_are_refused(monkeypatch):
    with pytest.raises(ValueError, match='"jax", "np" or "pt"'):
        DataLoader([1], return_tensors="torch")
    sharding = jax.NamedSharding(jax.make_mesh((1,), ("data",)), jax.P("data"))
    with pytest.raises(ValueError, match="DistributedSampler"):
        DataLoader([1], return_tensors="np", sharding=sharding)
    with pytest.raises(ValueError, match="Leave out return_tensors"):
        DataLoader([1], return_tensors="pt").to_native()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match="needs torch"):
        iter(DataLoader([1], return_tensors="pt"))
