"""Other libraries' loaders, built as those in `sides` are. Each is timed if it is installed."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.loaders import dense_peers, workloads
from benchmarks.loaders.dense import MEAN, STD
from benchmarks.loaders.sides import Epochs, loader_of
from benchmarks.loaders.workloads import photos_of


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
    return loader_of(data, dataset, name, workers)


class _Arrays:
    """A built-in dataset's samples as `(H, W, 3)` arrays, through `transform`."""

    def __init__(self, plain: Any, read: Callable[[str], Any], transform: Callable[[Any], Any]) -> None:
        self.images = plain.data if hasattr(plain, "data") else [path for path, _ in plain.samples]
        self.labels, self.read, self.transform = plain.targets, read, transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = self.images[index]
        return self.transform(self.read(image) if isinstance(image, str) else image), self.labels[index]


def albumentations(name: str, folder: Path, workers: int) -> Any:
    """With OpenCV, whose resize doesn't antialias, so its pixels are not torchvision's."""
    if name in dense_peers.ALBUMENTATIONS:
        return dense_peers.albumentations(name, folder, workers)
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
        "photo-large": train,
        "photo-png": train,
        "photo-eval": [A.SmallestMaxSize(256), A.CenterCrop(224, 224)],
        "photo-simclr": [*simclr, A.GaussianBlur((23, 23), (0.1, 2.0), p=0.5)],
    }[name]
    chain = A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()])

    def view(image: Any) -> Any:
        return chain(image=image)["image"]

    transform = workloads.TwoViews(view) if workloads.has_two_views(name) else view
    plain = workloads.dataset(name, folder, datasets, None)
    return loader_of(
        data, _Arrays(plain, lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB), transform), name, workers
    )


def dali(name: str, folder: Path, workers: int) -> Any:
    """On the CPU, with decoding of the crop's region alone."""
    if name in dense_peers.DALI:
        return dense_peers.dali(name, folder, workers)
    from nvidia.dali import fn, pipeline_def, types

    @pipeline_def(batch_size=64, num_threads=max(workers, 1), device_id=None)
    def define() -> Any:
        files, labels = fn.readers.file(
            file_root=str(photos_of(name, folder)), random_shuffle=True, name="files"
        )
        if name != "photo-eval":
            images = fn.resize(fn.decoders.image_random_crop(files, output_type=types.RGB), size=(224, 224))
        else:
            images = fn.resize(fn.decoders.image(files, output_type=types.RGB), resize_shorter=256)
        mirror = fn.random.coin_flip() if name != "photo-eval" else 0
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        return fn.crop_mirror_normalize(images, crop=(224, 224), mean=mean, std=std, mirror=mirror), labels

    pipeline = define()
    pipeline.build()

    return Epochs(lambda: (pipeline.run() for _ in range(pipeline.epoch_size("files") // 64)))


def _random_window(width: int, height: int) -> tuple[int, int, int, int]:
    """The left, top, width and height of a crop much like `RandomResizedCrop`'s."""
    area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
    columns, rows = min(round((area * ratio) ** 0.5), width), min(round((area / ratio) ** 0.5), height)
    return random.randint(0, width - columns), random.randint(0, height - rows), columns, rows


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
            left, top, columns, rows = _random_window(width, height)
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


def spdl(name: str, folder: Path, workers: int) -> Any:
    """With FFmpeg's decoder and filters, on threads. Its pixels are not torchvision's."""
    import numpy as np
    import spdl.io
    from PIL import Image
    from spdl.pipeline import PipelineBuilder

    from datarax_compat import datasets

    mean, std = (255 * np.array(values, np.float32)[:, None, None] for values in (MEAN, STD))
    plain = workloads.dataset(name, folder, datasets, None)
    samples = [(path, label, Image.open(path).size) for path, label in plain.samples]

    def load(sample: Any) -> Any:
        path, label, size = sample
        filters = "scale=256:256:force_original_aspect_ratio=increase:flags=bilinear,crop=224:224"
        if name == "photo-train":
            left, top, columns, rows = _random_window(*size)
            filters = f"crop={columns}:{rows}:{left}:{top},scale=224:224:flags=bilinear"
            filters += random.choice(["", ",hflip"])
        pixels = spdl.io.to_numpy(spdl.io.load_image(path, filter_desc=f"{filters},format=rgb24"))
        return (pixels.transpose(2, 0, 1).astype(np.float32, order="C") - mean) / std, label

    def epoch() -> Iterator[Any]:
        builder = PipelineBuilder().add_source(random.sample(samples, len(samples)))
        builder = builder.pipe(load, concurrency=max(workers, 1)).aggregate(64)
        builder = builder.pipe(lambda batch: list(map(np.stack, zip(*batch, strict=True)))).add_sink(2)
        # By default it skips what fails to load, and would be timed on no images.
        with (pipeline := builder.build(num_threads=max(workers, 1), max_failures=0)).auto_stop():
            yield from pipeline

    return Epochs(epoch)


def webdataset(name: str, folder: Path, workers: int) -> Any:
    """With torchvision's transforms, in torch's loader."""
    import webdataset
    from torch.utils import data
    from torchvision import transforms

    samples = webdataset.WebDataset(sorted(map(str, (folder / "tars").iterdir())), shardshuffle=100)
    samples = samples.shuffle(200).decode("pil").to_tuple("jpg", "cls")
    samples = samples.map_tuple(workloads.chain(name, transforms), int)
    return data.DataLoader(samples, 64, num_workers=workers, persistent_workers=workers > 0)


_PHOTOS = ["photo-train", "photo-eval"]
_SMALL = ["small-basic", "small-simclr"]
PEERS = {
    "torchvision_v2": (
        "torchvision",
        [*_PHOTOS, *_SMALL, "photo-large", "photo-trivial", "photo-simclr", "small-randaugment"],
    ),
    "albumentations": (
        "albumentations",
        [*_PHOTOS, *_SMALL, "photo-large", "photo-simclr", "photo-png", *dense_peers.ALBUMENTATIONS],
    ),
    "dali": ("nvidia.dali", [*_PHOTOS, "photo-large", "photo-png", *dense_peers.DALI]),
    "grain": ("grain", [*_PHOTOS, "small-basic"]),
    "spdl": ("spdl.io", _PHOTOS),
    "webdataset": ("webdataset", ["photo-tar"]),
}
"""For each peer, the module that it needs and the workloads that it is timed on."""
