"""Each side's loader. A builder takes the workload, the data's folder and a worker count."""

import concurrent.futures
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.loaders import workloads
from benchmarks.loaders.workloads import MEAN, STD


def _loader(data: Any, dataset: Any, name: str, workers: int, **options: Any) -> Any:
    size = workloads.batch_size(name)
    return data.DataLoader(
        dataset, size, shuffle=True, num_workers=workers, persistent_workers=workers > 0, **options
    )


def ours(name: str, folder: Path, workers: int) -> Any:
    from datarax_compat import datasets, transforms
    from datarax_compat.utils import data

    dataset = workloads.dataset(name, folder, datasets, workloads.chain(name, transforms))
    return _loader(data, dataset, name, workers, **({"cache": "memory"} if name.endswith("cached") else {}))


def torch(name: str, folder: Path, workers: int) -> Any:
    from torch.utils import data
    from torchvision import datasets, transforms

    return _loader(
        data, workloads.dataset(name, folder, datasets, workloads.chain(name, transforms)), name, workers
    )


def torchvision_v2(name: str, folder: Path, workers: int) -> Any:
    """As its documentation advises: uint8 tensors from the start."""
    from torch import float32
    from torch.utils import data
    from torchvision import datasets, io
    from torchvision.transforms import v2

    steps = [*workloads.steps(name, v2), v2.ToDtype(float32, scale=True), v2.Normalize(MEAN, STD)]
    if name.startswith("small"):
        dataset = workloads.dataset(name, folder, datasets, v2.Compose([v2.PILToTensor(), *steps]))
    else:
        dataset = workloads.dataset(
            name, folder, datasets, v2.Compose(steps), loader=lambda path: io.decode_image(path, mode="RGB")
        )
    return _loader(data, dataset, name, workers)


class _Arrays:
    """A stock dataset's samples as `(H, W, 3)` arrays, through `transform`."""

    def __init__(self, stock: Any, read: Callable[[str], Any], transform: Callable[[Any], Any]) -> None:
        self.images = stock.data if hasattr(stock, "data") else [path for path, _ in stock.samples]
        self.labels, self.read, self.transform = stock.targets, read, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = self.images[index]
        return self.transform(self.read(image) if isinstance(image, str) else image), self.labels[index]


def albumentations(name: str, folder: Path, workers: int) -> Any:
    """With OpenCV, whose resize doesn't antialias, so its pixels are not torchvision's."""
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2
    from torch.utils import data
    from torchvision import datasets

    cv2.setNumThreads(0)
    side = 32 if name.startswith("small") else 224
    train = [A.RandomResizedCrop((side, side)), A.HorizontalFlip()]
    simclr = [*train, A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8), A.ToGray(p=0.2)]
    steps = {
        "small-basic": [A.Pad(4), A.RandomCrop(32, 32), A.HorizontalFlip()],
        "small-simclr": simclr,
        "photo-train": train,
        "photo-eval": [A.SmallestMaxSize(256), A.CenterCrop(224, 224)],
        "photo-simclr": [*simclr, A.GaussianBlur((23, 23), (0.1, 2.0), p=0.5)],
    }[name]
    chain = A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()])

    def view(image: Any) -> Any:
        return chain(image=image)["image"]

    transform = workloads.TwoViews(view) if workloads.has_two_views(name) else view
    stock = workloads.dataset(name, folder, datasets, None)
    return _loader(
        data, _Arrays(stock, lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB), transform), name, workers
    )


def dali(name: str, folder: Path, workers: int) -> Any:
    """On the CPU, with decoding of the crop's region alone."""
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=64, num_threads=max(workers, 1), device_id=None)
    def define() -> Any:
        files, labels = fn.readers.file(file_root=str(folder / "photos"), random_shuffle=True, name="files")
        if name == "photo-train":
            images = fn.resize(fn.decoders.image_random_crop(files, output_type=types.RGB), size=(224, 224))
        else:
            images = fn.resize(fn.decoders.image(files, output_type=types.RGB), resize_shorter=256)
        mirror = fn.random.coin_flip() if name == "photo-train" else 0
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        return fn.crop_mirror_normalize(images, crop=(224, 224), mean=mean, std=std, mirror=mirror), labels

    pipeline = define()
    pipeline.build()

    class Epochs:
        def __iter__(self) -> Iterator[Any]:
            for _ in range(pipeline.epoch_size("files") // 64):
                yield pipeline.run()

    return Epochs()


def grain(name: str, folder: Path, workers: int) -> Any:
    """With Pillow and NumPy, on threads."""
    import grain
    import jax
    import numpy as np
    from PIL import Image, ImageOps

    from datarax_compat import datasets

    mean, std = (255 * np.array(values, np.float32)[:, None, None] for values in (MEAN, STD))

    def transform(sample: Any, rng: np.random.Generator) -> Any:
        image, label = sample
        width, height = image.size
        if name == "photo-eval":
            image = ImageOps.cover(image, (256, 256), Image.Resampling.BILINEAR)
            left, top = (image.width - 224) // 2, (image.height - 224) // 2
            image = image.crop((left, top, left + 224, top + 224))
        elif name == "photo-train":
            area, ratio = width * height * rng.uniform(0.08, 1), np.exp(rng.uniform(-0.2877, 0.2877))
            columns, rows = (
                min(round((area * ratio) ** 0.5), width),
                min(round((area / ratio) ** 0.5), height),
            )
            left, top = rng.integers(width - columns + 1), rng.integers(height - rows + 1)
            image = image.crop((left, top, left + columns, top + rows)).resize(
                (224, 224), Image.Resampling.BILINEAR
            )
        else:
            left, top = rng.integers(-4, 5, 2)
            image = image.crop((left, top, left + 32, top + 32))
        pixels = np.asarray(image).transpose(2, 0, 1)
        return (
            (pixels[..., ::-1] if name != "photo-eval" and rng.random() < 0.5 else pixels) - mean
        ) / std, label

    samples = (
        grain.MapDataset.source(workloads.dataset(name, folder, datasets, None))
        .seed(0)
        .shuffle()
        .random_map(transform)
    )
    threads = grain.ReadOptions(num_threads=workers, prefetch_buffer_size=2 * workers)
    return samples.batch(workloads.batch_size(name)).to_iter_dataset(threads).map(jax.device_put)


def decode_only(name: str, folder: Path, workers: int) -> Any:
    """Reading and decoding every whole photo on threads, and nothing else."""
    from native.host import read_rgb

    paths = sorted((folder / "photos").rglob("*.jpg"))

    def decode(start: int) -> Any:
        return None, [len(read_rgb(path)) for path in paths[start : start + 8]]

    class Epochs:
        def __iter__(self) -> Iterator[Any]:
            with concurrent.futures.ThreadPoolExecutor(max(workers, 1)) as threads:
                yield from threads.map(decode, range(0, len(paths), 8))

    return Epochs()


_STOCK = [name for name in workloads.WORKLOADS if "own" not in name and "cached" not in name]
PEERS = {
    "torchvision_v2": ("torchvision", _STOCK),
    "albumentations": (
        "albumentations",
        ["small-basic", "small-simclr", "photo-train", "photo-eval", "photo-simclr"],
    ),
    "dali": ("nvidia.dali", ["photo-train", "photo-eval"]),
    "grain": ("grain", ["small-basic", "photo-train", "photo-eval"]),
}
"""For each peer, the module that it needs and the workloads that it can express."""
