"""Test images, and the difference between two."""

import functools

import numpy as np
import skimage.data
from PIL import Image


@functools.cache
def _astronaut():
    return Image.fromarray(skimage.data.astronaut())


def photo(height, width, channels=3):
    """A real photo, as (H, W, C) uint8."""
    image = _astronaut().resize((width, height), Image.Resampling.BICUBIC)
    return np.array(image.convert("RGB" if channels == 3 else "L")).reshape(height, width, channels)


def noise(height, width, channels=3, seed=0):
    """Uniform noise, as (H, W, C) uint8."""
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), dtype=np.uint8)


def to_pil(array):
    return Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)


def difference(ours, reference):
    """The absolute difference of two arrays, which must have one shape and dtype."""
    ours, reference = np.asarray(ours), np.asarray(reference)
    assert (ours.shape, ours.dtype) == (reference.shape, reference.dtype)
    return np.abs(ours.astype(np.float64) - reference.astype(np.float64))
