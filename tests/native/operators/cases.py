"""The table of operators. Each row pairs an operator with the torchvision transform that it must match."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import native
from tests.native.operators import replays

PATHS = ("pillow", "uint8", "float32")
TENSORS = PATHS[1:]

# Tolerances: the most levels of difference, the share of pixels that may exceed it, and the most for floats.
EXACT = {"levels": 0}
ONE_LEVEL = {"levels": 1}
BILINEAR_RESIZE = {"levels": 2}
SHARP_RESIZE = {"levels": 1, "outliers": 0.0005, "mean": 0.2}
SMOOTH_WARP = {"levels": 1, "floats": 1e-4}
NEAREST_WARP = {"levels": 1, "outliers": 0.001, "floats": 1e-4}


@dataclasses.dataclass(frozen=True)
class Case:
    """`replay(theirs, sample)` runs torchvision, and gives its result and its draws as our parameters."""

    ours: native.Operator
    theirs: Callable
    replay: Callable
    label: str
    levels: int
    outliers: float = 0.0
    mean: float = np.inf
    floats: float = 1e-5
    paths: Sequence[str] = PATHS
    jitted: Sequence[str] = PATHS
    channels: Sequence[int] = (3, 1)
    annotated: bool = False
    draws: int = 3


def row(name, *args, tolerance=EXACT, replay=replays.params, ours=None, theirs=None, rules=None, **kwargs):
    """Both libraries' class `name`, given the same arguments. `ours` holds keywords for ours alone."""
    keywords = [f"{key}={value!r}" for key, value in (kwargs | (ours or {})).items()]
    label = f"{name}({', '.join([*map(repr, args), *keywords])})"
    operator = getattr(native, name)(*args, **kwargs, **(ours or {}))
    return Case(
        operator, theirs or getattr(v2, name)(*args, **kwargs), replay, label, **tolerance, **(rules or {})
    )


def moving(name, *args, jitted=PATHS, paths=PATHS, **kwargs):
    """A row whose masks, boxes and keypoints are checked too."""
    rules = {"annotated": True, "jitted": jitted, "paths": paths}
    return row(name, *args, rules=rules, **kwargs)


def only(*paths, **rules):
    return {"paths": paths, **rules}


_PIL, _BYTES, _FLOATS = ("pillow",), ("uint8",), ("float32",)
_V2 = {"eight_bit": True}


def _fills(fill, mask_fill):
    return {tv_tensors.Mask: mask_fill, "others": fill}


CROPS = [
    moving("Pad", 3),
    row("Pad", (1, 2), fill=(1, 0, 1), rules={"channels": (3,), "jitted": _PIL}),
    moving(
        "Pad",
        (4, -2, -1, 3),
        fill=1,
        ours={"mask_fill": 255},
        theirs=v2.Pad((4, -2, -1, 3), _fills(1, 255)),
        jitted=_BYTES,
    ),
    *(
        row("Pad", (2, 3, 4, 1), padding_mode=mode, rules={"jitted": _PIL})
        for mode in ("edge", "reflect", "symmetric")
    ),
    moving("CenterCrop", 20),
    moving("CenterCrop", (45, 23), jitted=_BYTES),
    row("CenterCrop", (44, 56), rules={"jitted": ()}),
    moving("RandomCrop", (20, 25), replay=replays.crop),
    moving("RandomCrop", 30, padding=4, fill=1, ours={"mask_fill": 1}, replay=replays.crop, jitted=_BYTES),
    row("RandomCrop", 24, (1, 5), padding_mode="reflect", replay=replays.crop, rules={"jitted": _PIL}),
    row(
        "RandomCrop",
        (45, 40),
        pad_if_needed=True,
        replay=replays.first_version_crop,
        theirs=v1.RandomCrop((45, 40), pad_if_needed=True),
        rules={"jitted": _PIL},
    ),
    moving("RandomHorizontalFlip", replay=replays.sometimes),
    moving("RandomVerticalFlip", 0.7, replay=replays.sometimes, jitted=_BYTES),
    row("FiveCrop", (12, 15), replay=replays.views),
    row("TenCrop", 13, replay=replays.views, rules={"jitted": _PIL}),
    row("TenCrop", (9, 20), vertical_flip=True, replay=replays.views, rules={"jitted": _BYTES}),
]

