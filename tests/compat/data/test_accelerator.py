"""The branches for a GPU or a TPU, run on the CPU under another backend's name."""

import jax
import numpy as np
import pytest

import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader
from native._pipeline import engine
from native._pipeline.plan import Plan
from tests.compat.data.loaders import arrays, assert_same, epochs, normalized, own_dataset, train
from tests.executors import AtOnce


@pytest.fixture
def accelerate(monkeypatch):
    return lambda: monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def test_a_small_dataset_is_sent_once_and_no_edit_is_missed(accelerate, monkeypatch):
    def run():
        dataset = arrays(6, normalized(T, T.RandomCrop(6)))
        loader = DataLoader(dataset, 3, shuffle=True)
        batches = epochs(loader, 2)
        dataset.data[4] = 0
        return loader, batches + list(loader)

    expected, sent, to_device = run()[1], [], native.to_device
    accelerate()
    monkeypatch.setattr(
        native, "to_device", lambda array, *rest: sent.append(len(array)) or to_device(array, *rest)
    )
    loader, batches = run()
    assert_same(batches, expected, 1e-6)
    assert sent == [6]
    assert isinstance(loader.to_native().source._table["image"], jax.Array)


@pytest.mark.parametrize("workers", [0, 2])
def test_whole_batches_send_uint8_once_and_before_it_is_asked_for(folder, accelerate, monkeypatch, workers):
    loader = DataLoader(datasets.ImageFolder(folder, train()), 2, num_workers=workers)
    expected, given, run_tail = epochs(loader), [], Plan.run_tail
    accelerate()
    monkeypatch.setattr(engine, "ThreadPool", lambda count: AtOnce())
    monkeypatch.setattr(
        Plan,
        "run_tail",
        lambda plan, batch, words: given.append(batch["image"]) or run_tail(plan, batch, words),
    )
    with jax.transfer_guard("disallow"):
        batches = epochs(loader)
    assert_same(batches, expected)
    assert [isinstance(images, jax.Array) for images in given] == [False] + [True] * 6
    assert {images.dtype for images in given} == {np.dtype(np.uint8)}


def test_workers_batches_are_launched_one_ahead(folder, accelerate, monkeypatch):
    loader = DataLoader(own_dataset(folder, train()), 2, num_workers=1)
    expected, launched, run_tail = epochs(loader), [], Plan.run_tail
    accelerate()
    monkeypatch.setattr(Plan, "run_tail", lambda *arguments: launched.append(1) or run_tail(*arguments))
    assert_same(epochs(loader), expected)
    launched.clear()
    assert [len(launched) for _ in loader] == [2, 3, 4, 5, 6, 7, 7]
