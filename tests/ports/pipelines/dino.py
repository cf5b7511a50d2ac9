"""In the manner of DINO: two large views and eight small ones from one decode."""

import random

import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import datasets, transforms


class Sometimes:
    def __init__(self, change, chance):
        self.change, self.chance = change, chance

    def __call__(self, image):
        return self.change(image) if random.random() < self.chance else image


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(radius=random.uniform(0.1, 2)))


class Views:
    def __init__(self):
        jitter = transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8)
        colour = transforms.Compose(
            [transforms.RandomHorizontalFlip(), jitter, transforms.RandomGrayscale(0.2)]
        )
        finish = transforms.Compose(
            [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
        )

        def view(size, scale, *effects):
            crop = transforms.RandomResizedCrop(size, scale=scale, interpolation=Image.BICUBIC)
            return transforms.Compose([crop, colour, *effects, finish])

        self.views = [
            view(224, (0.4, 1), Sometimes(blur, 1)),
            view(224, (0.4, 1), Sometimes(blur, 0.1), Sometimes(ImageOps.solarize, 0.2)),
            *[view(96, (0.05, 0.4), Sometimes(blur, 0.5))] * 8,
        ]

    def __call__(self, image):
        return [view(image) for view in self.views]


def loader(root, workers):
    photos = datasets.ImageFolder(root / "photos", transform=Views())
    sampler = torch.utils.data.DistributedSampler(photos, num_replicas=2, rank=0, shuffle=True)
    return torch.utils.data.DataLoader(photos, sampler=sampler, batch_size=2, num_workers=workers)


def begin_epoch(loader, epoch):
    loader.sampler.set_epoch(epoch)
