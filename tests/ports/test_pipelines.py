import ast
import functools

import numpy as np
import pytest
import torch
import torchvision

import datarax_compat
from tests.ports.sides import PIPELINES, assert_close, from_ours, from_torch, paired_arrays

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(pin_memory|os.fork|worker processes in total)", "ignore::DeprecationWarning:pycocotools"
)

NORMALIZED = 1 / 255 / 0.31
"""One level of 255 after the mildest of the pipelines' `Normalize`s."""
NAMES = sorted(path.stem for path in PIPELINES.glob("[a-z]*.py"))
POLICIES = [("TrivialAugmentWide", "v1"), ("RandAugment", "v2"), ("AugMix", "v1")]
CASES = {name: (name, {}) for name in NAMES if name != "classification"}
CASES |= {policy: ("classification", {"policy": policy, "version": version}) for policy, version in POLICIES}
SIZES_ARE_DRAWN = {"segmentation", "detection", "detr"}
COLOURS_AS_ARRAYS = {"detection": 1 / 255, "AugMix": NORMALIZED}
"""These round some pixels the other way. The rest do their colour work in Pillow, and are exact."""
NOTHING_IS_DRAWN = {"imagenet_eval": NORMALIZED, "neural_style": 1, "clip": NORMALIZED}


@pytest.fixture(scope="module")
def reference(root):
    return functools.cache(lambda case, workers: from_torch(CASES[case][0], root, workers, **CASES[case][1]))


@pytest.mark.parametrize("name", NAMES)
def test_a_port_changes_only_imports_and_keeps_none_of_torch(ports, name):
    before, after = (
        ast.parse(path.read_text()).body for path in (PIPELINES / f"{name}.py", ports / f"ported_{name}.py")
    )
    for old, new in zip(before, after, strict=True):
        if isinstance(new, ast.Import):
            assert not new.names[0].name.startswith("torch")
        elif isinstance(new, ast.ImportFrom):
            assert not new.module.startswith("torch")
        else:
            assert ast.dump(new) == ast.dump(old)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("case", CASES)
def test_like_torch_gives_torchs_batches(root, reference, case, workers):
    name, options = CASES[case]
    theirs = reference(case, workers)
    assert len(theirs) >= 4
    assert_close(
        from_ours(name, root, workers, like_torch=True, **options), theirs, COLOURS_AS_ARRAYS.get(case, 0)
    )


# A policy takes seconds to compile in each process, so one stands for the three.
@pytest.mark.parametrize("case", [case for case in CASES if case not in ("RandAugment", "AugMix")])
def test_default_draws_give_torchs_layout_whatever_the_workers(root, reference, case):
    name, options = CASES[case]
    # timm's worker_init_fn sets a seed, so its draws are those of its workers.
    counts = (2, 2) if case == "timm" else (0, 2)
    alone, shared = (from_ours(name, root, workers, **options) for workers in counts)
    assert_close(shared, alone, level=0)
    if case in NOTHING_IS_DRAWN:
        assert_close(alone, reference(case, 0), NOTHING_IS_DRAWN[case])
    for mine, theirs in paired_arrays(alone, reference(case, 0)):
        assert case in SIZES_ARE_DRAWN or mine.shape == theirs.shape


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("library", [torchvision, datarax_compat], ids=["its transforms", "our transforms"])
def test_a_torchvision_dataset_works_in_our_loader(root, library, workers):
    def run(Loader, T):
        chain = T.Compose([T.RandomResizedCrop(16), T.ToTensor()])
        loader = Loader(
            torchvision.datasets.ImageFolder(root / "photos", chain), 4, True, num_workers=workers
        )
        return [*loader, *loader]

    torch.manual_seed(3)
    theirs = run(torch.utils.data.DataLoader, torchvision.transforms)
    # torchvision's transforms draw from torch, so the order must come from there too.
    torch.manual_seed(4)
    datarax_compat.manual_seed(4, like_torch=True)
    torch.manual_seed(3)
    assert_close(run(datarax_compat.DataLoader, library.transforms), theirs, level=0)
    datarax_compat.manual_seed(3)
    ours = run(datarax_compat.DataLoader, library.transforms)
    assert all(mine.shape == other.shape for mine, other in paired_arrays(ours, theirs))
    assert len(np.unique(np.concatenate([images for images, _ in ours]), axis=0)) == 16
