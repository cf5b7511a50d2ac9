"""Checking that the installed Pillow computes what the kernels do.

Pillow may be built on another JPEG library, or be a fork with other arithmetic, or change in a later release.
"""

import io

import numpy as np
from PIL import Image, JpegImagePlugin

from native.host._calls import Kernels, encoded_jobs, pixel_jobs, set_windows
from native.host._colour import colour_by_kernel, colour_by_pillow
from native.host._kernels import jobs
from native.host._windows import one_window, window_by_pillow

_HEIGHT, _WIDTH = 43, 38
_WHOLE = 0, 0, _HEIGHT, _WIDTH


def _noise() -> np.ndarray:
    return (np.arange(_HEIGHT * _WIDTH * 3) ** 3 % 509).astype(np.uint8).reshape(_HEIGHT, _WIDTH, 3)


def resizes_like_pillow(kernels: Kernels) -> bool:
    pixels = _noise()
    for interpolation in jobs.FILTERS:
        for size in ((17, 33), (29, 13), (50, 61)):
            windows = one_window(_WHOLE, size, interpolation=interpolation)
            found, expected = np.zeros((2, 1, *size, 3), np.uint8)
            set_windows(table := pixel_jobs([pixels]), windows, found)
            kernels.resize(table, interpolation)
            window_by_pillow(Image.fromarray(pixels), windows, 0, expected[0])
            if not np.array_equal(found, expected):
                return False
    return True


def decodes_like_pillow(kernels: Kernels) -> bool:
    files = []
    for subsampling in range(3):
        Image.fromarray(_noise()).save(file := io.BytesIO(), "JPEG", quality=80, subsampling=subsampling)
        files.append(file.getvalue())
    # A step of 255 for one coefficient overshoots by far, which libjpeg's plain C wraps and its SIMD clips.
    step = files[0].index(b"\xff\xdb") + 4 + 64
    files.append(files[0][:step] + b"\xff" + files[0][step + 1 :])
    for data in files:
        found = np.zeros((1, _HEIGHT, _WIDTH, 3), np.uint8)
        set_windows(table := encoded_jobs([data]), one_window(_WHOLE), found)
        kernels.decode(table, "bilinear", _HEIGHT * _WIDTH)
        if not np.array_equal(found[0], np.asarray(JpegImagePlugin.JpegImageFile(io.BytesIO(data)))):
            return False
    return True


def colours_like_pillow(kernels: Kernels) -> bool:
    pixels = _noise()
    # With these factors many results lie just beside a whole level, where the order of rounding shows.
    cases = [(quality, factor) for quality in jobs.QUALITIES[:3] for factor in (0.7, 1.1, 1.3)]
    return all(
        colour_by_kernel(kernels, pixels, *case).tobytes()
        == colour_by_pillow(Image.fromarray(pixels), *case).tobytes()
        for case in [*cases, ("hue", -0.07), ("hue", 0.3)]
    )
