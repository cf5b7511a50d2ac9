"""Flickr8k and Flickr30k."""

import collections
import os
from collections.abc import Callable
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import line_error, list_folder, read_lines, read_text
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.vision import VisionDataset

__all__ = ["Flickr8k", "Flickr30k"]


class _Flickr(VisionDataset):
    """The base of both datasets, which differ in the format of their captions."""

    def __init__(
        self,
        root: str | Path,
        ann_file: str,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        loader: Callable[[str], Any] = default_loader,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.ann_file, self.loader = os.path.expanduser(ann_file), loader
        self.annotations = self._read_captions()
        self.ids = sorted(self.annotations)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        key = self.ids[index]
        return self._transformed(self.loader(self._path(key)), self.annotations[key])

    def __len__(self) -> int:
        return len(self.ids)

    def _read_captions(self) -> dict[str, list[str]]:
        raise NotImplementedError

    def _path(self, key: str) -> str:
        raise NotImplementedError


class Flickr30k(_Flickr):
    """Photos with five captions each. A sample is `(RGB PIL image, list of captions)`.

    Args:
        root: the folder of the images.
        ann_file: a text file whose lines are such as `12.jpg#0`, a tab, and a caption.
        transform: applied to the image.
        target_transform: applied to the list.
        loader: takes a path, and returns the image.

    Attributes:
        ids: the images' names, sorted.
        annotations: the captions of each.
    """

    def _read_captions(self) -> dict[str, list[str]]:
        captions: dict[str, list[str]] = collections.defaultdict(list)
        for number, line in read_lines(self.ann_file):
            key, *text = line.split("\t")
            name, _, count = key.rpartition("#")
            if len(text) != 1 or not (name and count.isdecimal()):
                raise line_error(self.ann_file, number, line, "a name such as 12.jpg#0, a tab and a caption")
            captions[name] += text
        return captions

    def _path(self, key: str) -> str:
        return os.path.join(self.root, key)


class Flickr8k(_Flickr):
    """Photos with five captions each. A sample is `(RGB PIL image, list of captions)`.

    `ann_file` is the HTML page with a link to each photo and a list of its captions, and `ids` are the
    images' paths. The rest is as for `Flickr30k`.
    """

    def _read_captions(self) -> dict[str, list[str]]:
        page = _CaptionPage()
        page.feed(read_text(self.ann_file))
        if not page.captions:
            raise ValueError(
                f"{self.ann_file} has no HTML table of photos. Flickr30k reads lines of captions."
            )
        # A file is named for the photo's number and a secret, as in 12_a8f.jpg.
        names = [name for name in list_folder(self.root) if name.endswith(".jpg") and "_" in name]
        files = {name.partition("_")[0]: name for name in reversed(names)}
        if absent := [photo for photo in page.captions if photo not in files]:
            raise FileNotFoundError(f"{self.ann_file} lists {absent[0]}_*.jpg, which is not in {self.root}.")
        return {os.path.join(self.root, files[photo]): texts for photo, texts in page.captions.items()}

    def _path(self, key: str) -> str:
        return key


class _CaptionPage(HTMLParser):
    """Collects each photo's captions by its number, which ends the text of its link."""

    def __init__(self) -> None:
        super().__init__()
        self.captions: dict[str, list[str]] = {}
        self._current: list[str] = []
        self._tag, self._in_table = "", False

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._tag, self._in_table = tag, self._in_table or tag == "table"

    def handle_endtag(self, tag: str) -> None:
        self._tag, self._in_table = "", self._in_table and tag != "table"

    def handle_data(self, data: str) -> None:
        if not self._in_table:
            return
        if data.strip() == "Image Not Found":
            # The page keeps the captions of photos that were taken down.
            self._current = []
        elif self._tag == "a":
            self._current = self.captions[data.strip().rstrip("/").rpartition("/")[2]] = []
        elif self._tag == "li":
            self._current.append(data.strip())
