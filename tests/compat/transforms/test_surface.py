import importlib
import inspect
import operator
from pathlib import Path

import pytest

import datarax_compat.transforms.v2._transform  # noqa: F401
from docs._site import classes
from tests.compat.transforms.cases import CASES, names_in
from tests.compat.transforms.sides import OURS, THEIRS, Tolerance, assert_same

METHODS = ("forward", "get_params", "make_params", "transform", "check_inputs")


def public(module):
    return sorted(name for name, value in vars(module).items() if name[0] != "_" and callable(value))


NAMES = [(version, name) for version in ("v1", "v2") for name in public(getattr(THEIRS, version))]


def parameters(function):
    return [
        (p.name, p.kind, str(p.default).replace("torch.", "").replace("datarax_compat.", ""))
        for p in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_public_names_are_torchvisions_and_from_native(version):
    expected = {*public(getattr(THEIRS, version)), "from_native", "functional"}
    assert set(getattr(OURS, version).__all__) == expected


@pytest.mark.parametrize(("version", "name"), NAMES)
def test_signatures_are_torchvisions(version, name):
    ours, theirs = (getattr(getattr(side, version), name) for side in (OURS, THEIRS))
    if name in ("InterpolationMode", "AutoAugmentPolicy"):
        assert {m.name: m.value for m in ours} == {m.name: m.value for m in theirs}
        return
    assert parameters(ours) == parameters(theirs)
    for method in METHODS:
        if hasattr(theirs, method):
            assert parameters(getattr(ours, method)) == parameters(getattr(theirs, method)), method


@pytest.mark.parametrize("path", ["transforms", "autoaugment"])
def test_deep_paths_hold_the_same_classes(path):
    ours, theirs = (
        importlib.import_module(f"{top}.transforms.{path}") for top in ("datarax_compat", "torchvision")
    )
    assert sorted(ours.__all__) == sorted(theirs.__all__)
    assert all(getattr(ours, name) is getattr(OURS.v1, name) for name in ours.__all__)


def transform_names(version):
    module = getattr(OURS, version)
    return {name for name in module.__all__ if hasattr(getattr(module, name), "to_native")} - {"Transform"}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_table_of_cases_has_every_transform(version):
    assert transform_names(version) <= names_in(text for of, text in CASES if of == version)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "text",
    [
        "RandomCrop.get_params(torch.ones(3, 20, 30), (8, 9))",
        "RandomResizedCrop.get_params(PIL.Image.new('L', (30, 20)), [0.2, 0.8], [0.5, 2])",
        "ColorJitter.get_params([0.5, 1.5], None, (0, 1), (-0.1, 0.1))",
        "GaussianBlur.get_params(0.1, 2)",
        "RandomRotation.get_params([-10, 20])",
        "RandomAffine.get_params([0, 9], [0.2, 0.3], [1, 2], [1, 2, 3, 4], [50, 70])",
        "RandomPerspective.get_params(50, 70, 0.5)",
        "ElasticTransform.get_params([5.0, 9.0], [1.0, 0.5], [12, 17])",
        "RandomErasing.get_params(torch.ones(3, 20, 30), (0.1, 0.2), (0.5, 2))",
        "RandomErasing.get_params(torch.ones(3, 20, 30), (0.9, 1), (8, 9), [1.0])",
        "AutoAugment.get_params(25)",
    ],
)
def test_get_params_draws_as_torchvision(version, text):
    for seed in range(5):
        OURS.seed(seed), THEIRS.seed(seed)
        assert_same(OURS.make(version, text), THEIRS.make(version, text), Tolerance())


@pytest.mark.parametrize(
    "text",
    [
        t
        for version, t in CASES
        if version == "v2" and t.startswith(("Rand", "Col", "Cut", "Gau", "Sca", "Ela", "JP", "Mix"))
    ],
)
def test_make_params_gives_torchvisions_dict(text):
    drawn = []
    for side in (OURS, THEIRS):
        side.seed(1)
        image, targets = side.given("detection")
        try:
            drawn.append(side.make("v2", text).make_params([image, targets["boxes"]]))
        except (ValueError, RuntimeError) as error:
            drawn.append({"error": type(error).__name__})
    for params in drawn:
        params["coefficients"] = OURS.torch.tensor(params.get("coefficients", 0.0)).numpy()
    assert_same(*drawn, Tolerance())


def test_no_built_in_transform_derives_from_another():
    exported = {getattr(getattr(OURS, v), name) for v in ("v1", "v2") for name in transform_names(v)}
    assert [cls for cls in exported if exported & set(cls.__mro__[1:])] == []


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_class_has_torchvisions_public_bases_and_few_others(version):
    for name in transform_names(version):
        ours, theirs = (getattr(getattr(side, version), name) for side in (OURS, THEIRS))
        for base in ("v2.Transform", "v2._transform._RandomApplyTransform", "v1.transforms.RandomTransforms"):
            find = operator.attrgetter(base)
            assert issubclass(ours, find(OURS)) == issubclass(theirs, find(THEIRS)), (name, base)
        # v2 adds the base of all built-in transforms, and the class that it shares with v1.
        assert len(ours.__mro__) <= (min(len(theirs.__mro__) + 2, 7) if version == "v2" else 6), name


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_classes_and_functions_go_by_their_public_names_and_have_docstrings(version):
    module, reference = getattr(OURS, version), getattr(THEIRS, version)
    for name in transform_names(version):
        assert getattr(module, name).__name__ == name and getattr(module, name).__doc__
    for name in set(module.functional.__all__) - {"pil_modes_mapping"}:
        assert getattr(module.functional, name).__name__ == getattr(reference.functional, name).__name__


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("_transform", "Transform _RandomApplyTransform"),
        ("_utils", "check_type get_bounding_boxes has_all has_any is_pure_tensor query_chw query_size"),
        ("functional._utils", "_get_kernel is_pure_tensor register_kernel"),
        ("_color", "ColorJitter"),
    ],
)
def test_the_private_modules_that_users_import_from_torchvision_exist(path, names):
    for top in ("datarax_compat", "torchvision"):
        module = importlib.import_module(f"{top}.transforms.v2.{path}")
        assert all(callable(getattr(module, name)) for name in names.split())


def test_the_manuals_table_of_classes_is_current():
    page = (Path(__file__).parents[3] / "docs" / "transforms.md").read_text(encoding="utf-8")
    assert page == classes.updated(page), "Run `python -m docs._site`, and commit what it writes."
