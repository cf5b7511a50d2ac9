"""A collate function that copies images into a filled batch, whatever else it does with that."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional as their_functional

import datarax_compat
from datarax_compat.transforms import functional
from datarax_compat.utils.data import DataLoader
from datarax_compat.utils.data._loader.workers.ipc import Mailbox
from native._pipeline.canvases import Canvas
from tests.images import noise

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
SHAPE = 3, 3, 100, 90


def images_by(F):
    sizes = (100, 70), (80, 90), (66, 67)
    return [F.to_tensor(Image.fromarray(noise(*size, seed=size[0]))) * 2 - 1 for size in sizes]


def corner(image, top=0, left=0):
    return slice(top, top + image.shape[-2]), slice(left, left + image.shape[-1])


def copy_each(batch, images, r):
    for row, image in zip(batch, images, strict=True):
        row[(..., *corner(image))].copy_(image)


def assign_one(batch, images, r):
    batch[(r.randrange(3), slice(None), *corner(images[2], r.choice([0, 30]), r.choice([0, 9])))] = images[2]


def assign_turned(batch, images, r):
    batch[r.randrange(3), :, :67, :66] = images[2].permute(0, 2, 1)


def assign_to_all(batch, images, r):
    batch[(..., *corner(images[1]))] = images[1]


def assign_across_rows(batch, images, r):
    batch[(slice(None), r.randrange(3), *corner(images[2]))] = images[2]


STEPS = [
    copy_each,
    assign_one,
    assign_one,
    assign_turned,
    assign_to_all,
    assign_across_rows,
    lambda batch, images, r: batch.fill_(7),
    lambda batch, images, r: batch[1:].zero_(),
    lambda batch, images, r: batch[0].mul_(2),
    lambda batch, images, r: images[2].add_(1),
    lambda batch, images, r: copy.deepcopy(batch).fill_(3),
]
MAKERS = [
    lambda lib, images: lib.zeros(SHAPE),
    lambda lib, images: lib.ones(*SHAPE),
    lambda lib, images: lib.full(SHAPE, -2.5),
    lambda lib, images: images[0].new(*SHAPE).fill_(0.5),
    lambda lib, images: images[0].new_full(SHAPE, 9),
]


def program(seed, lib, F):
    r, images = random.Random(seed), images_by(F)
    batch = r.choice(MAKERS)(lib, images)
    view = batch[1, :, 5::2]
    for step in r.choices(STEPS, k=r.randint(0, 4)):
        step(batch, images, r)
    return batch, view, images[2]


@pytest.mark.parametrize("workers", [0, 1])
def test_random_programs_give_torchs_batches(workers):
    def collate(seed):
        return program(seed, datarax_compat, functional)

    for seed, batch in enumerate(DataLoader(range(50), None, num_workers=workers, collate_fn=collate)):
        for ours, theirs in zip(batch, program(seed, torch, their_functional), strict=True):
            np.testing.assert_array_equal(ours, theirs.numpy(), f"seed {seed}")


def test_only_the_images_levels_cross_from_a_worker(monkeypatch):
    sizes, take = [], Mailbox.take
    monkeypatch.setattr(
        Mailbox, "take", lambda *given: sizes.extend(map(len, parts := take(*given))) or parts
    )

    def collate(_):
        copy_each(batch := datarax_compat.zeros(SHAPE), images_by(functional), None)
        return batch

    assert next(iter(DataLoader([0], num_workers=1, collate_fn=collate))).shape == SHAPE
    assert sum(sizes) < np.prod(SHAPE)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_that_the_function_keeps_and_writes_again_leaves_earlier_ones_alone(workers):
    kept = []

    def collate(row):
        kept.append(kept[0] if kept else datarax_compat.zeros(SHAPE))
        kept[0][row, :, :66, :67] = images_by(functional)[2]
        return kept[0]

    batches = list(DataLoader(range(3), None, num_workers=workers, collate_fn=collate))
    assert [int(np.any(batch, (1, 2, 3)).sum()) for batch in batches] == [1, 2, 3]


def test_a_copy_is_kept_if_another_thread_writes_to_the_batch_just_then(monkeypatch):
    def collate(_):
        batch, place_of = datarax_compat.zeros(SHAPE), Canvas.place_of

        def interrupted(*given):
            with ThreadPoolExecutor() as pool:
                pool.submit(batch[1].fill_, 5).result()
            return place_of(*given)

        monkeypatch.setattr(Canvas, "place_of", interrupted)
        batch[0, :, :66, :67] = images_by(functional)[2]
        return batch

    batch = np.asarray(next(iter(DataLoader([0], collate_fn=collate))))
    np.testing.assert_array_equal(batch[0, :, :66, :67], images_by(functional)[2])
    assert (batch[1] == 5).all()
