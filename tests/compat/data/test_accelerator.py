"""The branches for a GPU or a TPU, run on the CPU under another backend's name."""

import gc

import jax
import numpy as np
import pytest

import native
from datarax_compat import datasets
from datarax_compat import transforms as T
from datarax_compat.utils.data import DataLoader
from native._pipeline import engine
from native._pipeline.plan import Plan
from tests.compat.data.loaders import arrays, assert_same, epochs, joined, normalized, own_dataset, train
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


def test_a_workers_batch_is_on_the_device_before_it_is_asked_for(folder, accelerate):
    loader = DataLoader(own_dataset(folder, normalized(T, T.CenterCrop(23))), 2, num_workers=1)
    expected = joined(epochs(loader))
    accelerate()
    assert_same(joined(epochs(loader)), expected)
    gc.collect()
    _, batches = (
        next(rest := iter(loader)),
        [each for each in jax.live_arrays() if each.shape == (2, 3, 23, 23)],
    )
    assert any(np.array_equal(each, expected[0][2:4]) for each in batches)
    assert len(batches) < 7 and len(list(rest)) == 6
