"""The data of these tests. Other processes import this, so it keeps clear of torch."""

import numpy as np
from PIL import Image

import datarax_compat
from datarax_compat import DataLoader, datasets
from datarax_compat import transforms as T

COUNT, BATCH = 20, 8


def write_photos(root):
    """PNGs of many sizes. Each is a class of its own, so a label says which sample it is."""
    for index in range(COUNT):
        (root / f"{index:02}").mkdir(parents=True)
        pixels = np.random.default_rng(index).integers(0, 256, (66 + index, 90 - index, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"{index:02}" / "image.png")
    return root


def chain(*more):
    return T.Compose([T.RandomResizedCrop(8), T.RandomHorizontalFlip(), *more, T.ToTensor()])


class Own:
    """A user's dataset, whose transform a loader defers."""

    def __init__(self, root, transform):
        self.photos = datasets.ImageFolder(root)
        self.transform = transform
        self.loaded = []

    def __len__(self):
        return len(self.photos)

    def __getitem__(self, index):
        self.loaded.append(index)
        return self.transform(self.photos[index][0]), index


class Views(Own):
    def __getitem__(self, index):
        image = self.photos[index][0]
        return datarax_compat.stack([self.transform(image), self.transform(image)]), index


class Eager(Own):
    def __getitem__(self, index):
        image, _ = super().__getitem__(index)
        return image + datarax_compat.rand(()) + np.random.rand(), index


def make_dataset(way, root, *more):
    kinds = {"whole": datasets.ImageFolder, "deferred": Own, "views": Views, "eager": Eager}
    return kinds[way](root, chain(*more))


def make_loader(dataset, seed=0, **options):
    datarax_compat.manual_seed(seed)
    return DataLoader(dataset, BATCH, **{"shuffle": True, "pad_last": True, **options})
