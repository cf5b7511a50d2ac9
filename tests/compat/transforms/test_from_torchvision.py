import re

import pytest
import torchvision

from datarax_compat._chains import Untraceable
from datarax_compat.transforms._from_torchvision import from_torchvision
from tests.compat.transforms.cases import CASES
from tests.compat.transforms.sides import OURS, THEIRS, Tolerance, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")
NOT_TAKEN = "Lambda|MixUp|CutMix|Sanitize"


@pytest.mark.parametrize(("version", "text"), [case for case in CASES if not re.search(NOT_TAKEN, case[1])])
def test_it_gives_what_the_same_text_makes_here(version, text):
    converted, expected = from_torchvision(THEIRS.make(version, text)), OURS.make(version, text)
    assert type(converted) is type(expected)
    for seed, form in enumerate(["pil", "uint8", "float", "detection", "video"]):
        (result, state), (wanted, wanted_state) = (OURS.run(t, form, seed) for t in (converted, expected))
        assert type(result) is type(wanted) and state == wanted_state
        if state is not None:
            assert_same(result, wanted, Tolerance())


def test_edited_attributes_count_and_the_result_compiles():
    chain = THEIRS.make("v1", "Compose([Resize(30), CenterCrop(20), ToTensor()])")
    chain.transforms[1].size = (8, 9)
    assert from_torchvision(chain).to_native().output_size((40, 40)) == (8, 9)


@pytest.mark.parametrize(
    ("text", "edit", "reason"),
    [
        ("Compose([Pad(1), abs])", lambda t: None, "Compose: abs: its class is not"),
        ("type('Pad', (Pad,), {})(1)", lambda t: None, "its class is not"),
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
    with pytest.raises(Untraceable, match=reason):
        from_torchvision(transform)


def test_a_patched_class_is_refused(monkeypatch):
    monkeypatch.setattr(torchvision.transforms.ToTensor, "__call__", lambda self, image: image)
    with pytest.raises(Untraceable, match="__call__ has been replaced"):
        from_torchvision(torchvision.transforms.ToTensor())


def test_an_edited_table_of_operations_is_refused(monkeypatch):
    cls = torchvision.transforms.v2.RandAugment
    monkeypatch.setattr(cls, "_AUGMENTATION_SPACE", dict(list(cls._AUGMENTATION_SPACE.items())[6:]))
    with pytest.raises(Untraceable, match="has been edited"):
        from_torchvision(cls())
