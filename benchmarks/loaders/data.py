"""The benchmark's two datasets, made from a folder of photos."""

import hashlib
import itertools
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

SMALL, PHOTOS = 50_000, 2_000
_BUNDLED = ("astronaut", "chelsea", "coffee", "rocket")


def make(folder: Path, photos: Path | None, scale: float) -> None:
    """Write `folder/photos` and `folder/cifar-10-batches-py`, at `scale` times the usual sizes."""
    files = (
        sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
        if photos
        else []
    )
    if photos and not files:
        raise SystemExit(f"{photos} holds no JPEG files.")
    files = files or _bundled(folder / "originals")
    for number, path in zip(range(int(PHOTOS * scale)), itertools.cycle(files)):
        target = folder / "photos" / f"class{number % 10}" / f"{number}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    _write_cifar(folder / "cifar-10-batches-py", files, int(SMALL * scale))


def _bundled(folder: Path) -> list[Path]:
    """scikit-image's photos, as JPEGs of about ImageNet's sizes and bytes."""
    import skimage.data

    folder.mkdir()
    rng = np.random.default_rng(0)
    for number, name in zip(range(100), itertools.cycle(_BUNDLED)):
        size = [(500, int(short := rng.integers(300, 420))), (int(short), 500)][number % 5 == 0]
        Image.fromarray(getattr(skimage.data, name)()).resize(size).save(
            folder / f"{number}.jpg", quality=96, subsampling=0
        )
    return sorted(folder.iterdir())


def _write_cifar(folder: Path, files: list[Path], count: int) -> None:
    rng = np.random.default_rng(0)
    shrunk = [np.asarray(Image.open(path).convert("RGB").resize((56, 56))) for path in files[:500]]
    corners = rng.integers(0, 25, (count, 2)).tolist()
    crops = [image[y : y + 32, x : x + 32] for image, (y, x) in zip(itertools.cycle(shrunk), corners)]
    rows = np.stack(crops).transpose(0, 3, 1, 2).reshape(count, -1)
    contents = {
        f"data_batch_{number}": {"data": part, "labels": rng.integers(0, 10, len(part)).tolist()}
        for number, part in enumerate(np.array_split(rows, 5), 1)
    }
    contents["batches.meta"] = {"label_names": list("abcdefghij")}
    folder.mkdir()
    checksums = {}
    for name, content in contents.items():
        (folder / name).write_bytes(data := pickle.dumps(content, 4))
        checksums[name] = hashlib.md5(data).hexdigest()
    (folder / "checksums.json").write_text(json.dumps(checksums))
