"""Pascal VOC."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from datarax_compat.datasets._files import (
    line_error,
    read_lines,
    read_text,
    require_folders,
)
from datarax_compat.datasets.utils import download_and_extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image, open_rgb

__all__ = ["DATASET_YEAR_DICT", "VOCDetection", "VOCSegmentation"]


def _release(year: int, filename: str, md5: str, parent: str = "") -> dict[str, str]:
    return {
        "url": f"https://thor.robots.ox.ac.uk/pascal/VOC/voc{year}/{filename}",
        "filename": filename,
        "md5": md5,
        "base_dir": os.path.join(parent, "VOCdevkit", f"VOC{year}"),
    }


DATASET_YEAR_DICT = {
    "2007": _release(2007, "VOCtrainval_06-Nov-2007.tar", "c52e279531787c972589f7e41ab4ae64"),
    "2007-test": _release(2007, "VOCtest_06-Nov-2007.tar", "b6e924de25625d8de591ea690078ad9f"),
    "2008": _release(2008, "VOCtrainval_14-Jul-2008.tar", "2629fa636546599198acfcfbfcf1904a"),
    "2009": _release(2009, "VOCtrainval_11-May-2009.tar", "a3e00b113cfcfebf17e343f59da3caa1"),
    "2010": _release(2010, "VOCtrainval_03-May-2010.tar", "da459979d0c395079b5c75ee67908abb"),
    "2011": _release(2011, "VOCtrainval_25-May-2011.tar", "6c3384ef61512963050cb5d687e5bf1e", "TrainVal"),
    "2012": _release(2012, "VOCtrainval_11-May-2012.tar", "6cd6e144f989b92b3379bac3b3de84fd"),
}


class _VOCBase(VisionDataset):
    """The base of the VOC datasets, which lists an image set's images and target files."""

    # Users set these on a subclass to read other masks, such as SegmentationObject.
    _SPLITS_DIR: str
    _TARGET_DIR: str
    _TARGET_FILE_EXT: str

    def __init__(
        self,
        root: str | Path,
        year: str = "2012",
        image_set: str = "train",
        download: bool = False,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        transforms: Callable | None = None,
    ) -> None:
        super().__init__(root, transforms, transform, target_transform)
        self.year = verify_str_arg(year, "year", map(str, range(2007, 2013)))
        image_sets = ["train", "trainval", "val", *(["test"] if year == "2007" else [])]
        self.image_set = verify_str_arg(image_set, "image_set", image_sets)
        release = DATASET_YEAR_DICT["2007-test" if image_set == "test" else year]
        self.url, self.filename, self.md5 = release["url"], release["filename"], release["md5"]

        folder = os.path.join(self.root, release["base_dir"])
        listing = os.path.join(folder, "ImageSets", self._SPLITS_DIR, f"{image_set}.txt")
        if download and not os.path.isfile(listing):
            download_and_extract_archive(self.url, self.root, filename=self.filename, md5=self.md5)
        require_folders(folder)
        stems = []
        for number, stem in read_lines(listing):
            # A name may hold a space, but more often the line is from a list with several columns.
            if len(stem.split()) > 1 and not os.path.isfile(
                os.path.join(folder, "JPEGImages", f"{stem}.jpg")
            ):
                raise line_error(listing, number, stem, "the name of one file in JPEGImages, without .jpg")
            stems.append(stem)
        self.images = [os.path.join(folder, "JPEGImages", f"{stem}.jpg") for stem in stems]
        self.targets = [
            os.path.join(folder, self._TARGET_DIR, stem + self._TARGET_FILE_EXT) for stem in stems
        ]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, target = open_rgb(self.images[index]), self._read_target(index)
        if self.transforms is not None:
            image, target = self.transforms(image, target)
        return image, target

    def __len__(self) -> int:
        return len(self.images)

    def _read_target(self, index: int) -> Any:
        raise NotImplementedError


class VOCSegmentation(_VOCBase):
    """VOC's masks. A sample is `(RGB PIL image, PIL mask whose palette indices are the classes)`.

    Args:
        root: the folder that holds `VOCdevkit/`.
        year: from "2007" to "2012".
        image_set: "train", "trainval" or "val", or "test" for 2007.
        download: whether to download the files if the image set is missing.
        transform: applied to the image.
        target_transform: applied to the target.
        transforms: takes the image and the target, and returns both. It excludes the other two.

    Attributes:
        images, masks: the files' paths.
    """

    _SPLITS_DIR = "Segmentation"
    _TARGET_DIR = "SegmentationClass"
    _TARGET_FILE_EXT = ".png"

    @property
    def masks(self) -> list[str]:
        return self.targets

    def _read_target(self, index: int) -> Any:
        return open_image(self.masks[index])


class VOCDetection(_VOCBase):
    """VOC's objects. A sample is `(RGB PIL image, its XML file as nested dicts)`.

    The arguments are `VOCSegmentation`'s.

    Attributes:
        images, annotations: the files' paths.
    """

    _SPLITS_DIR = "Main"
    _TARGET_DIR = "Annotations"
    _TARGET_FILE_EXT = ".xml"

    @property
    def annotations(self) -> list[str]:
        return self.targets

    @staticmethod
    def parse_voc_xml(node: ElementTree.Element) -> dict[str, Any]:
        """`{tag: content}`. A leaf gives its text, a repeated tag a list, and `object` always a list."""
        if len(node) == 0:
            return {node.tag: node.text.strip()} if node.text else {}
        groups: dict[str, list[Any]] = {}
        for child in node:
            for tag, value in VOCDetection.parse_voc_xml(child).items():
                groups.setdefault(tag, []).append(value)
        content = {tag: values if len(values) > 1 else values[0] for tag, values in groups.items()}
        if node.tag == "annotation":
            content["object"] = groups.get("object", [])
        return {node.tag: content}

    def _read_target(self, index: int) -> Any:
        path = self.annotations[index]
        try:
            return self.parse_voc_xml(_read_xml(path))
        except RecursionError:
            raise ElementTree.ParseError(f"{path} nests its elements too deeply. Replace it.") from None


def _read_xml(path: str) -> ElementTree.Element:
    data = Path(path).read_bytes()
    try:
        # A byte order mark overrules the declaration, which editors don't update. So that goes in as text.
        return ElementTree.fromstring(
            (data if json.detect_encoding(data) == "utf-8" else read_text(path)).lstrip()
        )
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ElementTree.ParseError(f"{path} is not valid XML: {error}. Correct or replace it.") from None
