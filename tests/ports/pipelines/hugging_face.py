"""In the manner of Hugging Face's image classification: its own dataset, which fetches whole batches."""

import datasets
import torch
from torchvision.transforms import Compose, Normalize, RandomHorizontalFlip, RandomResizedCrop, ToTensor

augment = Compose(
    [RandomResizedCrop(32), RandomHorizontalFlip(), ToTensor(), Normalize([0.5] * 3, [0.25] * 3)]
)


def add_pixels(columns):
    return {**columns, "pixel_values": [augment(image.convert("RGB")) for image in columns["image"]]}


def collate(rows):
    return {
        "pixel_values": torch.stack([row["pixel_values"] for row in rows]),
        "labels": torch.tensor([row["label"] for row in rows]),
    }


def loader(root, workers):
    paths = sorted(map(str, root.glob("photos/*/*")))
    table = datasets.Dataset.from_dict({"image": paths, "label": range(len(paths))})
    table = table.cast_column("image", datasets.Image()).with_transform(add_pixels)
    return torch.utils.data.DataLoader(table, 4, shuffle=True, collate_fn=collate, num_workers=workers)
