"""The workloads with boxes, masks, clips or tensors. The same text builds both sides, from a `Library`."""

import importlib
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH_SIZES = {
    "coco-boxes": 16,
    "coco-boxes-tensor": 16,
    "coco-instances": 8,
    "coco-own-functions": 8,
    "segmentation": 16,
    "segmentation-tensor": 16,
    "clips": 8,
    "photo-tensor": 64,
}
FRAMES = 8


class Library(NamedTuple):
    """torch's and torchvision's modules, or ours."""

    torch: Any
    datasets: Any
    io: Any
    tv_tensors: Any
    T: Any
    F: Any
    v2: Any

    @classmethod
    def of(cls, torch: str, torchvision: str) -> "Library":
        names = "datasets", "io", "tv_tensors", "transforms", "transforms.functional", "transforms.v2"
        return cls(*map(importlib.import_module, [torch, *(f"{torchvision}.{name}" for name in names)]))


class Workload(NamedTuple):
    """A dataset, and the `collate_fn` of its loader."""

    dataset: Any
    collate_fn: Callable[[list[Any]], Any] | None = None


class Samples:
    """A user's dataset, in which `load` makes a sample of an item."""

    def __init__(self, items: list[Any], load: Callable[[Any], Any]) -> None:
        self.items, self.load = items, load

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Any:
        return self.load(self.items[index])


def _chain(library: Library, steps: list[Any], tensor_first: bool = False) -> Any:
    v2 = library.v2
    steps = [v2.ToImage(), *steps] if tensor_first else [*steps, v2.ToImage()]
    return v2.Compose([*steps, v2.ToDtype(library.torch.float32, scale=True), v2.Normalize(MEAN, STD)])


def _coco(library: Library, folder: Path, transforms: Any) -> Any:
    return library.datasets.CocoDetection(folder / "coco", folder / "coco.json", transforms=transforms)


def _detection(name: str, folder: Path, library: Library) -> Workload:
    v2, keys = library.v2, ["boxes", "labels"]
    if name == "coco-instances":
        keys.append("masks")
        steps = [v2.ScaleJitter((640, 640), (0.1, 2.0)), v2.RandomCrop(640, pad_if_needed=True)]
        steps += [v2.RandomHorizontalFlip()]
    else:
        steps = [v2.RandomPhotometricDistort(), v2.RandomZoomOut(), v2.RandomIoUCrop()]
        steps += [v2.RandomHorizontalFlip(), v2.Resize((640, 640))]
    chain = _chain(library, [*steps, v2.SanitizeBoundingBoxes()], name.endswith("tensor"))

    def collate(samples: list[Any]) -> Any:
        return library.torch.stack([image for image, _ in samples]), [target for _, target in samples]

    return Workload(
        library.datasets.wrap_dataset_for_transforms_v2(_coco(library, folder, chain), keys), collate
    )


class _OwnDetectionSteps:
    """A flip, a crop and a resize of an image and its boxes, in v1's functions."""

    def __init__(self, library: Library) -> None:
        self.torch, self.T, self.F = library.torch, library.T, library.F

    def __call__(self, image: Any, objects: list[dict[str, Any]]) -> Any:
        torch, F = self.torch, self.F
        boxes = torch.as_tensor([each["bbox"] for each in objects], dtype=torch.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = torch.tensor([each["category_id"] for each in objects])
        if random.random() < 0.5:
            mirror, shift = torch.as_tensor([-1, 1, -1, 1]), torch.as_tensor([image.width, 0] * 2)
            image, boxes = F.hflip(image), boxes[:, [2, 1, 0, 3]] * mirror + shift
        if random.random() < 0.5:
            image, boxes = self._resize(image, boxes, random.choice([400, 500, 600]))
            size = [random.randint(384, min(side, 600)) for side in (image.height, image.width)]
            top, left, height, width = self.T.RandomCrop.get_params(image, size)
            image = F.crop(image, top, left, height, width)
            corners = (boxes - torch.as_tensor([left, top] * 2)).reshape(-1, 2, 2)
            corners = torch.min(corners, torch.as_tensor([width, height], dtype=torch.float32)).clamp(min=0)
            kept = torch.all(corners[:, 1] > corners[:, 0], dim=1)
            boxes, labels = corners.reshape(-1, 4)[kept], labels[kept]
        image, boxes = self._resize(image, boxes, random.randrange(480, 801, 32), 1333)
        return F.normalize(F.to_tensor(image), MEAN, STD), {"boxes": boxes, "labels": labels}

    def _resize(self, image: Any, boxes: Any, shorter: int, longest: int | None = None) -> Any:
        resized = self.F.resize(image, shorter, max_size=longest)
        return resized, boxes * self.torch.as_tensor(
            [resized.width / image.width, resized.height / image.height] * 2
        )


def _own_functions(name: str, folder: Path, library: Library) -> Workload:
    torch = library.torch

    def collate(samples: list[Any]) -> Any:
        images = [image for image, _ in samples]
        height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
        batch = torch.zeros((len(images), 3, height, width))
        padding = torch.ones((len(images), height, width), dtype=torch.bool)
        for image, row, unused in zip(images, batch, padding, strict=True):
            row[:, : image.shape[1], : image.shape[2]].copy_(image)
            unused[: image.shape[1], : image.shape[2]] = False
        return batch, [target for _, target in samples], padding

    return Workload(_coco(library, folder, _OwnDetectionSteps(library)), collate)


def _segmentation(name: str, folder: Path, library: Library) -> Workload:
    v2, Mask = library.v2, library.tv_tensors.Mask
    fill = {Mask: 255, "others": 0}
    steps = [v2.RandomResize(260, 1040), v2.RandomHorizontalFlip(), v2.RandomCrop(480, None, True, fill)]
    if name.endswith("tensor"):
        steps += [v2.RandomRotation(10, fill=fill), v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.GaussianBlur(5)]
    chain = _chain(library, steps, name.endswith("tensor"))

    def load(path: Path) -> Any:
        return chain(Image.open(path).convert("RGB"), Mask(Image.open(path.with_suffix(".png"))))

    return Workload(Samples(sorted((folder / "coco").glob("*.jpg")), load))


def _clips(name: str, folder: Path, library: Library) -> Workload:
    v2 = library.v2
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.4)]
    chain = v2.Compose([*steps, v2.ToDtype(library.torch.float32, scale=True), v2.Normalize(MEAN, STD)])

    def load(clip: Path) -> Any:
        frames = [library.io.decode_image(f"{clip}/{frame}.jpg") for frame in range(FRAMES)]
        return chain(library.tv_tensors.Video(library.torch.stack(frames))), int(clip.name)

    return Workload(Samples(sorted((folder / "clips").iterdir()), load))


def _photo_tensor(name: str, folder: Path, library: Library) -> Workload:
    v2 = library.v2
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    chain = v2.Compose([*steps, v2.ToDtype(library.torch.float32, scale=True), v2.Normalize(MEAN, STD)])

    def load(sample: tuple[str, int]) -> Any:
        return chain(library.io.decode_image(sample[0], mode="RGB")), sample[1]

    return Workload(Samples(library.datasets.ImageFolder(folder / "photos").samples, load))


def workload(name: str, folder: Path, library: Library) -> Workload:
    builders = {"coco-own-functions": _own_functions, "clips": _clips, "photo-tensor": _photo_tensor}
    return builders.get(name, _detection if name.startswith("coco") else _segmentation)(name, folder, library)