RESIZES = [
    moving("Resize", 20, tolerance=BILINEAR_RESIZE, ours=_V2),
    moving("Resize", (50, 61), "nearest", jitted=("pillow", "uint8")),
    moving("Resize", (19, 22), "nearest-exact", jitted=_BYTES),
    moving(
        "Resize",
        24,
        max_size=30,
        antialias=False,
        tolerance=BILINEAR_RESIZE,
        ours=_V2,
        paths=TENSORS,
        jitted=_BYTES,
    ),
    row("Resize", None, max_size=30, tolerance=BILINEAR_RESIZE, rules={"jitted": ()}),
    row("Resize", (60, 25), "bicubic", tolerance=SHARP_RESIZE, ours=_V2),
    row(
        "Resize",
        (60, 25),
        "bicubic",
        antialias=False,
        tolerance=SHARP_RESIZE,
        ours=_V2,
        rules=only(*TENSORS, jitted=_BYTES),
    ),
    row(
        "Resize",
        (25, 70),
        "bicubic",
        tolerance=SHARP_RESIZE,
        theirs=v1.Resize((25, 70), v1.InterpolationMode.BICUBIC),
        replay=replays.call,
        rules=only(*TENSORS, jitted=_BYTES),
    ),
    row("Resize", (25, 70), "lanczos", tolerance=SHARP_RESIZE, ours=_V2, rules={"jitted": _PIL}),
    *(row("Resize", 17, name, tolerance=ONE_LEVEL, rules=only("pillow")) for name in ("box", "hamming")),
    moving("RandomResizedCrop", (24, 30), tolerance=BILINEAR_RESIZE, ours=_V2),
    moving("RandomResizedCrop", 21, (0.5, 1.0), (0.5, 0.6), "nearest-exact", jitted=_BYTES),
    row(
        "RandomResizedCrop",
        (14, 30),
        interpolation="bicubic",
        tolerance=SHARP_RESIZE,
        ours=_V2,
        rules={"jitted": _PIL},
    ),
]

WARPS = [
    moving("RandomRotation", 170, tolerance=NEAREST_WARP),
    moving(
        "RandomRotation",
        (10, 50),
        "bilinear",
        center=(5, 9),
        fill=1,
        ours={"mask_fill": 1},
        tolerance=SMOOTH_WARP,
        jitted=("pillow", "uint8"),
    ),
    moving("RandomRotation", 180, expand=True, tolerance=NEAREST_WARP, jitted=()),
    row(
        "RandomRotation",
        30,
        "bicubic",
        fill=(9, 99, 199),
        tolerance=SMOOTH_WARP,
        rules=only("pillow", channels=(3,), jitted=()),
    ),
    moving("RandomAffine", 40, (0.1, 0.3), (0.7, 1.4), (-9, 9, 3, 20), tolerance=NEAREST_WARP),
    moving(
        "RandomAffine",
        0,
        shear=15,
        interpolation="bilinear",
        center=(3, 30),
        tolerance=SMOOTH_WARP,
        ours={"mask_fill": 255},
        theirs=v2.RandomAffine(0, shear=15, interpolation="bilinear", center=(3, 30), fill=_fills(0, 255)),
        jitted=_BYTES,
    ),
    row(
        "RandomAffine",
        (5, 9),
        shear=(2, 8),
        interpolation="bilinear",
        fill=None,
        tolerance=SMOOTH_WARP,
        rules={"jitted": _FLOATS},
    ),
    moving("RandomPerspective", tolerance=SMOOTH_WARP, replay=replays.sometimes),
    row(
        "RandomPerspective",
        0.8,
        0.9,
        "nearest",
        1,
        tolerance=NEAREST_WARP,
        replay=replays.sometimes,
        rules={"jitted": _PIL},
    ),
    moving("ElasticTransform", 40.0, 2.0, tolerance=SMOOTH_WARP),
    row(
        "ElasticTransform",
        (9.0, 30.0),
        (1.0, 2.5),
        "nearest",
        1,
        tolerance=NEAREST_WARP,
        rules={"jitted": _PIL},
    ),
    row("ElasticTransform", 3.0, 0.0, tolerance=SMOOTH_WARP, rules={"jitted": ()}),
]

