"""The data and chains of these tests. Ray's workers import this, so it keeps clear of torch."""

import random

import numpy as np

import datarax_compat
import native
from datarax_compat import transforms as T

SEED, COUNT = 7, 12


def images(side=70):
    """Of COUNT sizes."""
    return [
        np.random.default_rng(index).integers(0, 256, (side + index, side + 20 - index, 3), np.uint8)
        for index in range(COUNT)
    ]


def stock():
    return T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.5, 0.3)])


def shift(image):
    """A user's step, which draws from each of the three global generators."""
    amount = random.randrange(40) + np.random.randint(40) + int(datarax_compat.randint(40, ()))
    return image.point(lambda level: (level + amount) % 256)


def with_own_step():
    return T.Compose([T.RandomRotation(10), shift, *stock().transforms])


def operator():
    return native.sequential([native.RandomResizedCrop(8), native.RandomHorizontalFlip(), native.ToTensor()])


def from_pipeline(stage, epoch=0):
    """What a `Pipeline` makes of `images()`."""
    pipeline = native.Pipeline([{"image": image} for image in images()], [stage], COUNT, SEED)
    return np.asarray([pipeline.step() for _ in range(epoch + 1)][-1]["image"])


def ray_batch(pictures, places):
    """The columns as Ray gives them, where images differ in size."""
    column = np.fromiter((pictures[place] for place in places), object)
    return {
        "image": column,
        "index": np.array(places),
        "name": np.array([f"{at}.png" for at in places], object),
    }
