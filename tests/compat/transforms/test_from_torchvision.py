"""torchvision's own transforms, as steps of a chain that is compiled."""

import re

import jax
import numpy as np
import pytest
import torchvision

from datarax_compat.transforms import Compose
from tests.compat.transforms.cases import CASES
from tests.compat.transforms.sides import OURS, THEIRS

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")
NOT_TAKEN = "Lambda|MixUp|CutMix|Sanitize"


def operator_of(step):
    return Compose([step]).to_native()


def values_of(leaf):
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf).tolist()


def outcome(step):
    """All that its operator holds, or why it has none."""
    OURS.seed(0)
    try:
        leaves, structure = jax.tree.flatten_with_path(operator_of(step))
    except TypeError as error:
        return str(error)
    # Each operator counts its calls from a start of its own.
    return structure, [values_of(leaf) for path, leaf in leaves if "_calls" not in str(path)]


@pytest.mark.parametrize(("version", "text"), [case for case in CASES if not re.search(NOT_TAKEN, case[1])])
def test_it_gives_the_operator_that_the_same_text_makes_here(version, text):
    assert outcome(THEIRS.make(version, text)) == outcome(OURS.make(version, text))


def test_edited_attributes_count_and_the_result_compiles():
    chain = THEIRS.make("v1", "Compose([Resize(30), CenterCrop(20), ToTensor()])")
    chain.transforms[1].size = (8, 9)
    assert operator_of(chain).output_size((40, 40)) == (8, 9)


@pytest.mark.parametrize(
    ("text", "edit", "reason"),
    [
        ("Compose([Pad(1), abs])", lambda t: None, "Compose: abs: its class is not"),
        ("type('Pad', (Pad,), {})(1)", lambda t: None, "user's own code"),
        ("RandomApply([Lambda(abs)])", lambda t: None, "Lambda: its function"),
        ("MixUp(num_classes=2)", lambda t: None, "labels_getter"),
        ("Pad(1)", lambda t: setattr(t, "forward", abs), "overrides forward"),
        ("Pad(1)", lambda t: setattr(t, "_transformed_types", ()), "overrides _transformed_types"),
        ("Pad(1)", lambda t: t.register_forward_hook(print), "hooks"),
        ("Pad(1)", lambda t: setattr(t, "fill", 7), "fill was changed"),
        ("Pad(1)", lambda t: setattr(t, "margin", 7), "unknown attribute margin"),
        ("Pad(1)", lambda t: setattr(t, "padding_mode", "wrap"), "make no transform"),
        ("RandomResizedCrop(8)", lambda t: setattr(t, "ratio", (1, 2)), "ratio was changed"),
    ],
)
def test_what_ours_might_not_match_is_refused_with_the_reason(text, edit, reason):
    edit(transform := THEIRS.make("v2", text))
    with pytest.raises(TypeError, match=reason):
        operator_of(transform)


def test_a_patched_class_is_refused(monkeypatch):
    monkeypatch.setattr(torchvision.transforms.ToTensor, "__call__", lambda self, image: image)
    with pytest.raises(TypeError, match="__call__ has been replaced"):
        operator_of(torchvision.transforms.ToTensor())


def test_an_edited_table_of_operations_is_refused(monkeypatch):
    cls = torchvision.transforms.v2.RandAugment
    monkeypatch.setattr(cls, "_AUGMENTATION_SPACE", dict(list(cls._AUGMENTATION_SPACE.items())[6:]))
    with pytest.raises(TypeError, match="has been edited"):
        operator_of(cls())