COLOURS = [
    row("ColorJitter", brightness=0.6, replay=replays.jitter, rules={"jitted": _PIL}),
    row(
        "ColorJitter",
        contrast=(0.3, 1.8),
        tolerance=ONE_LEVEL,
        replay=replays.jitter,
        rules={"jitted": _BYTES},
    ),
    row("ColorJitter", saturation=0.9, tolerance=ONE_LEVEL, replay=replays.jitter, rules={"jitted": _BYTES}),
    row("ColorJitter", hue=0.4, tolerance=SMOOTH_WARP, replay=replays.jitter, rules={"jitted": _BYTES}),
    row(
        "ColorJitter",
        0.4,
        0.4,
        0.4,
        0.1,
        tolerance=SMOOTH_WARP,
        replay=replays.jitter,
        rules=only("pillow", "float32"),
    ),
    row(
        "RandomPhotometricDistort",
        tolerance=SMOOTH_WARP,
        replay=replays.distortion,
        rules=only("pillow", "float32", draws=6),
    ),
    row("Grayscale", tolerance=ONE_LEVEL),
    row("Grayscale", 3, tolerance=ONE_LEVEL, rules={"jitted": _PIL}),
    row("RandomGrayscale", 0.6, tolerance=ONE_LEVEL, replay=replays.sometimes),
    row("RGB"),
    row("RandomChannelPermutation"),
    row("GaussianBlur", (3, 7), tolerance=ONE_LEVEL, replay=replays.blur),
    row("GaussianBlur", 5, 1.5, tolerance=ONE_LEVEL, replay=replays.blur, rules={"jitted": ()}),
    row("RandomInvert", replay=replays.sometimes),
    row("RandomPosterize", 3, 0.7, replay=replays.sometimes),
    row("RandomSolarize", 100, replay=replays.sometimes, rules=only("pillow", "uint8")),
    row("RandomSolarize", 0.4, 0.8, replay=replays.sometimes, rules=only("float32")),
    row("RandomAdjustSharpness", 1.8, tolerance=ONE_LEVEL, replay=replays.sometimes),
    row("RandomAutocontrast", tolerance=ONE_LEVEL, replay=replays.sometimes),
    row("RandomEqualize", 0.8, replay=replays.sometimes),
    row("RandomErasing", replay=replays.erasing),
    row(
        "RandomErasing",
        0.9,
        (0.3, 0.9),
        (1.0, 4.0),
        (1, 0, 1),
        replay=replays.erasing,
        rules={"channels": (3,), "jitted": _BYTES},
    ),
    row("RandomErasing", 0.9, value="random", replay=replays.erasing, rules=only("float32")),
    row("GaussianNoise", tolerance=ONE_LEVEL, replay=replays.noise, rules=only(*TENSORS)),
    row("GaussianNoise", 0.2, 0.3, False, replay=replays.noise, rules=only("float32")),
]

# An error of one level grows in a later step, so rows of steps are compared where each step is exact.
_STEPS = {"replay": replays.steps, "ours": {"v2": True}}
AUGMENTS = [
    row("TrivialAugmentWide", tolerance=NEAREST_WARP, **_STEPS, rules={"draws": 10, "jitted": TENSORS}),
    row(
        "TrivialAugmentWide",
        7,
        "bilinear",
        1,
        tolerance=SMOOTH_WARP,
        **_STEPS,
        rules={"draws": 10, "jitted": _PIL},
    ),
    row("RandAugment", tolerance=NEAREST_WARP, **_STEPS, rules=only("pillow", draws=20)),
    row(
        "RandAugment",
        3,
        4,
        6,
        fill=(1, 0, 1),
        tolerance=NEAREST_WARP,
        **_STEPS,
        rules=only("pillow", channels=(3,), jitted=()),
    ),
    row("RandAugment", 0, **_STEPS, rules=only("pillow", jitted=())),
    *(
        Case(
            native.AutoAugment(policy.value, v2=True),
            v2.AutoAugment(policy),
            replays.steps,
            f"AutoAugment({policy.value!r})",
            **NEAREST_WARP,
            **only("pillow", draws=20, jitted=_PIL if policy.value == "svhn" else ()),
        )
        for policy in v1.AutoAugmentPolicy
    ),
    row("AugMix", chain_depth=1, tolerance=SMOOTH_WARP, **_STEPS, rules={"jitted": _PIL}),
    row(
        "AugMix",
        9,
        2,
        alpha=0.4,
        all_ops=False,
        interpolation="nearest",
        fill=1,
        tolerance=NEAREST_WARP,
        **_STEPS,
        rules=only("uint8"),
    ),
]


def _converting(ours, theirs, paths, **rules):
    return Case(
        ours, theirs, replays.call, f"{type(ours).__name__}-{'-'.join(paths)}", levels=0, paths=paths, **rules
    )


CONVERSIONS = [
    _converting(native.ToTensor(), v1.ToTensor(), _PIL),
    _converting(native.PILToTensor(), v1.PILToTensor(), _PIL),
    _converting(native.ToPILImage(), v1.ToPILImage(), TENSORS),
    _converting(native.ConvertImageDtype(np.int16), v1.ConvertImageDtype(torch.int16), TENSORS),
    _converting(native.ToDtype(np.float32, scale=True), v2.ToDtype(torch.float32, scale=True), _BYTES),
    _converting(native.ToDtype(np.uint8, scale=True), v2.ToDtype(torch.uint8, scale=True), _FLOATS),
    _converting(native.ToDtype(np.float32), v2.ToDtype(torch.float32), TENSORS),
    _converting(native.Identity(), v2.Identity(), _BYTES),
    row("Normalize", [0.5], [0.25], rules=only("float32")),
    row("Normalize", (0.4, 0.5, 0.6), (0.2, 0.3, 0.4), rules=only("float32", channels=(3,))),
]

CASES = [*CROPS, *RESIZES, *WARPS, *COLOURS, *AUGMENTS, *CONVERSIONS]
