"""The workloads. The same text builds both sides: only the modules that it is given differ."""

import importlib
import json
import random
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.loaders.dense import BATCH_SIZES, MEAN, STD

_VARIANTS = {
    "photo-train-first-epoch": "photo-train",
    "photo-train-cached": "photo-train",
    "photo-tar": "photo-train",
    "photo-like-torch": "photo-train",
    "photo-timm-ported": "photo-timm",
}
"""Workloads that torch does in just the way that it does another."""
WORKLOADS = (
    *("photo-train", "photo-train-first-epoch", "photo-train-cached", "photo-tar"),
    *("photo-eval", "photo-large", "photo-trivial", "photo-simclr"),
    *("photo-own-dataset", "photo-own-crop", "photo-own-transform", "photo-own-tensor-step"),
    *("photo-like-torch", "photo-timm", "photo-timm-ported"),
    *("photo-float", "photo-png", "photo-captions", *BATCH_SIZES),
    *("small-basic", "small-own-dataset", "small-simclr", "small-randaugment"),
)


def baseline_of(name: str) -> str:
    return _VARIANTS.get(name, name)


def batch_size(name: str) -> int:
    return BATCH_SIZES.get(name, 256 if name.startswith("small") else 64)


def photos_of(name: str, folder: Path) -> Path:
    folders = {"photo-large": "large", "photo-train-first-epoch": "unseen", "photo-png": "png"}
    return folder / folders.get(name, "photos")


def caption_of(label: int | str) -> str:
    return f"a photo of class {label}, taken on a day on which nothing else happened"


def tokens_of(caption: str) -> np.ndarray:
    """Stands for a tokenizer: 77 numbers, most of them padding."""
    tokens = np.zeros(77, np.int64)
    words = [zlib.crc32(word.encode()) % 49_408 for word in caption.lower().split()]
    tokens[: len(words)] = words
    return tokens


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


def central_square(image: Image.Image, side: int = 256) -> Image.Image:
    """The crop that diffusion projects write for themselves."""
    while min(image.size) >= 2 * side:
        image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
    scale = side / min(image.size)
    image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BICUBIC)
    top, left = (image.height - side) // 2, (image.width - side) // 2
    return Image.fromarray(np.array(image)[top : top + side, left : left + side])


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
        "photo-own-crop": [T.Lambda(central_square), flip],
        "photo-own-transform": [
            T.RandomResizedCrop(224, scale=(0.2, 1.0)),
            *colours,
            T.RandomApply([PillowBlur()], 0.5),
            flip,
        ],
    }.get(name, train)


def chain(name: str, T: Any) -> Any:
    if name == "photo-own-tensor-step":
        return T.Compose([*steps(name, T), T.ToTensor(), T.Lambda(lambda x: x * 2 - 1)])
    if name == "photo-float":
        crop = [T.Resize(256), T.RandomCrop(224), T.RandomHorizontalFlip()]
        return T.Compose([T.ToTensor(), *crop, T.Normalize(MEAN, STD)])
    if baseline_of(name) != "photo-timm":
        return T.Compose([*steps(name, T), T.ToTensor(), T.Normalize(MEAN, STD)])
    timm = importlib.import_module("timm.data" if name == "photo-timm" else "datarax_compat.timm.data")
    recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return timm.create_transform(224, is_training=True, interpolation="bicubic", **recipe)


def has_two_views(name: str) -> bool:
    return name in ("photo-simclr", "photo-own-transform")


def dataset(name: str, folder: Path, datasets: Any, transform: Any, **options: Any) -> Any:
    if has_two_views(name) and transform is not None:
        transform = TwoViews(transform)
    shards, offsets = str(folder / "tars" / "*.tar"), folder / "offsets"
    if name == "photo-tar":
        return datasets.Shards(shards, "jpg", "cls", transform, offsets_dir=offsets)
    if name == "photo-captions" and hasattr(datasets, "Shards"):
        return datasets.Shards(shards, "jpg", "txt", transform, tokens_of, offsets_dir=offsets)
    if name == "photo-captions":
        options["target_transform"] = lambda label: tokens_of(caption_of(label))
    if name.startswith("photo"):
        photos = datasets.ImageFolder(str(photos_of(name, folder)), transform, **options)
        return FromFiles(photos.samples, transform) if name == "photo-own-dataset" else photos
    checksums = json.loads((folder / "cifar-10-batches-py" / "checksums.json").read_text())
    cifar = datasets.CIFAR10
    cifar.meta = {**cifar.meta, "md5": checksums.pop("batches.meta")}
    cifar.train_list, cifar.test_list = list(map(list, checksums.items())), []
    small = cifar(str(folder), transform=transform)
    return FromArrays(small.data, small.targets, transform) if name == "small-own-dataset" else small
