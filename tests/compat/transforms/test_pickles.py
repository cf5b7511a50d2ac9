"""Transforms that release 0.1 pickled, under paths that no longer exist."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from datarax_compat.transforms import v2
from tests.compat.transforms.sides import OURS, Tolerance, assert_same

# It maps (version, text) to `OURS.make(version, text)`: every public class and function, and an instance of
# each transform. Only that release can write it again.
FIXTURE = Path(__file__).with_name("release-0.1.pickle")


def test_each_loads_as_what_its_text_makes_now():
    stored = pickle.loads(FIXTURE.read_bytes())
    assert len(stored) > 400
    for (version, text), old in stored.items():
        new = OURS.make(version, text)
        if "(" not in text:
            # The release had one function for both versions, so its pickle names v1's.
            is_shared = text == "functional.convert_image_dtype"
            assert old is (OURS.make("v1", text) if is_shared else new), text
            continue
        assert type(old) is type(new) and repr(old) == repr(new), text
        for form in ("pil", "float", "detection", "batch"):
            (result, state), (expected, expected_state) = (OURS.run(each, form, 0) for each in (old, new))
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


@pytest.mark.parametrize("path", ["_families.tone\nRandomInvert", "v2._tone\nRandomInvert"])
def test_a_process_that_has_imported_nothing_can_load_one(path):
    pickled = f"cdatarax_compat.transforms.{path}\n(tR.".encode()
    code = f"import pickle; print(pickle.loads({pickled!r}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "RandomInvert(p=0.5)"
