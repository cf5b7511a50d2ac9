import copy
import inspect
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import datarax_compat
from datarax_compat import datasets, transforms
from datarax_compat.utils.data import DataLoader
from tests.compat.timm.sides import OURS, THEIRS, on_both
from tests.images import difference, photo, to_pil

IMAGES = [to_pil(photo(*size)) for size in [(50, 70), (61, 43), (9, 120), (120, 9)]]
DEIT = {
    "is_training": True,
    "auto_augment": "rand-m9-mstd0.5-inc1",
    "interpolation": "bicubic",
    "re_prob": 0.25,
    "re_mode": "pixel",
}
POLICIES = [
    "rand", "rand-m7-n3-p0.8", "rand-m15-mmax20-mstd3-inc1", "rand-m25-mmax30-n1-p1", "rand-mstd101-inc0",
    "rand-t3a-mstd1", "rand-t3aw-n3", "rand-m6-tweights", "original", "originalr-mstd0.5", "v0", "v0r", "3a",
]  # fmt: skip
TRAINING = [
    {},
    {"interpolation": "random", "auto_augment": "rand-m9-n3"},
    {"input_size": (3, 24, 40), "scale": (0.9, 1.0), "ratio": (0.5, 0.6), "hflip": 0, "vflip": 0.7},
    {"color_jitter": (0.4, 0.3, 0.2, 0.1), "color_jitter_prob": 0.6, "grayscale_prob": 0.3},
    {"color_jitter": None, "re_prob": 0.8, "re_mode": "rand", "re_count": 3},
    {"re_prob": 0.8, "mean": (0.1, 0.5, 1.0), "auto_augment": "rand-n4"},
    {"no_aug": True, "interpolation": "random"},
    {"normalize": False, "re_prob": 1},
    {"use_prefetcher": True, "auto_augment": "3a"},
    DEIT,
]
EVALUATION = [
    {},
    {"interpolation": "bicubic", "crop_pct": 0.95, "crop_border_pixels": 3},
    {"input_size": (40, 21), "interpolation": "lanczos"},
    {"input_size": (21, 40), "crop_mode": "squash", "normalize": False},
    {"input_size": (3, 33, 40), "crop_mode": "border", "crop_pct": 1.0},
    {"crop_mode": "border"},
]


