"""Train a small Flax segmenter on COCO-format data with one compile, and save a picture of its predictions.

FOLDER is laid out as COCO is: annotations/instances_NAME.json, and the images in NAME/. Without FOLDER, the
data is drawings of discs, squares and triangles.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from PIL import Image, ImageDraw
from tqdm import tqdm

from datarax_compat import datasets, float32, manual_seed
from datarax_compat.transforms import v2
from datarax_compat.utils import save_image
from datarax_compat.utils.data import DataLoader, PadCollate, RandomSampler

BATCH_SIZE, SIDE, MAX_OBJECTS = 8, 64, 32
SHAPES = {"disc": (24, (220, 70, 60)), "square": (4, (60, 170, 90)), "triangle": (3, (70, 100, 220))}
"""The number of corners and the usual colour of each class of the drawings."""


def write_drawings(folder: Path, count: int = 48) -> Path:
    """Images of mixed sizes, each with up to three shapes, and their annotations."""
    rng, images, objects = np.random.default_rng(0), [], []
    (folder / "drawings").mkdir()
    for number in range(count):
        height, width = rng.integers(64, 128, 2).tolist()
        image = Image.fromarray(rng.integers(90, 160, (height, width, 3), np.uint8))
        for category in rng.integers(len(SHAPES), size=rng.integers(4)).tolist():
            corners, colour = list(SHAPES.values())[category]
            angles = rng.uniform(0, np.pi) + np.linspace(0, 2 * np.pi, corners, endpoint=False)
            centre = rng.uniform(24, (width - 24, height - 24))
            points = centre + rng.uniform(12, 24) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
            outline = points.ravel().tolist()
            ImageDraw.Draw(image).polygon(outline, tuple((colour + rng.integers(-30, 30, 3)).tolist()))
            box = [*points.min(0).tolist(), *np.ptp(points, 0).tolist()]
            entry = {"image_id": number, "category_id": category + 1, "bbox": box, "segmentation": [outline]}
            objects.append({"id": len(objects), **entry})
        image.save(folder / "drawings" / f"{number}.jpg", quality=90)
        images.append({"id": number, "file_name": f"{number}.jpg", "height": height, "width": width})
    categories = [{"id": at + 1, "name": name} for at, name in enumerate(SHAPES)]
    (folder / "annotations").mkdir()
    content = {"images": images, "annotations": objects, "categories": categories}
    (folder / "annotations" / "instances_drawings.json").write_text(json.dumps(content))
    return folder


def open_coco(folder: Path) -> tuple[Any, int]:
    """The dataset, and the number of classes, of which 0 is the background."""
    files = sorted(folder.glob("annotations/instances_*.json"))
    pairs = [(folder / path.stem.removeprefix("instances_"), path) for path in files]
    if not (pairs := [(images, path) for images, path in pairs if images.is_dir()]):
        raise FileNotFoundError(f"{folder} has no annotations/instances_NAME.json with its images in NAME/.")
    chain = v2.Compose(
        [v2.Resize(None, max_size=SIDE), v2.RandomHorizontalFlip(), v2.ToImage(), v2.ToDtype(float32, True)]
    )
    coco = datasets.CocoDetection(str(pairs[0][0]), str(pairs[0][1]), transforms=chain)
    wrapped = datasets.wrap_dataset_for_transforms_v2(
        coco, target_keys=["image_id", "boxes", "labels", "masks"]
    )
    return wrapped, max(coco.coco.getCatIds()) + 1


class Segmenter(nnx.Module):
    def __init__(self, classes: int, rngs: nnx.Rngs) -> None:
        self.fine = nnx.Conv(3, 16, (3, 3), rngs=rngs)
        self.coarse = nnx.Conv(16, 16, (4, 4), strides=4, rngs=rngs)
        self.head = nnx.Linear(16, classes, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        fine = nnx.relu(self.fine(4 * images - 2))
        return self.head(fine + nnx.relu(self.coarse(fine)).repeat(4, 1).repeat(4, 2))


def class_map(targets: dict[str, jax.Array]) -> jax.Array:
    """`(N, H, W)`: the class of the last object that covers each pixel."""
    covers = (targets["masks"] != 0) & targets["boxes_valid"][..., None, None]
    last = MAX_OBJECTS - 1 - covers[:, ::-1].argmax(1)
    return jnp.where(covers.any(1), jax.vmap(jnp.take)(targets["labels"], last), 0)


def save_predictions(images: jax.Array, truth: jax.Array, predicted: jax.Array, classes: int) -> None:
    palette = np.random.default_rng(0).uniform(0.2, 1, (classes, 3)) * (np.arange(classes) > 0)[:, None]
    rows = np.concatenate([images, palette[truth], palette[predicted]], dtype=np.float32)
    save_image(jnp.asarray(rows.transpose(0, 3, 1, 2)), "predictions.png", nrow=BATCH_SIZE, pad_value=1)
    print("The last batch is in predictions.png: its images, their classes, and the model's.")


def train(folder: Path, steps: int) -> tuple[list[float], int]:
    """The loss at each step, and how often the step was compiled."""
    manual_seed(0)
    dataset, classes = open_coco(folder)
    # Naming the masks gives them to a batch with no objects too, which so has the shape of the others.
    collate = PadCollate([(SIDE, SIDE)], MAX_OBJECTS, per_object=["masks"], truncate=True)
    sampler = RandomSampler(dataset, num_samples=steps * BATCH_SIZE)
    loader: DataLoader = DataLoader(
        dataset, BATCH_SIZE, sampler=sampler, collate_fn=collate, channels_last=True
    )
    model = Segmenter(classes, nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)
    compiles = 0

    @nnx.jit
    def train_step(model: Segmenter, optimizer: nnx.Optimizer, images: jax.Array, targets: Any) -> Any:
        nonlocal compiles
        compiles += 1
        truth, real = class_map(targets), targets["pixels_valid"]

        def loss_of(model: Segmenter) -> tuple[jax.Array, jax.Array]:
            logits = model(images)
            return optax.softmax_cross_entropy_with_integer_labels(logits, truth).mean(where=real), logits

        (loss, logits), grads = nnx.value_and_grad(loss_of, has_aux=True)(model)
        optimizer.update(model, grads)
        return loss, truth, logits.argmax(-1) * real

    losses = []
    for images, targets in (bar := tqdm(loader, unit="batch")):
        loss, truth, predicted = train_step(model, optimizer, images, targets)
        losses.append(float(loss))
        bar.set_postfix_str(f"loss {losses[-1]:.2f}", refresh=False)
    print(f"{len(dataset)} images, {compiles} compile(s): loss {losses[0]:.2f} -> {np.mean(losses[-5:]):.2f}")
    save_predictions(images, truth, predicted, classes)
    return losses, compiles


def main(argv: list[str] | None = None) -> tuple[list[float], int]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="the data to train on")
    parser.add_argument("--steps", type=int, default=100, help="batches to train on (default: 100)")
    arguments = parser.parse_args(argv)
    if arguments.steps < 1:
        parser.error(f"--steps must be at least 1, but got {arguments.steps}")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return train(arguments.folder or write_drawings(Path(scratch)), arguments.steps)
        except (OSError, ImportError) as error:
            parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
