"""In the manner of timm: uint8 batches from a loader subclass whose workers never stop."""

import random

import numpy as np
import torch
from torchvision import datasets, transforms
from torchvision.transforms import functional as F


class CropWithAnyFilter(transforms.RandomResizedCrop):
    def forward(self, image):
        window = self.get_params(image, self.scale, self.ratio)
        interpolation = random.choice([F.InterpolationMode.BILINEAR, F.InterpolationMode.BICUBIC])
        return F.resized_crop(image, *window, self.size, interpolation)


class ToNumpy:
    def __call__(self, image):
        return np.moveaxis(np.array(image, dtype=np.uint8), 2, 0)


def collate(samples):
    images = torch.zeros((len(samples), *samples[0][0].shape), dtype=torch.uint8)
    for row, (image, _) in enumerate(samples):
        images[row] += torch.from_numpy(image)
    return images, torch.tensor([label for _, label in samples], dtype=torch.int64)


def seed_worker(worker):
    info = torch.utils.data.get_worker_info()
    assert info.id == worker
    random.seed(info.seed + 1)


class Forever:
    def __init__(self, sampler):
        self.sampler = sampler

    def __iter__(self):
        while True:
            yield from self.sampler


class EndlessLoader(torch.utils.data.DataLoader):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._DataLoader__initialized = False
        self.batch_sampler = Forever(self.batch_sampler)
        self._DataLoader__initialized = True
        self.batches = super().__iter__()

    def __len__(self):
        return len(self.batch_sampler.sampler)

    def __iter__(self):
        for _ in range(len(self)):
            yield next(self.batches)


def loader(root, workers):
    photos = datasets.ImageFolder(root / "photos")
    photos.transform = transforms.Compose(
        [
            CropWithAnyFilter(32),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.4, 0.4, 0.4),
            ToNumpy(),
        ]
    )
    return EndlessLoader(
        photos, 4, shuffle=True, num_workers=workers, collate_fn=collate, worker_init_fn=seed_worker
    )
