import pickle
import re

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.compat.transforms.cases import ALWAYS_REFUSED, CASES, tolerance_of
from tests.compat.transforms.sides import OURS, PHOTO, THEIRS, Tolerance, assert_same
from tests.images import to_pil

IMAGES = ["pil", "grey pil", "uint8", "float", "grey float", "frames"]
FORMS = {"v1": IMAGES, "v2": [*IMAGES, "ndarray", "detection", "pil detection", "video", "batch"]}
each_case = pytest.mark.parametrize(("version", "text"), CASES)


def seeds_for(text):
    return range(12 if "Aug" in text else 4 if re.search("Random|Jitter|Mix|JPEG", text) else 1)


@each_case
def test_one_seed_gives_torchvisions_result_and_state_or_its_error(version, text):
    compared = 0
    for form in FORMS[version] + ["ndarray"] * text.startswith("To"):
        for seed in seeds_for(text):
            theirs, their_state = THEIRS.outcome(version, text, form, seed)
            ours, our_state = OURS.outcome(version, text, form, seed)
            try:
                if isinstance(theirs, Exception):
                    assert isinstance(ours, type(theirs)), f"torchvision raises {theirs!r}"
                    continue
                if isinstance(ours, Exception):
                    raise ours
                assert our_state == their_state
                assert_same(ours, theirs, tolerance_of(OURS.make(version, text), form))
                # Most of v2's transforms pass a NumPy array through.
                compared += form != "ndarray"
            except Exception as error:
                error.add_note(f"on {form}, with seed {seed}")
                raise
    assert bool(compared) != (text in ALWAYS_REFUSED)


def public_attributes(transform):
    return {
        name: shown(value) for name, value in vars(transform).items() if name[0] != "_" and name != "training"
    }


def shown(value):
    value = value.tolist() if hasattr(value, "tolist") else value
    return re.sub(r" at 0x\w+|datarax_compat\.|torch\.|[\w.]+\.(?=\w+'>)", "", repr(value))


@each_case
@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_repr_and_attributes_are_torchvisions(version, text):
    ours, theirs = OURS.make(version, text), THEIRS.make(version, text)
    assert shown(ours) == shown(theirs)
    assert public_attributes(theirs).items() <= public_attributes(ours).items()


@each_case
def test_a_pickled_transform_does_the_same(version, text):
    original = OURS.make(version, text)
    copy = pickle.loads((cloudpickle if "lambda" in text else pickle).dumps(original))
    assert type(copy) is type(original)
    assert public_attributes(copy) == public_attributes(original)
    for seed, form in enumerate(FORMS[version]):
        (result, state), (expected, expected_state) = (
            OURS.run(each, form, seed) for each in (copy, original)
        )
        assert type(result) is type(expected) and state == expected_state
        if state is not None:
            assert_same(result, expected, Tolerance())


@pytest.mark.parametrize(
    ("version", "text", "form"),
    [
        (
            "v1",
            "Compose([RandomCrop(20, 2), RandomErasing(1), ColorJitter(0.3), Normalize(0.5, 0.2)])",
            "float",
        ),
        ("v1", "AugMix(chain_depth=1, mixture_width=2)", "uint8"),
        ("v2", "Compose([RandomHorizontalFlip(1), ToDtype({torch.Tensor: torch.float32}, True)])", "uint8"),
        ("v2", "Compose([MixUp(num_classes=5), CutMix()])", "batch"),
    ],
)
def test_jax_arrays_count_as_plain_tensors_and_stay_jax_arrays(version, text, form):
    expected, _ = OURS.outcome(version, text, form, seed=0)
    OURS.seed(0)
    result = OURS.make(version, text)(*map(jnp.asarray, OURS.given(form)))
    for ours, reference in zip(jax.tree.leaves(result), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, jax.Array)
        tolerance_of(OURS.make(version, text), form).check(ours, reference)


@pytest.mark.parametrize("form", ["float", "detection"])
def test_torchs_own_tensors_and_tv_tensors_are_taken(form):
    text = "Compose([RandomCrop(30, 3), RandomHorizontalFlip(1)])"
    theirs, _ = THEIRS.outcome("v2", text, form, seed=0)
    OURS.seed(0)
    assert_same(OURS.make("v2", text)(*THEIRS.given(form)), theirs, Tolerance())


@pytest.mark.parametrize(
    "make",
    [
        lambda side: side.v2.ToImage()(to_pil(PHOTO[:, 1:])).contiguous(),
        lambda side: side.torch.from_numpy(PHOTO[:, 1:].copy()).permute(2, 0, 1),
    ],
    ids=["contiguous", "channels last"],
)
def test_noise_is_torchvisions_where_both_tensors_lie_alike_in_memory(make):
    results = []
    for side in (OURS, THEIRS):
        side.seed(2)
        chain = side.make("v2", "GaussianNoise(0, 0.2)")
        # An odd number of values leaves a spare normal, with which the next image starts.
        results.append([chain(make(side) / 255) for _ in range(3)] + [side.torch.randn(3)])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