@pytest.fixture(autouse=True)
def default_draws():
    yield
    datarax_compat.manual_seed(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    (root / "astronaut").mkdir()
    for index in range(16):
        to_pil(photo(70 + 3 * index, 120 - 2 * index)).save(root / "astronaut" / f"{index}.jpg")
    return root


def outputs(transform, rounds=6):
    return np.stack([np.asarray(transform(image)) for image in IMAGES * rounds])


@pytest.mark.parametrize(
    "options", [{"is_training": True, **each} for each in TRAINING] + EVALUATION, ids=str
)
def test_a_chain_gives_timms_results_draw_for_draw(options):
    ours, theirs = on_both(lambda data, _: outputs(data.create_transform(**{"input_size": 32, **options})))
    assert difference(ours, theirs).max() < 1e-5


def test_a_chain_with_a_blur_is_within_a_level_of_timms():
    options = {"is_training": True, "gaussian_blur_prob": 0.5, "normalize": False}
    assert difference(*on_both(lambda data, _: outputs(data.create_transform(32, **options)))).max() <= 1


@pytest.mark.parametrize("config", POLICIES)
def test_a_policy_gives_timms_pixels(config):
    def run(data, _):
        make = data.rand_augment_transform if config.startswith("rand") else data.auto_augment_transform
        transform = make(config)
        return np.stack([transform(IMAGES[0]) for _ in range(250)])

    np.testing.assert_array_equal(*on_both(run))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", THEIRS.auto_augment.NAME_TO_OP)
def test_each_step_gives_timms_pixels_at_every_magnitude(name, mode):
    hparams = {"translate_const": 20, "translate_pct": 0.3, "magnitude_max": 30, "interpolation": [0, 2, 3]}
    hparams["img_mean"] = (9, 99, 199) if mode == "RGB" else 77
    image = IMAGES[1].convert(mode)

    def run(data, _):
        return np.stack([data.auto_augment.AugmentOp(name, 1, level, hparams)(image) for level in range(33)])

    np.testing.assert_array_equal(*on_both(run))


@pytest.mark.parametrize("steps", [["TranslateX", "Invert"], {"Rotate": 3, "ShearY": 1, "Color": 2}, "3a"])
def test_steps_and_hparams_win_over_the_string(steps):
    def run(data, _):
        hparams = {"magnitude_std": 4, "translate_const": 9, "interpolation": Image.Resampling.NEAREST}
        transform = data.rand_augment_transform("rand-m5-mstd0.1-tweights", hparams, steps)
        return np.stack([transform(IMAGES[0]) for _ in range(30)])

    np.testing.assert_array_equal(*on_both(run))


@pytest.mark.parametrize("separate", [False, True])
def test_a_chain_has_timms_steps_in_timms_places(separate):
    def names(data, _):
        made = data.create_transform(separate=separate, grayscale_prob=0.1, **DEIT)
        return [
            [type(step).__name__ for step in chain.transforms] for chain in (made if separate else [made])
        ]

    ours, theirs = on_both(names)
    assert ours == theirs


@pytest.mark.parametrize("convert", ["tensor", "torch", "numpy", "jax"])
@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
def test_erasing_a_batch_matches_timm(mode, convert):
    kinds = {"tensor": datarax_compat.tensor, "torch": torch.tensor, "numpy": np.array, "jax": jnp.array}

    def run(data, _):
        batch = kinds[convert if data is OURS else "torch"](np.ones((8, 3, 20, 24), np.float32))
        erase = data.random_erasing.RandomErasing(
            0.8, 0.1, 0.9, 0.5, 3, mode, 2, 3, num_splits=4, device="cpu"
        )
        result = erase(batch)
        assert result is batch or (isinstance(batch, jax.Array) and isinstance(result, jax.Array))
        return result

    assert difference(*on_both(run)).max() < 1e-5


def test_names_arguments_and_constants_are_timms():
    for module in OURS.__all__[:6]:
        for name in getattr(OURS, module).__all__:
            ours, theirs = (getattr(getattr(data, module), name) for data in (OURS, THEIRS))
            if not callable(ours):
                assert ours == theirs
                continue
            mine, given = (inspect.signature(each).parameters.values() for each in (ours, theirs))
            positional = [each for each in mine if each.kind is each.POSITIONAL_OR_KEYWORD]
            for one, other in zip(positional, given, strict=name != "create_transform"):
                assert one.name == other.name
                assert one.default == other.default or one.name == "device"
    defaults = inspect.signature(THEIRS.create_transform).parameters.values()
    assert OURS.create_transform(**{each.name: each.default for each in defaults}).transforms
    assert OURS.str_to_pil_interp("hamming") == THEIRS.str_to_pil_interp("hamming")
    assert OURS.interp_mode_to_str(OURS.str_to_interp_mode("box")) == "box"


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"naflex": True}, NotImplementedError, "naflex=True"),
        ({"tf_preprocessing": True}, NotImplementedError, "tf_preprocessing"),
        ({"train_crop_mode": "rkrc"}, NotImplementedError, "train_crop_mode='rkrc'"),
        ({"auto_augment": "augmix-m5"}, NotImplementedError, "auto_augment='augmix-m5'"),
        ({"auto_augment": "rand-w0"}, ValueError, "'w0'"),
        ({"auto_augment": "rand-m9.5"}, ValueError, "'m9.5'"),
        ({"auto_augment": "rand-inc"}, ValueError, "'inc'"),
        ({"auto_augment": "rand-tnone"}, ValueError, "set of steps 'none'"),
        ({"auto_augment": "v1"}, ValueError, "policy 'v1'"),
        ({"auto_augment": "rand", "interpolation": "lanczos"}, ValueError, "LANCZOS"),
        ({"interpolation": "cubic"}, ValueError, "'cubic'"),
        ({"re_prob": 0.5, "re_mode": "noise"}, ValueError, "'noise'"),
        ({"color_jitter": (0.1, 0.2)}, ValueError, "color_jitter"),
        ({"is_training": False, "crop_mode": "centre"}, ValueError, "'centre'"),
        ({"no_aug": True, "separate": True}, ValueError, "separate"),
        ({"size": 224}, TypeError, "'size'"),
    ],
)
def test_an_argument_that_cannot_be_followed_is_named(options, error, named):
    with pytest.raises(error, match=named):
        OURS.create_transform(**{"is_training": True, **options})


