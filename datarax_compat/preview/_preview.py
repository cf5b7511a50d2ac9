"""Choosing the samples, and running them with the tracer on."""

import contextlib
import copy
import functools
import itertools
import os
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from datarax_compat._random import default_generator
from datarax_compat.preview._sheet import Strip, sheet
from datarax_compat.preview._tracing import Step, tracing
from datarax_compat.preview._values import Leaf, leaves_of
from datarax_compat.utils.data import IterableDataset
from datarax_compat.utils.data._loader.order.seeding import libraries_kept

_Job = tuple[str, Callable[[], Any]]


def preview(source: Any, images: Any = None, *, count: int | None = None, seed: int = 0) -> Image.Image:
    """A row for each sample and a column for each step. A notebook displays it, and `.save` writes it.

    Args:
        source: a loader, a dataset, or a transform.
        images: for a transform, one input or a list of them. An input is an image or its path, or a whole
            sample such as `(image, boxes)`.
        count: how many samples. By default 4, spread over a dataset, or one for each of `images`. A larger
            count goes round `images` again, with other draws.
        seed: for the transforms' draws. The process's generators are left as they were.

    >>> from datarax_compat import transforms as T
    >>> picture = preview(T.Compose([T.CenterCrop(8), T.ToTensor()]), Image.new("RGB", (16, 12)))
    >>> picture.mode
    'RGB'
    """
    if count is not None and count < 1:
        raise ValueError(f"count must be at least 1, but got {count}.")
    is_loader = hasattr(source, "dataset") and hasattr(source, "collate_fn")
    is_transform = callable(source) and not is_loader
    if is_transform == (images is None):
        raise TypeError(
            "A transform needs images to work on, and a loader or a dataset brings its own. Got "
            f"{type(source).__name__} with{'out' * (images is None)} images."
        )
    strips, samples = [], []
    with seeded(seed):
        dataset = source.dataset if is_loader else source
        for title, job in _calls(source, images, count) if is_transform else _reads(dataset, count or 4):
            steps: list[Step] = []
            with contextlib.suppress(StopIteration):
                with tracing(steps.append, source):
                    samples.append(job())
                strips.append(Strip(title, steps, leaves_of(samples[-1])))
        if is_loader and samples:
            _add_collated(source, samples, strips)
    if not any(strip.cells for strip in strips):
        found = f"The first is a {type(samples[0]).__name__}" if samples else "There are none"
        raise ValueError(f"Found no image to show in the samples of {type(source).__name__}. {found}.")
    return sheet(strips)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    state = default_generator.get_state()
    try:
        with libraries_kept():
            default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            yield
    finally:
        default_generator.set_state(state)


def _calls(transform: Any, images: Any, count: int | None) -> Iterator[_Job]:
    given = images if isinstance(images, list) else [images]
    for number, sample in itertools.islice(itertools.cycle(enumerate(given)), count or len(given)):
        if isinstance(sample, str | os.PathLike):
            with Image.open(sample) as image:
                yield os.path.basename(sample), functools.partial(transform, image.convert("RGB"))
        else:
            # A step may work in place.
            own = copy.deepcopy(sample)
            yield f"image {number}", functools.partial(transform, *(own if type(own) is tuple else [own]))


def _reads(dataset: Any, count: int) -> Iterable[_Job]:
    streams = any(cls.__name__ == IterableDataset.__name__ for cls in type(dataset).__mro__)
    if not streams and hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__"):
        count = min(count, len(dataset))
        indices = [place * len(dataset) // count for place in range(count)]
        return [(f"sample {index}", functools.partial(dataset.__getitem__, index)) for index in indices]
    if not isinstance(dataset, Iterable):
        raise TypeError(f"Expected a loader, a dataset or a transform, but got {type(dataset).__name__}.")
    return [(f"sample {number}", samples.__next__) for samples in [iter(dataset)] for number in range(count)]


def _add_collated(loader: Any, samples: list[Any], strips: list[Strip]) -> None:
    """A last column for a collate function of the user's, which may mix or pad the images."""
    if loader.batch_sampler is None or getattr(loader.collate_fn, "__name__", "") == "default_collate":
        return
    batch = leaves_of(loader.collate_fn(samples))
    stacked = [leaf.value for leaf in batch.values() if np.ndim(leaf.value) == 4]
    if stacked and len(stacked[0]) == len(strips):
        for strip, image in zip(strips, stacked[0], strict=True):
            strip.add("collate_fn", {(): Leaf(image)})
