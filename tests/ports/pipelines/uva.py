"""In the manner of UvA's JAX notebooks: NumPy all the way, and a seeded split."""

import numpy as np
import torch
import torch.utils.data as data
from torchvision import transforms
from torchvision.datasets import CIFAR10


def to_numpy(image):
    return (np.array(image, dtype=np.float32) / 255 - 0.5) / 0.25


def collate(samples):
    if isinstance(samples[0], tuple | list):
        return [collate(column) for column in zip(*samples, strict=True)]
    return np.stack(samples)


def loader(root, workers):
    crop = transforms.RandomResizedCrop((32, 32), scale=(0.8, 1.0), ratio=(0.9, 1.1))
    images = CIFAR10(root, transform=transforms.Compose([transforms.RandomHorizontalFlip(), crop, to_numpy]))
    train, _ = torch.utils.data.random_split(images, [12, 3], generator=torch.Generator().manual_seed(42))
    return data.DataLoader(
        train,
        4,
        shuffle=True,
        drop_last=True,
        collate_fn=collate,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
