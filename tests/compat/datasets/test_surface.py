import inspect
import subprocess
import sys

import pytest
import torchvision.datasets as reference

from datarax_compat import datasets

CLASSES = [name for name in datasets.__all__ if name[0].isupper() and name not in ("Shards", "ImageTable")]
FUNCTIONS = [
    (module, name)
    for module in ("utils", "folder", "imagenet", "mnist")
    for name in getattr(datasets, module).__all__
    if inspect.isfunction(getattr(getattr(datasets, module), name))
]


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, getattr(p.default, "__name__", p.default)) for p in parameters]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_torchvisions_arguments_and_facts(name):
    ours, theirs = getattr(datasets, name), getattr(reference, name)
    assert arguments(ours.__init__) == arguments(theirs.__init__)
    assert ours.__module__.rsplit(".")[-1] == theirs.__module__.rsplit(".")[-1]
    unused = {"training_file", "test_file"}
    private = {
        "_URL",
        "_MD5",
        "_RESOURCES",
        "_file_dict",
        "_download_url_prefix",
        "_ARCHIVES",
        "_FILES",
        "_WNID_TO_CLASS",
    }
    private |= {name for name in vars(theirs) if name.startswith("_DATASET_") or name.endswith("_META")}
    for attribute in set(dir(theirs)) - unused:
        if attribute in private or not attribute.startswith("_"):
            value = getattr(theirs, attribute)
            assert hasattr(ours, attribute)
            if not (callable(value) or isinstance(value, property)):
                assert getattr(ours, attribute) == value


@pytest.mark.parametrize(("module", "name"), FUNCTIONS)
def test_a_function_has_torchvisions_arguments(module, name):
    ours, theirs = (getattr(getattr(package, module), name) for package in (datasets, reference))
    assert arguments(ours) == arguments(theirs)


def test_archives_are_torchvisions():
    assert datasets.imagenet.ARCHIVE_META == reference.imagenet.ARCHIVE_META
    for name in ("CATEGORIES_2021", "DATASET_MD5", "DATASET_URLS"):
        assert getattr(datasets.inaturalist, name) == getattr(reference.inaturalist, name)
    # torchvision saves 2008's archive under 2012's name.
    assert {
        year: {**release, "filename": release["url"].rsplit("/")[-1]}
        for year, release in reference.voc.DATASET_YEAR_DICT.items()
    } == datasets.voc.DATASET_YEAR_DICT


@pytest.mark.parametrize(
    "name",
    [
        "MNIST",
        "CIFAR100",
        "SVHN",
        "STL10",
        "OxfordIIITPet",
        "Flowers102",
        "Food101",
        "VOCDetection",
        "ImageNet",
        "Caltech101",
        "Caltech256",
        "CelebA",
        "Cityscapes",
        "DTD",
        "EuroSAT",
        "FGVCAircraft",
        "GTSRB",
        "Imagenette",
        "Places365",
        "StanfordCars",
        "SUN397",
        "CLEVRClassification",
        "Country211",
        "FER2013",
        "INaturalist",
        "Kitti",
        "PCAM",
        "RenderedSST2",
        "WIDERFace",
    ],
)
def test_an_empty_root_is_refused_with_the_missing_path(tmp_path, name):
    with pytest.raises(RuntimeError):
        getattr(reference, name)(tmp_path)
    with pytest.raises(RuntimeError, match=r"is missing\. (Pass download=True|Download)") as caught:
        getattr(datasets, name)(tmp_path)
    assert str(tmp_path) in str(caught.value)


def test_importing_loads_nothing_optional():
    code = (
        "import sys, datarax_compat.datasets, datarax_compat.io, datarax_compat.ops, datarax_compat.utils;"
        "print(*{'torch', 'torchvision', 'scipy.io', 'pycocotools'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
