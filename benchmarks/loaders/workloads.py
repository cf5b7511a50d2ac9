"""The workloads. The same text builds both sides: only the modules that it is given differ."""

import json
import random
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageFilter

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Goals(NamedTuple):
    """As ratios to torch."""

    first: float | None
    tuned: float


WORKLOADS = {
    "small-basic": Goals(10, 30),
    "small-own-dataset": Goals(3, 5),
    "small-simclr": Goals(6, 15),
    "small-randaugment": Goals(None, 10),
    "photo-train": Goals(2, 3),
    "photo-eval": Goals(2, 3),
    "photo-own-dataset": Goals(1.2, 1.7),
    "photo-trivial": Goals(None, 3),
    "photo-simclr": Goals(None, 4),
    "photo-train-cached": Goals(None, 12),
    "photo-own-transform": Goals(None, 1.2),
}


def batch_size(name: str) -> int:
    return 256 if name.startswith("small") else 64


class FromArrays:
    def __init__(self, images: Any, labels: list[int], transform: Any) -> None:
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


class FromFiles:
    def __init__(self, samples: list[tuple[str, int]], transform: Any) -> None:
        self.samples, self.transform = samples, transform

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.samples[index]
        return self.transform(Image.open(path).convert("RGB")), label


class TwoViews:
    def __init__(self, transform: Any) -> None:
        self.transform = transform

    def __call__(self, image: Any) -> list[Any]:
        return [self.transform(image), self.transform(image)]


class PillowBlur:
    def __call__(self, image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def steps(name: str, T: Any) -> list[Any]:
    """The chain of one view, before it becomes a tensor."""
    side = 32 if name.startswith("small") else 224
    flip = T.RandomHorizontalFlip()
    colours = [T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8), T.RandomGrayscale(0.2)]
    basic, train = [T.RandomCrop(32, padding=4), flip], [T.RandomResizedCrop(side), flip]
    return {
        "small-basic": basic,
        "small-own-dataset": basic,
        "small-simclr": [*train, *colours],
        "small-randaugment": [*basic, T.RandAugment()],
        "photo-eval": [T.Resize(256), T.CenterCrop(224)],
        "photo-trivial": [*train, T.TrivialAugmentWide()],
        "photo-simclr": [*train, *colours, T.RandomApply([T.GaussianBlur(23)], 0.5)],
        "photo-own-transform": [
            T.RandomResizedCrop(224, scale=(0.2, 1.0)),
            *colours,
            T.RandomApply([PillowBlur()], 0.5),
            flip,
        ],
    }.get(name, train)


def chain(name: str, T: Any) -> Any:
    return T.Compose([*steps(name, T), T.ToTensor(), T.Normalize(MEAN, STD)])


def has_two_views(name: str) -> bool:
    return name in ("photo-simclr", "photo-own-transform")


def dataset(name: str, folder: Path, datasets: Any, transform: Any, **options: Any) -> Any:
    if has_two_views(name) and transform is not None:
        transform = TwoViews(transform)
    if name.startswith("photo"):
        photos = datasets.ImageFolder(str(folder / "photos"), transform, **options)
        return FromFiles(photos.samples, transform) if name == "photo-own-dataset" else photos
    checksums = json.loads((folder / "cifar-10-batches-py" / "checksums.json").read_text())
    cifar = datasets.CIFAR10
    cifar.meta = {**cifar.meta, "md5": checksums.pop("batches.meta")}
    cifar.train_list, cifar.test_list = list(map(list, checksums.items())), []
    small = cifar(str(folder), transform=transform)
    return FromArrays(small.data, small.targets, transform) if name == "small-own-dataset" else small