def test_a_step_in_the_wrong_place_or_with_a_wrong_setting_says_so():
    with pytest.raises(TypeError, match="before ToTensor"):
        OURS.rand_augment_transform("rand")(datarax_compat.ones(3, 8, 8))
    with pytest.raises(TypeError, match="after ToTensor"):
        OURS.RandomErasing()(IMAGES[0])
    with pytest.raises(ValueError, match="cutout_const"):
        OURS.rand_augment_transform("rand", {"cutout_const": 40})
    with pytest.raises(ValueError, match="device='cuda'"):
        OURS.RandomErasing(device="cuda")


def test_a_chain_can_be_pickled_and_copied():
    chain = OURS.create_transform(32, **DEIT)
    assert repr(pickle.loads(pickle.dumps(chain))) == repr(copy.deepcopy(chain)) == repr(chain)
    assert "name='Rotate', prob=0.5, magnitude=9" in repr(chain)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_like_torch_gives_timms_batches(folder, workers):
    def run(data, library):
        if data is OURS:
            library.manual_seed(0, like_torch=True)
        dataset = (datasets if data is OURS else torchvision.datasets).ImageFolder(
            folder, data.create_transform(32, **DEIT)
        )
        loader = library.utils.data.DataLoader(dataset, 4, shuffle=True, num_workers=workers)
        return np.stack([np.asarray(images) for images, _ in loader])

    assert difference(*on_both(run)).max() < 1e-5


def test_a_policy_that_blurs_keeps_the_loader_on_whole_batches(folder):
    options = {"is_training": True, "auto_augment": "3a", "color_jitter": None, "interpolation": "random"}
    loader = DataLoader(datasets.ImageFolder(folder, OURS.create_transform(32, **options)), 16)
    (first, _), (second, _) = *loader, *loader
    assert first.shape == (16, 3, 32, 32) and not np.array_equal(first, second)
    assert loader.explain().way == "whole batches"


@pytest.mark.parametrize("options", [{"interpolation": "bicubic"}, {"crop_mode": "border"}])
def test_a_loader_gives_timms_images_for_evaluation(folder, options):
    loader = DataLoader(
        datasets.ImageFolder(folder, OURS.create_transform(32, normalize=False, **options)), 16
    )
    theirs = torchvision.datasets.ImageFolder(folder, THEIRS.create_transform(32, normalize=False, **options))
    assert difference(next(iter(loader))[0], np.stack([image for image, _ in theirs])).max() <= 1
    assert (loader.explain().way == "whole batches") == ("crop_mode" not in options)


def test_a_loader_sees_edits_to_a_policy(folder):
    policy = OURS.rand_augment_transform("rand-n1-p1", transforms=["Invert"])
    chain = transforms.Compose([transforms.CenterCrop(8), policy, OURS.MaybePILToTensor()])
    loader = DataLoader(datasets.ImageFolder(folder, chain), 16)
    ((inverted, _),) = loader
    policy.ops[0].prob = 0
    np.testing.assert_array_equal(next(iter(loader))[0], 255 - inverted)
    policy.ops[0] = lambda image: image.point(lambda _: 7)
    assert (next(iter(loader))[0] == 7).all()
