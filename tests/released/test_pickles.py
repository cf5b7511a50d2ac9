"""Transforms that a release pickled load, whatever their paths and bases are now."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from datarax_compat.transforms import v2
from tests.compat.transforms.sides import OURS, Tolerance, assert_same
from tests.released.pickles import make


def run(transform, form):
    np.random.seed(0)
    return OURS.run(transform, form, 0)


@pytest.mark.parametrize("layout", [1, 2])
def test_each_loads_as_what_its_text_makes_now(layout):
    # Only the release that wrote a file can write it again. Layout 1 has modules that no longer exist.
    stored = pickle.loads(Path(__file__).with_name(f"transforms_{layout}.pickle").read_bytes())
    assert len(stored) > 300
    for (version, text), old in stored.items():
        new = make(version, text)
        if "(" not in text:
            # Both releases had one function for both versions, so their pickles name v1's.
            is_shared = text == "functional.convert_image_dtype"
            assert old is (OURS.make("v1", text) if is_shared else new), text
            continue
        assert type(old) is type(new) and repr(old) == repr(new), text
        for form in ("pil", "float", "detection", "batch"):
            (result, state), (expected, expected_state) = (run(each, form) for each in (old, new))
            assert state == expected_state and type(result) is type(expected), text
            if state is not None:
                assert_same(result, expected, Tolerance())


@pytest.mark.parametrize("path", ["", ".functional", ".v2", ".v2.functional"])
def test_each_is_found_again_by_its_module_and_name(path):
    package = importlib.import_module(f"datarax_compat.transforms{path}")
    for value in filter(callable, map(vars(package).get, package.__all__)):
        assert getattr(importlib.import_module(value.__module__), value.__name__) is value
        assert pickle.loads(pickle.dumps(value)) is value


def test_a_pickle_that_names_a_class_by_its_place_in_the_source_loads():
    assert pickle.loads(b"cdatarax_compat.transforms._builtin.tone\nRandomInvertV2\n.") is v2.RandomInvert


def test_a_process_that_has_imported_nothing_can_load_one():
    paths = ("_families.tone", "v2._tone")
    pickled = [f"cdatarax_compat.transforms.{path}\nRandomInvert\n(tR.".encode() for path in paths]
    code = f"import pickle; print(*map(pickle.loads, {pickled!r}))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
        == ["RandomInvert(p=0.5)"] * 2
    )
