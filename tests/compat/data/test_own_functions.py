"""Functions of the user's around a built-in dataset keep the whole-batch route, and run where torch's do."""

import copy
import os
import random

import numpy as np
import pytest
import torch
import torchvision
import torchvision.transforms.v2

import datarax_compat
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.transforms import v2
from datarax_compat.utils.data import DataLoader, default_collate, get_worker_info
from tests.compat.data.loaders import THEIRS, arrays, assert_same, called, epochs, joined, normalized, train


@pytest.fixture(params=["files", "arrays"])
def dataset(request, folder):
    if request.param == "files":
        return datasets.ImageFolder(folder, train())
    return arrays(14, normalized(T, T.RandomCrop(6)))


def assert_whole_and_as_plain(dataset, **options):
    loader = DataLoader(dataset, 7, shuffle=True, **options)
    batches = epochs(loader)
    assert loader.explain().way == "whole batches"
    plain = epochs(DataLoader(called(dataset), 7, shuffle=True, **options))
    assert_same([targets for _, targets in batches], [targets for _, targets in plain])
    (bare := copy.copy(dataset)).target_transform = None
    assert_same(joined(batches)[0], joined(epochs(DataLoader(bare, 7, shuffle=True)))[0])
    return joined(batches)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_target_transform_draws_and_runs_as_on_the_plain_route(dataset, workers):
    main = os.getpid()
    dataset.target_transform = lambda label: {
        "label": label,
        "in main": os.getpid() == main,
        "draws": datarax_compat.tensor([random.random(), np.random.rand()]),
    }
    targets = assert_whole_and_as_plain(dataset, num_workers=workers)[1]
    assert sorted(targets["label"]) == list(range(14)) and set(targets["in main"]) == {not workers}
    assert len(np.unique(targets["draws"])) == 28


def test_with_no_workers_a_target_transform_is_called_once_a_sample_and_never_ahead(dataset):
    calls = []
    dataset.target_transform = lambda label: calls.append(label) or 1 // (label - 9)
    batches = iter(DataLoader(dataset, 7))
    next(batches)
    assert calls == list(range(7))
    with pytest.raises(ZeroDivisionError, match="sample 9"):
        next(batches)
    assert calls == list(range(10))


def test_a_worker_init_fn_runs_in_workers_alone_and_its_edits_count(dataset):
    main_calls = []

    def init(worker):
        main_calls.append(worker)
        get_worker_info().dataset.target_transform = lambda label: 100 * worker + label

    loader = DataLoader(dataset, 7, num_workers=2, worker_init_fn=init)
    images, labels = joined(epochs(loader))
    assert labels.tolist() == [*range(7), *range(107, 114)] and not main_calls
    assert loader.explain().way == "whole batches"
    assert_same(images, joined(epochs(DataLoader(dataset, 7)))[0], 1e-5)


def test_a_worker_whose_init_fn_adds_a_step_calls_the_dataset(folder):
    def init(worker):
        get_worker_info().dataset.transform.transforms.append(lambda image: image[:1])

    loader = DataLoader(datasets.ImageFolder(folder, train()), 7, num_workers=1, worker_init_fn=init)
    assert [images.shape[1] for images, _ in loader] == [1, 1]
    assert loader.explain().way == "eager"


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("mixing", [v2.MixUp, v2.CutMix])
def test_mixing_in_a_collate_fn_is_compiled_with_the_chain(folder, mixing, workers):
    mix, dataset = mixing(num_classes=14), datasets.ImageFolder(folder, train())

    def computed_first(samples):
        images, labels = default_collate(samples)
        return mix(images.clone(), labels)

    def read_after(samples):
        images, labels = mix(default_collate(samples))
        return images.clone(), labels

    options = {"num_workers": workers, "channels_last": True}
    loader = DataLoader(dataset, 7, collate_fn=lambda samples: mix(*default_collate(samples)), **options)
    batches, told = epochs(loader), loader.explain()
    assert (told.way, told.reasons, told.jitted[-1]) == ("whole batches", (), mixing.__name__)
    for collate in (computed_first, read_after):
        plain = epochs(DataLoader(dataset, 7, collate_fn=collate, **options))
        assert_same([list(batch) for batch in batches], [list(batch) for batch in plain], 1e-5)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_collate_fn_gets_images_of_different_sizes(folder, workers):
    dataset = datasets.ImageFolder(folder, T.ToTensor())
    loader = DataLoader(
        dataset, 7, num_workers=workers, collate_fn=lambda samples: [x.shape[1] for x, _ in samples]
    )
    assert [rows for batch in loader for rows in batch] == list(range(70, 112, 3))


def test_to_native_keeps_the_users_functions(dataset):
    dataset.target_transform = lambda label: -label
    assert DataLoader(dataset, 7).to_native().step()["label"].tolist() == list(range(0, -7, -1))


@pytest.mark.parametrize("module", [torchvision.transforms, torchvision.transforms.v2])
@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_torchvisions_own_chain_is_translated_and_its_edits_are_seen(folder, module):
    chain = normalized(module, module.Resize(32), module.CenterCrop(24))
    loader = DataLoader(datasets.ImageFolder(folder, chain), 7)
    batches = iter(loader)
    assert_same(next(batches), next(iter(THEIRS.data.DataLoader(loader.dataset, 7))), 1e-5)
    chain.transforms[1].size = 8, 8
    assert next(batches)[0].shape == (7, 3, 8, 8)
    told = loader.explain()
    assert told.way == "whole batches" and told.from_torchvision and "was torchvision's" in str(told)


def test_a_subclass_of_torchvisions_is_called(folder):
    class Black(torchvision.transforms.CenterCrop):
        def forward(self, image):
            return super().forward(image).point(lambda level: 0)

    chain = torchvision.transforms.Compose([Black(8), torchvision.transforms.ToTensor()])
    loader = DataLoader(datasets.ImageFolder(folder, chain), 7)
    assert not joined(list(loader))[0].any()
    assert "torchvision's" in (told := loader.explain()).reasons[0] and "Black" in told.reasons[0]
    assert not told.from_torchvision


def test_the_users_code_gets_torchs_tensor_from_torchvisions_last_step(folder):
    theirs = torchvision.transforms
    kinds = {"collate_fn": lambda samples: {type(image) for image, _ in samples}}
    for chain in (train(theirs), T.Compose([T.Resize((8, 8)), theirs.ToTensor()])):
        assert next(iter(DataLoader(datasets.ImageFolder(folder, chain), 2, **kinds))) == {torch.Tensor}
    mixed = T.Compose(
        [theirs.RandomResizedCrop(24), theirs.RandomHorizontalFlip(), *normalized(T).transforms]
    )
    loader = DataLoader(called(datasets.ImageFolder(folder, mixed)), 7)
    assert_same(epochs(loader), epochs(DataLoader(called(datasets.ImageFolder(folder, train())), 7)))
    assert (loader.explain().way, loader.explain().from_torchvision) == ("deferred", False)
