"""The benchmark's datasets, made from a folder of photos."""

import argparse
import hashlib
import io
import itertools
import json
import pickle
import tarfile
import uuid
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.loaders.workloads import photos_of

SMALL, PHOTOS = 50_000, 2_000
_BUNDLED = ("astronaut", "chelsea", "coffee", "rocket")
_LARGE_SIDE, _SAMPLES_IN_A_TAR = 2000, 250
_COMMENT = b"\xff\xd8\xff\xfe\x00\x22"
"""The start of a JPEG, and of a comment of 32 bytes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; default scikit-image's photos")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the datasets' sizes")


def make(folder: Path, names: Iterable[str], photos: Path | None, scale: float) -> None:
    """Write what the workloads read and `folder` lacks, at `scale` times the usual sizes."""
    files = (
        sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
        if photos
        else []
    )
    if photos and not files:
        raise SystemExit(f"{photos} holds no JPEG files.")
    files = files or _bundled(folder / "originals")
    for name in names:
        if name.startswith("small") and not (folder / "cifar-10-batches-py").exists():
            _write_cifar(folder / "cifar-10-batches-py", files, int(SMALL * scale))
        if name.startswith("photo") and not (root := photos_of(name, folder)).exists():
            contents = map(_enlarged if name == "photo-large" else Path.read_bytes, files)
            _write_photos(root, contents, int(PHOTOS * scale))
        if name == "photo-tar" and not (folder / "tars").exists():
            _write_tars(folder / "tars", sorted(photos_of(name, folder).rglob("*.jpg")))


def _new_comment() -> bytes:
    """Makes each copy of a photo another file to anything that is keyed on content."""
    return _COMMENT + uuid.uuid4().hex.encode()


def _write_photos(root: Path, contents: Iterable[bytes], count: int) -> None:
    for number, content in zip(range(count), itertools.cycle(contents)):
        target = root / f"class{number % 10}" / f"{number}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(_new_comment() + content[2:])


def renew(root: Path) -> None:
    """Make every photo one that no loader has seen."""
    for path in root.rglob("*.jpg"):
        with path.open("r+b") as file:
            file.write(_new_comment())


def _enlarged(path: Path) -> bytes:
    image = Image.open(path).convert("RGB")
    width, height = (round(side * _LARGE_SIDE / max(image.size)) for side in image.size)
    image.resize((width, height)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _write_tars(folder: Path, paths: list[Path]) -> None:
    folder.mkdir()
    for first in range(0, len(paths), _SAMPLES_IN_A_TAR):
        with tarfile.open(folder / f"{first:08}.tar", "w") as tar:
            for path in paths[first : first + _SAMPLES_IN_A_TAR]:
                for ending, content in (("jpg", path.read_bytes()), ("cls", path.parent.name[-1].encode())):
                    member = tarfile.TarInfo(f"{path.stem}.{ending}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def _bundled(folder: Path) -> list[Path]:
    """scikit-image's photos, as JPEGs of about ImageNet's sizes and bytes."""
    import skimage.data

    folder.mkdir(exist_ok=True)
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
