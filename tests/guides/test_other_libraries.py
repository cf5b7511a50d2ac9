"""Each "after" is checked against NumPy, so that it is tested where the other library is not installed."""

import numpy as np
import pytest

from tests.guides.blocks import assert_agree, run


def by_label(image, label, brighten):
    return np.where((label > 5)[:, None, None, None], 1 - image, brighten(image))


def in_batches(image, label):
    return [{"image": image[at : at + 8], "label": label[at : at + 8]} for at in range(0, len(label), 8)]


@pytest.mark.parametrize("side", ["Before", "After"])
def test_the_tensorflow_guide(side):
    if side == "Before":
        pytest.importorskip("tensorflow")
    result = run("tensorflow", side)
    x, labels = result["images"][:, 2:30, 2:30] / np.float32(255), result["labels"]
    expected = {
        "prepared": x,
        "averaged": np.full_like(x, 0.55),
        "joined": np.concatenate([x + 0.1, 1 - x], -1),
        "lifted": x / 2 + 0.1,
        "kept": x,
        "batches": in_batches(by_label(x, labels, lambda x: x + 0.1), labels),
    }
    assert_agree({name: result[name] for name in expected}, expected, 1e-6)


@pytest.mark.parametrize("side", ["Before", "After"])
def test_the_datarax_guide(side):
    if side == "Before":
        pytest.importorskip("datarax")
    result = run("datarax", side, "Datarax")
    x, labels = np.asarray(result["data"]["image"]), np.asarray(result["data"]["label"])
    assert_agree(
        result["batches"], in_batches(by_label(x, labels, lambda x: (x + 0.1).clip(0, 1)), labels), 1e-6
    )
    assert_agree(result["averaged"], in_batches(((x + 0.1).clip(0, 1) + 1 - x) / 2, labels)[0], 1e-6)


@pytest.mark.parametrize("side", ["Before", "After"])
def test_the_batchix_guide(side):
    if side == "Before":
        pytest.importorskip("batchix")
    result = run("datarax", side, "Batchix")
    x = np.arange(15)
    expected = {
        "full": x[None, :10],
        "rest": x[10:],
        "whole": x,
        "total": 105,
        "doubled": 2 * x,
        "squares": x**2,
    }
    assert_agree({name: result[name] for name in expected}, expected)
