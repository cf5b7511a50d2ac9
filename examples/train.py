"""Train a small Flax model from a torchvision-style pipeline, and save a picture of an augmented batch.

FOLDER holds a folder for each class, or else images, each of which is then a class of its own: the model
learns which image a crop came from. Without FOLDER, the images are the quarters of three photos that
ship in scikit-learn and Matplotlib.
"""

import argparse
import importlib.resources
import tempfile
from pathlib import Path

import jax
import numpy as np
import optax
from flax import nnx
from PIL import Image
from tqdm import tqdm

from datarax_compat import datasets, manual_seed
from datarax_compat import transforms as T
from datarax_compat.utils import save_image
from datarax_compat.utils.data import DataLoader, RandomSampler

BATCH_SIZE = 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = [
    ("sklearn", "datasets/images/china.jpg"),
    ("sklearn", "datasets/images/flower.jpg"),
    ("matplotlib", "mpl-data/sample_data/grace_hopper.jpg"),
]


class FlatFolder(datasets.ImageFolder):
    """Images with no class folders. Each is a class of its own."""

    def find_classes(self, directory: str | Path) -> tuple[list[str], dict[str, int]]:
        names = sorted(path.name for path in images_in(Path(directory)))
        return names, {name: index for index, name in enumerate(names)}

    @staticmethod
    def make_dataset(directory: str | Path, class_to_idx: dict[str, int], *_: object, **__: object) -> list:
        return [(str(Path(directory, name)), index) for name, index in class_to_idx.items()]


def images_in(folder: Path) -> list[Path]:
    return [
        path
        for path in folder.iterdir()
        if path.is_file() and path.suffix.lower() in datasets.folder.IMG_EXTENSIONS and path.name[0] != "."
    ]


def open_folder(folder: Path, transform: T.Compose) -> datasets.ImageFolder:
    has_classes = any(path.is_dir() and path.name[0] not in "._" for path in folder.iterdir())
    flat = not has_classes and images_in(folder)
    return (FlatFolder if flat else datasets.ImageFolder)(folder, transform)


def write_photos(folder: Path) -> Path:
    """Each photo's quarters, as JPEGs."""
    for package, path in PHOTOS:
        with Image.open(str(importlib.resources.files(package) / path)) as photo:
            for number, quarter in enumerate(T.FiveCrop((photo.height // 2, photo.width // 2))(photo)[:4]):
                quarter.save(folder / f"{Path(path).stem}-{number}.jpg", quality=90)
    return folder


class Net(nnx.Module):
    def __init__(self, classes: int, rngs: nnx.Rngs) -> None:
        self.first = nnx.Conv(3, 32, (4, 4), strides=4, rngs=rngs)
        self.second = nnx.Conv(32, 64, (2, 2), strides=2, rngs=rngs)
        self.head = nnx.Linear(64, classes, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        x = images.transpose(0, 2, 3, 1)  # The loader gives torch's (N, C, H, W); Flax wants channels last.
        x = nnx.relu(self.second(nnx.relu(self.first(x))))
        return self.head(x.mean((1, 2)))


@nnx.jit
def train_step(
    model: Net, optimizer: nnx.Optimizer, images: jax.Array, labels: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The loss and the accuracy on a batch, from before the model has learned from it."""

    def loss_of(model: Net) -> tuple[jax.Array, jax.Array]:
        logits = model(images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    (loss, logits), grads = nnx.value_and_grad(loss_of, has_aux=True)(model)
    optimizer.update(model, grads)
    return loss, (logits.argmax(1) == labels).mean()


def train(folder: Path, steps: int) -> None:
    manual_seed(0)
    transform = T.Compose(
        [T.RandomResizedCrop(64), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(MEAN, STD)]
    )
    dataset = open_folder(folder, transform)
    sampler = RandomSampler(dataset, num_samples=steps * BATCH_SIZE)
    loader: DataLoader = DataLoader(dataset, batch_size=BATCH_SIZE, sampler=sampler, num_workers=2)
    print(f"{len(dataset)} images in {len(dataset.classes)} classes, on {jax.default_backend()}")

    model = Net(len(dataset.classes), nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(5e-3), wrt=nnx.Param)
    history = []
    for images, labels in (bar := tqdm(loader, unit="batch")):
        history.append(jax.device_get(train_step(model, optimizer, images, labels)))
        loss, accuracy = np.mean(history[-10:], axis=0)
        bar.set_postfix_str(f"loss {loss:.2f}, accuracy {accuracy:.0%}", refresh=False)
    print(
        f"On new crops: loss {history[0][0]:.2f} -> {loss:.2f}, accuracy {history[0][1]:.0%} -> "
        f"{accuracy:.0%}"
    )

    save_image(images * np.reshape(STD, (3, 1, 1)) + np.reshape(MEAN, (3, 1, 1)), "augmented.png")
    print(f"The last batch, {images.dtype}{list(images.shape)}, is in augmented.png")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="the images to train on")
    parser.add_argument("--steps", type=int, default=100, help="batches to train on (default: 100)")
    arguments = parser.parse_args(argv)
    if arguments.steps < 1:
        parser.error(f"--steps must be at least 1, but got {arguments.steps}")
    if arguments.folder and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder. Name a folder of images, or leave it out")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            train(arguments.folder or write_photos(Path(scratch)), arguments.steps)
        except OSError as error:
            parser.exit(1, "\n".join([f"error: {error}", *getattr(error, "__notes__", []), ""]))


if __name__ == "__main__":
    main()
