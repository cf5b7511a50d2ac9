"""Which route a program takes, and that nothing of the user's is passed over on either."""

import io
import types

import jax.numpy as jnp
import numpy as np
import pytest
import torchvision.transforms.v2
from PIL import Image, ImageOps

import datarax_compat
import native
from datarax_compat import datasets, tv_tensors
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader, Subset, default_collate
from tests.compat.data.loaders import (
    Calling,
    arrays,
    assert_same,
    counting_compiles,
    epochs,
    joined,
    normalized,
    train,
)
from tests.images import noise, photo

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*(fork\\(\\)|worker processes)")


def eagerly(monkeypatch, loader):
    with monkeypatch.context() as patch:
        patch.setenv("DATARAX_COMPAT_LAZY_IMAGES", "0")
        return epochs(loader)


@pytest.fixture
def jpeg():
    Image.fromarray(photo(160, 170)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [{}, {"num_workers": 2}, {"num_workers": 1, "collate_fn": lambda samples: default_collate(samples)}],
)
def test_a_batch_with_a_negative_index_has_the_draws_of_whole_batches(folder, options):
    dataset = datasets.ImageFolder(folder, train())
    plain, odd = (DataLoader(Subset(dataset, [0, 1, last, 3, 4, 5]), 2, **options) for last in (13, -1))
    assert_same(epochs(odd), epochs(plain))
    assert odd.explain().way == "whole batches"


def test_targets_that_are_not_integers_keep_whole_batches():
    dataset = arrays(6, normalized(T, T.RandomCrop(6)))
    images = joined(epochs(DataLoader(dataset, 3)))[0]
    dataset.targets = [[0.5, index] for index in range(6)]
    assert_same(joined(epochs(loader := DataLoader(dataset, 3))), [images, [np.full(6, 0.5), np.arange(6)]])
    assert loader.explain().way == "whole batches"


def test_a_subclass_is_called_so_its_property_is_read_for_each_sample(folder):
    sides = iter([8, 8, 16, 16])

    class Growing(T.CenterCrop):
        size = property(lambda self: (next(sides),) * 2, lambda self, value: None)

    loader = DataLoader(Subset(datasets.ImageFolder(folder, normalized(T, Growing(1))), range(2)), 2)
    assert [images.shape[-1] for images, _ in epochs(loader, 2)] == [8, 16]
    assert loader.explain().reasons == ("Growing is a subclass of the user's",)


def test_a_replaced_pil_loader_is_called(folder, monkeypatch):
    dataset = datasets.ImageFolder(folder, T.Compose([T.CenterCrop(8), T.PILToTensor()]))
    expected = 255 - joined(list(DataLoader(dataset, 7)))[0]
    monkeypatch.setattr(
        datasets.folder, "pil_loader", lambda path: ImageOps.invert(Image.open(path).convert("RGB"))
    )
    assert_same(joined(list(DataLoader(dataset, 7)))[0], expected)


@pytest.mark.parametrize("version", [T, v2])
def test_augmix_takes_its_weights_from_a_subclass(version):
    class KeepOriginal(version.AugMix):
        def _sample_dirichlet(self, params):
            return (datarax_compat.arange(params.shape[-1]) == 0).float().expand(params.shape)

    image = datarax_compat.from_numpy(noise(9, 9).transpose(2, 0, 1))
    assert KeepOriginal()(image).equal(image)


@pytest.mark.parametrize("version", [v2, torchvision.transforms.v2])
def test_a_fill_is_found_by_the_type_of_a_pending_image(jpeg, version):
    pad = version.Pad(2, fill={Image.Image: (1, 2, 3), "others": 0})
    corners = Calling(1, lambda index: np.array(pad(Image.open(io.BytesIO(jpeg)).convert("RGB")))[0, 0])
    assert next(iter(DataLoader(corners))).tolist() == [[1, 2, 3]]


def test_a_pending_tensor_has_its_plain_class(jpeg):
    def load(index):
        image = Image.open(io.BytesIO(jpeg))
        return [type(convert(image)) for convert in (T.ToTensor(), v2.ToImage())]

    (kinds,) = next(iter(DataLoader(Calling(1, load), collate_fn=list)))
    assert kinds[0] is datarax_compat.Tensor and kinds[1] is tv_tensors.Image


def test_a_file_object_needs_only_a_read_that_takes_a_size(jpeg):
    def load(index):
        file = io.BytesIO(jpeg)
        member = types.SimpleNamespace(read=lambda size: file.read(size), seek=file.seek, tell=file.tell)
        return np.array(Image.open(member).convert("RGB"))

    assert_same(next(iter(DataLoader(Calling(1, load))))[0], load(0))


def brighter(sample, key):
    return {"image": sample["image"] // 2 + (key is not None) * jnp.asarray(9, sample["image"].dtype)}


NATIVE_CHAINS = {
    "before Normalize": lambda: [
        T.ToTensor(),
        T.from_native(native.RandomErasing(1.0)),
        T.Normalize(0.5, 0.3),
    ],
    "the user's, on floats": lambda: [
        T.ToTensor(),
        T.from_native(native.ElementOperator(lambda sample, key: {"image": jnp.sqrt(sample["image"])})),
        T.RandomHorizontalFlip(),
        T.Normalize(0.5, 0.3),
    ],
    "by chance": lambda: [T.RandomApply([T.from_native(native.ElementOperator(brighter))]), T.ToTensor()],
    "before a crop": lambda: [T.from_native(native.ElementOperator(brighter)), T.RandomCrop(9), T.ToTensor()],
}


@pytest.mark.parametrize("name", NATIVE_CHAINS)
def test_a_native_operator_waits_for_the_tail_so_workers_stay_forks(name, monkeypatch):
    chain = T.Compose(NATIVE_CHAINS[name]())
    dataset = Calling(8, lambda index: chain(Image.fromarray(noise(12, 12, seed=index))))
    jnp.zeros(1)
    assert_same(
        epochs(DataLoader(dataset, 4, num_workers=1)), eagerly(monkeypatch, DataLoader(dataset, 4)), 1e-6
    )


def test_rows_with_different_steps_on_levels_and_on_floats_share_one_program(monkeypatch):
    steps = [T.RandomHorizontalFlip(), T.RandAugment(3), T.ToTensor(), T.RandomApply([T.GaussianBlur(3)])]
    chain = T.Compose([*steps, T.Normalize(0.5, 0.5), T.RandomErasing(value="random")])
    loader = DataLoader(Calling(192, lambda index: chain(Image.fromarray(noise(13, 13, seed=index)))), 64)
    with counting_compiles() as compiled:
        batches = epochs(loader)
    assert len(compiled) == 1
    assert_same(batches, eagerly(monkeypatch, loader), 1e-5)


def test_images_of_ever_new_sizes_stop_being_compiled():
    dataset = Calling(12, lambda index: T.ToTensor()(Image.fromarray(noise(21 + index, 19))))
    with counting_compiles() as compiled:
        batches = list(DataLoader(dataset))
    assert len(compiled) == 2
    assert_same(batches, [dataset[index].numpy()[None] for index in range(12)])
