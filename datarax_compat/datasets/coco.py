"""COCO, and any dataset in its JSON format."""

import operator
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from datarax_compat.datasets._files import read_json
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_rgb

__all__ = ["CocoCaptions", "CocoDetection"]


class CocoDetection(VisionDataset):
    """COCO's objects. A sample is `(RGB PIL image, list of its annotation dicts)`. It needs pycocotools.

    Args:
        root: the folder of images.
        annFile: the JSON file of annotations.
        transform: applied to the image.
        target_transform: applied to the list.
        transforms: takes the image and the list, and returns both. It excludes the other two.

    Attributes:
        coco: the `pycocotools.coco.COCO` index.
        ids: the sorted image ids, one for each sample.
    """

    def __init__(
        self,
        root: str | Path,
        annFile: str | Path,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        transforms: Callable | None = None,
    ) -> None:
        super().__init__(root, transforms, transform, target_transform)
        self.coco = _read_index(annFile)
        self.ids = sorted(self.coco.imgs)
        self._annotation_file = annFile

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        try:
            position = operator.index(index)
        except TypeError:
            raise ValueError(
                f"The index must be an integer, but is {index!r}. Subset takes several."
            ) from None
        image_id = self.ids[position]
        image, target = self._load_image(image_id), self._load_target(image_id)
        if self.transforms is not None:
            image, target = self.transforms(image, target)
        return image, target

    def __len__(self) -> int:
        return len(self.ids)

    # Subclasses written for torchvision call and override the next two methods by these names.
    def _load_image(self, id: int) -> Image.Image:
        name = self.coco.imgs[id].get("file_name")
        if not isinstance(name, str):
            raise KeyError(
                f"Image {id} in {_annotation_name(self)} lacks a 'file_name', which COCO's format requires."
            )
        return open_rgb(os.path.join(self.root, name))

    def _load_target(self, id: int) -> list[Any]:
        # In a list, because pycocotools takes an id that is a string for a list of characters.
        return self.coco.loadAnns(self.coco.getAnnIds([id]))


class CocoCaptions(CocoDetection):
    """COCO's captions. A sample is `(RGB PIL image, list of str)`. It is otherwise as `CocoDetection`."""

    def _load_target(self, id: int) -> list[str]:
        annotations = super()._load_target(id)
        if not all("caption" in annotation for annotation in annotations):
            raise KeyError(
                f"An annotation of image {id} in {_annotation_name(self)} has no 'caption'. "
                "Pass a captions file as annFile."
            )
        return [annotation["caption"] for annotation in annotations]


def _annotation_name(dataset: Any) -> Any:
    # A subclass may build its own index, and never call __init__.
    return getattr(dataset, "_annotation_file", "the annotations")


def _read_index(path: str | Path) -> Any:
    try:
        from pycocotools.coco import COCO
    except ImportError as error:
        message = "The COCO datasets need pycocotools. Run: pip install pycocotools"
        raise ModuleNotFoundError(message, name="pycocotools") from error
    # COCO(path) would read in the locale's encoding, and fail on a byte order mark.
    index = COCO()
    content = read_json(path)
    if not (isinstance(content, dict) and "images" in content):
        raise ValueError(f'{path} is not a COCO annotation file, which is an object with an "images" list.')
    for key in ("images", "annotations", "categories"):
        entries = content.get(key, [])
        if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
            raise ValueError(f'"{key}" in {path} must be a list of objects, as COCO\'s format requires.')
    index.dataset = dict(content)
    if all("caption" in entry and "category_id" not in entry for entry in content.get("annotations") or [{}]):
        # Tools that cut COCO down copy the categories into the captions, and pycocotools then looks for ids.
        index.dataset.pop("categories", None)
    try:
        _mend_ids(index.dataset, path)
        index.createIndex()
        sorted(index.imgs)
    except TypeError as error:
        raise TypeError(f"The ids in {path} must be all numbers or all strings: {error}.") from error
    except KeyError as error:
        raise KeyError(f"An entry in {path} lacks the key {error}, which COCO's format requires.") from error
    return index


def _mend_ids(content: dict[str, Any], path: str | Path) -> None:
    """pycocotools looks everything up by id, so one that repeats or has two spellings mixes images up."""
    images: dict[str, dict[str, Any]] = {}
    for image in content["images"]:
        first = images.setdefault(str(image["id"]), image)
        if first.get("file_name") != image.get("file_name"):
            raise ValueError(
                f"In {path}, {first.get('file_name')} and {image.get('file_name')} both have the id "
                f"{image['id']!r}, so nothing says whose its annotations are. Give each image its own id."
            )
    annotations = content.get("annotations", [])
    for annotation in annotations:
        if (owner := images.get(str(annotation["image_id"]))) is not None:
            annotation["image_id"] = owner["id"]
    if len({annotation["id"] for annotation in annotations}) < len(annotations):
        # Some tools count from 0 again for each image.
        for number, annotation in enumerate(annotations, 1):
            annotation["id"] = number
    # Category ids become labels, which have to be numbers.
    ids = [(entry, "id") for entry in content.get("categories", [])]
    ids += [(entry, "category_id") for entry in annotations if "category_id" in entry]
    if all(str(entry[key]).isdecimal() for entry, key in ids):
        for entry, key in ids:
            entry[key] = int(entry[key])
