"""The images and the calls that every function is tried on."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode

from tests.compat.functional.twins import exact, mostly, smooth, within
from tests.images import noise, photo, to_pil

SIZE = (37, 52)
RGB = to_pil(photo(*SIZE))
BYTES = torch.from_numpy(photo(*SIZE).transpose(2, 0, 1).copy())
NOISE = torch.from_numpy(noise(*SIZE).transpose(2, 0, 1).copy())
BATCH = torch.stack([BYTES, NOISE])
LABELS = torch.from_numpy(np.array([0, 15, 255], np.uint8)[photo(*SIZE)[..., 0] % 3])

IMAGES = {
    **{mode: RGB.convert(mode) for mode in ("RGB", "L", "RGBA", "P")},
    "uint8": NOISE,
    "grey": BYTES[:1].clone(),
    "float": BYTES / 255,
    "double": NOISE.double() / 255,
    "batch": BATCH,
    "float batch": BATCH / 255,
    "five axes": BATCH[None].clone(),
    "no channel axis": BYTES[0].clone(),
    "four channels": torch.cat([BYTES, NOISE[:1]]),
    "Image": tv_tensors.Image(BYTES),
    "Video": tv_tensors.Video(BATCH),
    "ndarray": photo(*SIZE),
}
MASKS = {
    "Mask": tv_tensors.Mask(LABELS),
    "int64 masks": tv_tensors.Mask(torch.stack([LABELS, LABELS.flip(0)]).long()),
    "bool masks": tv_tensors.Mask(LABELS[None] > 20),
    "no masks": tv_tensors.Mask(torch.zeros(0, *SIZE, dtype=torch.uint8)),
}

CORNERS = [[0, 0], [51, 0], [51, 36], [0, 36]]
SKEWED = [[3, 5], [47, 2], [44, 33], [6, 29]]
FIELD = torch.from_numpy(np.random.default_rng(0).normal(0, 0.06, (1, *SIZE, 2)).astype(np.float32))
NEAREST_WARP, BILINEAR_WARP = mostly(0.001), within(1, 1e-4)


class Call(NamedTuple):
    name: str
    args: tuple
    kwargs: dict
    close: Any

    def __str__(self):
        shown = [*map(_short, self.args), *(f"{key}={_short(value)}" for key, value in self.kwargs.items())]
        return f"{self.name}({', '.join(shown)})"


def _short(value):
    return (
        f"tensor{list(value.shape)}"
        if isinstance(value, torch.Tensor)
        else getattr(value, "name", repr(value))
    )


def call(name, *args, close=exact, **kwargs):
    return Call(name, args, kwargs, close)


GEOMETRY = [
    call("hflip"),
    call("vflip"),
    call("crop", 3, 5, 20, 31),
    call("crop", -4, 40, 20, 31),
    call("crop", 60, -70, 5, 6),
    call("center_crop", 20),
    call("center_crop", [14, 21]),
    call("center_crop", (40, 47)),
    call("center_crop", [57]),
    call("five_crop", [20, 9]),
    call("ten_crop", 11),
    call("ten_crop", [11], vertical_flip=True),
    call("pad", 3),
    call("pad", [2], fill=1),
    call("pad", (1, 4), fill=(1, 0, 1)),
    call("pad", [1, -2, 3, 4]),
    *(call("pad", [5, 2, -3, 4], padding_mode=mode) for mode in ("edge", "reflect", "symmetric")),
    call("resize", 24, close=within(2)),
    call("resize", [50], max_size=60, close=within(2)),
    call("resize", (19, 70), antialias=False, close=within(2)),
    call("resize", SIZE),
    call("resize", None, max_size=30, close=within(2)),
    call("resize", [21, 60], Mode.NEAREST),
    call("resize", [21, 60], Mode.NEAREST_EXACT),
    call("resize", [21, 60], "nearest-exact"),
    call("resize", 21, 3, close=smooth),
    call("resize", 45, Mode.BICUBIC, antialias=None, close=smooth),
    call("resize", 21, Mode.LANCZOS, close=smooth),
    call("resize", 21, Mode.BOX),
    call("resized_crop", 2, 7, 25, 30, [16, 40], close=within(2)),
    call("resized_crop", -2, 30, 25, 30, 16, Mode.NEAREST_EXACT),
    call("affine", 17, [3, -2], 1.2, [8, -5], close=NEAREST_WARP),
    call("affine", -40.5, (0, 1), 0.7, 12.0, Mode.BILINEAR, fill=1, center=[9, 20], close=BILINEAR_WARP),
    call("affine", 0, [2, 3], 1.0, [6], fill=[1, 0, 1], close=NEAREST_WARP),
    call("rotate", 33, close=NEAREST_WARP),
    call("rotate", -71.5, Mode.BILINEAR, expand=True, fill=[1], close=BILINEAR_WARP),
    call("rotate", 25, 2, center=(10, 7), close=BILINEAR_WARP),
    call("rotate", 25, expand=True, center=[10, 7], close=NEAREST_WARP),
    call("rotate", 90, expand=True),
    call("rotate", 180, Mode.BICUBIC),
    call("perspective", CORNERS, SKEWED, close=BILINEAR_WARP),
    call("perspective", SKEWED, CORNERS, Mode.NEAREST, fill=1, close=NEAREST_WARP),
    call(
        "perspective", None, None, coefficients=[1.1, 0.1, -2, 0.05, 0.9, 1, 1e-3, 2e-3], close=BILINEAR_WARP
    ),
    call("elastic_transform", FIELD, close=BILINEAR_WARP),
    call("elastic_transform", FIELD, Mode.NEAREST, fill=1, close=NEAREST_WARP),
]

COLOUR = [
    call("adjust_brightness", 1.4),
    call("adjust_contrast", 0.6, close=within(1)),
    call("adjust_saturation", 1.7, close=within(1)),
    call("adjust_hue", -0.2, close=within(1, 1e-4)),
    call("adjust_gamma", 1.8, gain=1.1, close=within(1)),
    call("adjust_sharpness", 2.0, close=within(1)),
    call("autocontrast", close=within(1)),
    call("equalize"),
    call("invert"),
    call("posterize", 3),
    call("solarize", 0.5),
    call("solarize", 100),
    call("rgb_to_grayscale", close=within(1)),
    call("rgb_to_grayscale", num_output_channels=3, close=within(1)),
    call("to_grayscale", 3, close=within(1)),
    call("grayscale_to_rgb"),
    call("permute_channels", [2, 0, 1]),
    call("gaussian_blur", 5, close=within(1)),
    call("gaussian_blur", [3, 7], [0.6, 2.0], close=within(1)),
    call("gaussian_blur", (5, 3), [1.5], close=within(1)),
    call("erase", 3, 4, 10, 60, torch.tensor([[[1.0]]])),
    call("jpeg", 40),
    call("normalize", [0.4, 0.5, 0.6], (0.2, 0.3, 0.25), close=within(0)),
    call("normalize", 0.5, torch.tensor([0.25]), close=within(0)),
    call("convert_image_dtype"),
    call("convert_image_dtype", torch.int16),
    call("to_dtype", torch.float32),
    call("to_dtype", torch.uint8, scale=True),
    call("uniform_temporal_subsample", 5),
]

CONVERSIONS = [
    call("to_tensor"),
    call("pil_to_tensor"),
    call("to_pil_image"),
    call("to_pil_image", "HSV"),
    call("to_pil_image", mode="F"),
    call("to_image"),
    *map(call, ("get_dimensions", "get_image_size", "get_image_num_channels", "get_size", "get_num_frames")),
]

REFUSED = [
    call("resize", [1, 2, 3], max_size=9),
    call("resize", [10, 20], max_size=30),
    call("resize", 20, max_size=20),
    call("resize", None),
    call("resize", 20.0),
    call("resize", [20.5, 10]),
    call("resize", 20, "cubic"),
    call("resize", 20, 9),
    call("resize", 20, None),
    call("center_crop", [1, 2, 3]),
    call("five_crop", 40),
    call("ten_crop", [1, 2, 3]),
    call("pad", [1, 2, 3]),
    call("pad", "1"),
    call("pad", 1, padding_mode="wrap"),
    call("pad", 1, fill=(1, 2)),
    call("affine", "1", [0, 0], 1, 0),
    call("affine", 1, 0, 1, 0),
    call("affine", 1, [0, 0, 0], 1, 0),
    call("affine", 1, [0, 0], 0, 0),
    call("affine", 1, [0, 0], 1, [1, 2, 3]),
    call("affine", 1, [0, 0], 1, "1"),
    call("affine", 1, [0, 0], 1, 0, center=3),
    call("rotate", 10, fill=[1, 2]),
    call("rotate", 10, Mode.LANCZOS),
    call("rotate", 10, center=3),
    call("perspective", CORNERS[:3], SKEWED),
    call("perspective", None, None),
    call("elastic_transform", FIELD.numpy()),
    call("elastic_transform", FIELD[0]),
    call("adjust_hue", 0.6),
    call("adjust_gamma", -1),
    call("rgb_to_grayscale", 2),
    call("gaussian_blur", 4),
    call("gaussian_blur", [3]),
    call("gaussian_blur", 3.0),
    call("gaussian_blur", 3, 0),
    call("gaussian_blur", 3, [1, 2, 3]),
    call("gaussian_blur", 3, "1"),
    call("gaussian_blur", 99),
    call("to_pil_image", "CMYK"),
    call("normalize", [0.5], [0.0]),
    call("normalize", [0.5, 0.5], [1.0, 1.0]),
]

REFUSED_FOR_TENSORS = [
    *(call(f"adjust_{name}", -0.5) for name in ("brightness", "contrast", "saturation", "sharpness")),
    call("solarize", 256),
    call("posterize", 9),
    call("pad", 37, padding_mode="reflect"),
    call("pad", 38, padding_mode="symmetric"),
    call("pad", 1, fill=[1, 2, 3], padding_mode="edge"),
    call("resize", 20, Mode.LANCZOS, antialias=False),
    call("affine", 1, [0, 0], 1, 0, Mode.BICUBIC),
    call("erase", 0, 0, 4, 4, torch.zeros(3, 5, 5)),
]
