"""In the manner of MoCo v2: two views, with a Pillow blur of the project's own inside RandomApply."""

import random

import torch
import torchvision.transforms as T
from PIL import ImageFilter
from torchvision.datasets import ImageFolder


class Twice:
    def __init__(self, view):
        self.view = view

    def __call__(self, image):
        return [self.view(image), self.view(image)]


class Blur:
    def __call__(self, image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def loader(root, workers):
    view = T.Compose(
        [
            T.RandomResizedCrop(48, scale=(0.2, 1.0)),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
            T.RandomGrayscale(p=0.2),
            T.RandomApply([Blur()], p=0.5),
            T.RandomHorizontalFlip(),
            T.ToTensor(),
            T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    photos = ImageFolder(root / "photos", Twice(view))
    return torch.utils.data.DataLoader(photos, 3, shuffle=True, num_workers=workers, drop_last=True)
