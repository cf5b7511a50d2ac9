"""The datasets of the dense workloads: photos with COCO's annotations and with masks, and clips."""

import io
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.loaders.dense import FRAMES

Annotated = list[tuple[Path, list[dict[str, Any]]]]
"""Photos, each with its objects."""
_CLIP_SIZE = 456, 256


def annotated(instances: Path) -> Annotated:
    """The photos with objects of a file such as `annotations/instances_val2017.json`, in COCO's folders."""
    content = json.loads(instances.read_bytes())
    folder = instances.parents[1] / instances.stem.rpartition("_")[2]
    objects: dict[int, list[dict[str, Any]]] = {}
    for each in content["annotations"]:
        objects.setdefault(each["image_id"], []).append(each)
    return [
        (folder / each["file_name"], objects[each["id"]])
        for each in content["images"]
        if each["id"] in objects
    ]


def with_made_up_objects(files: list[Path]) -> Annotated:
    """Seven polygons of 24 corners for each photo, which is about what COCO has."""
    rng, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)

    def polygon(size: np.ndarray) -> dict[str, Any]:
        reach = rng.uniform(0.02, 0.3, 2) * size * rng.uniform(0.7, 1, (24, 1))
        corners = (rng.uniform(0, size) + reach * np.stack([np.cos(turn), np.sin(turn)], 1)).clip(0, size)
        box = [*corners.min(0).tolist(), *np.ptp(corners, axis=0).tolist()]
        return {
            "segmentation": [corners.ravel().tolist()],
            "bbox": box,
            "category_id": int(rng.integers(1, 81)),
        }

    return [(path, [polygon(np.array(Image.open(path).size)) for _ in range(7)]) for path in files]


def write_coco(folder: Path, photos: Annotated, count: int, renewed: Callable[[bytes], bytes]) -> None:
    """`coco.json`, and in `coco/` each photo beside a palette PNG of its classes."""
    (folder / "coco").mkdir()
    content: dict[str, list[Any]] = {"images": [], "annotations": []}
    for number, (path, objects) in zip(range(count), itertools.cycle(photos)):
        (target := folder / "coco" / f"{number}.jpg").write_bytes(renewed(path.read_bytes()))
        mask = Image.new("P", Image.open(path).size)
        mask.putpalette(bytes(range(256)) * 3)
        content["images"].append(
            {"id": number, "file_name": target.name, "width": mask.width, "height": mask.height}
        )
        for each in objects:
            content["annotations"].append(each | {"id": len(content["annotations"]), "image_id": number})
            for corners in each["segmentation"] if isinstance(each["segmentation"], list) else ():
                ImageDraw.Draw(mask).polygon(corners, each["category_id"], 255)
        mask.save(target.with_suffix(".png"))
    (folder / "coco.json").write_text(json.dumps(content))


def write_clips(root: Path, files: list[Path], count: int, renewed: Callable[[bytes], bytes]) -> None:
    """Each clip pans across a photo."""
    width, height = _CLIP_SIZE
    for number, path in zip(range(count), itertools.cycle(files)):
        (root / str(number)).mkdir(parents=True)
        scene = Image.open(path).convert("RGB").resize((width + 4 * FRAMES, height))
        for frame in range(FRAMES):
            scene.crop((4 * frame, 0, 4 * frame + width, height)).save(
                file := io.BytesIO(), "JPEG", quality=90
            )
            (root / str(number) / f"{frame}.jpg").write_bytes(renewed(file.getvalue()))
