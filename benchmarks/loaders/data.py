"""The benchmark's datasets, made from a folder of photos."""

import argparse
import hashlib
import io
import itertools
import json
import pickle
import tarfile
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.loaders import dense_data
from benchmarks.loaders.workloads import caption_of, photos_of

SMALL, PHOTOS, ANNOTATED, CLIPS = 50_000, 2_000, 480, 320
_BUNDLED = ("astronaut", "chelsea", "coffee", "rocket")
_LARGE_SIDE, _SAMPLES_IN_A_TAR = 2000, 250
_COMMENT = b"\xff\xd8\xff\xfe\x00\x22"
"""The start of a JPEG, and of a comment of 32 bytes."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs; default scikit-image's photos")
    parser.add_argument(
        "--coco", type=Path, help="COCO's instances_*.json; default the photos, with made-up objects"
    )
    parser.add_argument("--scale", type=float, default=1, help="a factor on the datasets' sizes")


def make(
    folder: Path, names: Iterable[str], photos: Path | None, scale: float, coco: Path | None = None
) -> None:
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
            read = {"photo-large": _enlarged, "photo-png": _as_png}.get(name, Path.read_bytes)
            _write_photos(root, map(read, files), int(PHOTOS * scale))
        if name.startswith(("coco", "segmentation")) and not (folder / "coco").exists():
            annotated = dense_data.annotated(coco) if coco else dense_data.with_made_up_objects(files)
            dense_data.write_coco(folder, annotated, int(ANNOTATED * scale), _renewed)
        if name == "clips" and not (folder / "clips").exists():
            dense_data.write_clips(folder / "clips", files, int(CLIPS * scale), _renewed)
        if name in ("photo-tar", "photo-captions") and not (folder / "tars").exists():
            _write_tars(folder / "tars", sorted(photos_of(name, folder).rglob("*.jpg")))


def _new_comment() -> bytes:
    """Makes each copy of a photo another file to anything that is keyed on content."""
    return _COMMENT + uuid.uuid4().hex.encode()


def _renewed(content: bytes) -> bytes:
    if content.startswith(_COMMENT[:2]):
        return _new_comment() + content[2:]
    # A PNG's last 12 bytes are its closing chunk.
    chunk = b"tEXtComment\0" + uuid.uuid4().hex.encode()
    text = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return content[:-12] + text + content[-12:]


def _write_photos(root: Path, contents: Iterable[bytes], count: int) -> None:
    for number, content in zip(range(count), itertools.cycle(contents)):
        target = (
            root / f"class{number % 10}" / f"{number}.{'jpg' if content.startswith(_COMMENT[:2]) else 'png'}"
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(_renewed(content))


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


def _as_png(path: Path) -> bytes:
    Image.open(path).convert("RGB").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _write_tars(folder: Path, paths: list[Path]) -> None:
    folder.mkdir()
    for first in range(0, len(paths), _SAMPLES_IN_A_TAR):
        with tarfile.open(folder / f"{first:08}.tar", "w") as tar:
            for path in paths[first : first + _SAMPLES_IN_A_TAR]:
                label, caption = path.parent.name[-1].encode(), caption_of(path.parent.name[-1]).encode()
                for ending, content in (("jpg", path.read_bytes()), ("cls", label), ("txt", caption)):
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
