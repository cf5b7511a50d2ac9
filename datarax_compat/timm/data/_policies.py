"""The named sets of steps that a configuration string can choose."""

from native.functional import AUGMENT_POLICIES

Policy = list[list[tuple[str, float, float]]]
"""Sub-policies, each a row of (name, probability, magnitude)."""

_SCALED = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
RAND_STEPS = [
    "AutoContrast", "Equalize", "Invert", "Rotate", *_SCALED[:2], "SolarizeAdd", *_SCALED[2:],
    "ShearX", "ShearY", "TranslateXRel", "TranslateYRel",
]  # fmt: skip
INCREASING_STEPS = [f"{name}Increasing" if name in _SCALED else name for name in RAND_STEPS]


def _weighted(*groups: tuple[float, str]) -> dict[str, float]:
    """A name that ends in "+" stands for its increasing form. The order decides what a draw picks."""
    return {name.replace("+", "Increasing"): weight for weight, names in groups for name in names.split()}


STEP_SETS: dict[str, list[str] | dict[str, float]] = {
    "3a": ["SolarizeIncreasing", "Desaturate", "GaussianBlur"],
    "3aw": _weighted(
        (6, "Solarize+ Desaturate GaussianBlur"),
        (3, "Rotate"),
        (2, "ShearX ShearY"),
        (1, "Posterize+ AutoContrast Color+ Sharpness+ Contrast+ Brightness+ Equalize Invert"),
    ),
    "weights": _weighted(
        (3, "Rotate"),
        (2, "ShearX ShearY"),
        (1, "TranslateXRel TranslateYRel"),
        (0.25, "Color+ Sharpness+ AutoContrast"),
        (0.05, "Solarize+ SolarizeAdd Contrast+ Brightness+ Equalize Posterize+ Invert"),
    ),
}

# The policy with which EfficientNet was trained. A magnitude of 0 stands where a step takes none.
_EFFICIENTNET = (
    (("Equalize", 0.8, 0), ("ShearY", 0.8, 4)),
    (("Color", 0.4, 9), ("Equalize", 0.6, 0)),
    (("Color", 0.4, 1), ("Rotate", 0.6, 8)),
    (("Solarize", 0.8, 3), ("Equalize", 0.4, 0)),
    (("Solarize", 0.4, 2), ("Solarize", 0.6, 2)),
    (("Color", 0.2, 0), ("Equalize", 0.8, 0)),
    (("Equalize", 0.4, 0), ("SolarizeAdd", 0.8, 3)),
    (("ShearX", 0.2, 9), ("Rotate", 0.6, 8)),
    (("Color", 0.6, 1), ("Equalize", 1.0, 0)),
    (("Invert", 0.4, 0), ("Rotate", 0.6, 0)),
    (("Equalize", 1.0, 0), ("ShearY", 0.6, 3)),
    (("Color", 0.4, 7), ("Equalize", 0.6, 0)),
    (("Posterize", 0.4, 6), ("AutoContrast", 0.4, 0)),
    (("Solarize", 0.6, 8), ("Color", 0.6, 9)),
    (("Solarize", 0.2, 4), ("Rotate", 0.8, 9)),
    (("Rotate", 1.0, 7), ("TranslateYRel", 0.8, 9)),
    (("ShearX", 0.0, 0), ("Solarize", 0.8, 4)),
    (("ShearY", 0.8, 0), ("Color", 0.6, 4)),
    (("Color", 1.0, 0), ("Rotate", 0.6, 2)),
    (("Equalize", 0.8, 0), ("Equalize", 0.0, 0)),
    (("Equalize", 1.0, 0), ("AutoContrast", 0.6, 0)),
    (("ShearY", 0.4, 7), ("SolarizeAdd", 0.6, 7)),
    (("Posterize", 0.8, 2), ("Solarize", 0.6, 10)),
    (("Solarize", 0.6, 8), ("Equalize", 0.6, 0)),
    (("Color", 0.8, 6), ("Rotate", 0.4, 5)),
)

POLICIES: dict[str, Policy] = {
    name: [[(posterize if step == "Posterize" else step, p, at or 0) for step, p, at in row] for row in rows]
    for name, rows, posterize in (
        ("original", AUGMENT_POLICIES["imagenet"], "PosterizeOriginal"),
        ("originalr", AUGMENT_POLICIES["imagenet"], "PosterizeIncreasing"),
        ("v0", _EFFICIENTNET, "Posterize"),
        ("v0r", _EFFICIENTNET, "PosterizeIncreasing"),
    )
}
POLICIES["3a"] = [[("Solarize", 1.0, 5)], [("Desaturate", 1.0, 10)], [("GaussianBlurRand", 1.0, 10)]]
