import enum
import inspect
import pickle
import subprocess
import sys

import pytest

from tests.compat.functional.twins import OURS, THEIRS, ours_of


def public_names(module):
    def is_its_own(value):
        return getattr(value, "__module__", "").startswith("torchvision.")

    return [name for name, value in vars(module).items() if not name.startswith("_") and is_its_own(value)]


NAMES = [(part, name) for part in ("v1", "v2", "tv") for name in public_names(getattr(THEIRS, part))]


def arguments(function):
    return [(p.name, p.kind, ours_of(p.default)) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("part", ["v1", "v2", "tv"])
def test_the_public_names_are_torchvisions(part):
    extra = ["pil_modes_mapping"] * (part == "v1")
    assert sorted(getattr(OURS, part).__all__) == sorted(public_names(getattr(THEIRS, part)) + extra)


@pytest.mark.parametrize(("part", "name"), [entry for entry in NAMES if entry[1] != "TVTensor"])
def test_a_name_has_torchvisions_signature_and_can_be_pickled(part, name):
    ours, theirs = (getattr(getattr(library, part), name) for library in (OURS, THEIRS))
    if isinstance(theirs, enum.EnumType):
        assert [(item.name, item.value) for item in ours] == [(item.name, item.value) for item in theirs]
    else:
        assert arguments(ours) == arguments(theirs)
    assert pickle.loads(pickle.dumps(ours)) is ours


def test_modes_map_to_pillows_constants():
    assert OURS.v1.pil_modes_mapping == {ours_of(k): v for k, v in THEIRS.v1.pil_modes_mapping.items()}


@pytest.mark.slow
def test_importing_needs_no_torch():
    code = (
        "import sys, datarax_compat.transforms.functional, datarax_compat.transforms.v2.functional;"
        "print(*{'torch', 'torchvision'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
