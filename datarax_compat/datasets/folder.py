"""Datasets that keep one folder for each class."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from datarax_compat._contents import Contents, FileContents
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets._junk import FILE_PREFIX, is_junk_folder, reporting_junk
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_rgb

__all__ = [
    "IMG_EXTENSIONS",
    "DatasetFolder",
    "ImageFolder",
    "default_loader",
    "find_classes",
    "has_file_allowed_extension",
    "is_image_file",
    "make_dataset",
    "pil_loader",
]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def has_file_allowed_extension(filename: str, extensions: str | tuple[str, ...]) -> bool:
    """Whether the name, in lower case, ends in one of the extensions."""
    return filename.lower().endswith(_as_tuple(extensions))


def is_image_file(filename: str) -> bool:
    """Whether the name ends in one of `IMG_EXTENSIONS`, in any case."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def pil_loader(path: str | Path) -> Image.Image:
    """The file as an RGB PIL image."""
    return open_rgb(path)


def default_loader(path: str | Path) -> Any:
    """The file as an RGB PIL image. With this loader, a `DataLoader` can decode whole batches itself."""
    return pil_loader(path)


_PIL_LOADER, _DEFAULT_LOADER = pil_loader, default_loader


def _is_rgb_loader(loader: object) -> bool:
    """Whether it is one of the two above, and calls nothing that the user has put in this module."""
    return loader is _PIL_LOADER or (loader is _DEFAULT_LOADER and pil_loader is _PIL_LOADER)


def find_classes(directory: str | Path) -> tuple[list[str], dict[str, int]]:
    """The sorted names of the folders in `directory`, and each name's index."""
    classes = []
    with reporting_junk() as skipped, os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir():
                if is_junk_folder(entry.name):
                    skipped.append(entry.path)
                else:
                    classes.append(entry.name)
    if not classes:
        raise FileNotFoundError(
            f"Found no class folder in {directory}. Put each class's files in a folder of its own, as in "
            f"{os.path.join(directory, 'cat', '1.jpg')}, or pass the folder above this one."
        )
    classes.sort()
    return classes, {name: index for index, name in enumerate(classes)}


def make_dataset(
    directory: str | Path,
    class_to_idx: dict[str, int] | None = None,
    extensions: str | tuple[str, ...] | None = None,
    is_valid_file: Callable[[str], bool] | None = None,
    allow_empty: bool = False,
) -> list[tuple[str, int]]:
    """`(path, class index)` for each file under the class folders, sorted by class, folder and name.

    Exactly one of `extensions` and `is_valid_file` chooses the files.
    """
    directory = os.path.expanduser(directory)
    samples: list[tuple[str, int]] = []
    empty = []
    with reporting_junk() as skipped:
        if class_to_idx is None:
            class_to_idx = find_classes(directory)[1]
        if not class_to_idx:
            raise ValueError("class_to_idx is empty. Give it at least one class.")
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("Pass exactly one of extensions and is_valid_file.")
        endings = () if extensions is None else _as_tuple(extensions)
        for name, label in sorted(class_to_idx.items()):
            paths = _files_under(os.path.join(directory, name), endings, is_valid_file, skipped)
            samples += [(path, label) for path in paths]
            if not paths:
                empty.append(name)
    if empty and not allow_empty:
        rule = f"ends in one of {', '.join(endings)}" if is_valid_file is None else "passes is_valid_file"
        raise FileNotFoundError(
            f"Found no valid file for the classes {', '.join(empty)} in {directory}. A valid file {rule}. "
            "Remove those folders, or pass allow_empty=True."
        )
    return samples


def _as_tuple(extensions: str | tuple[str, ...]) -> tuple[str, ...]:
    return (extensions,) if isinstance(extensions, str) else tuple(extensions)


def _files_under(
    top: str, endings: tuple[str, ...], is_valid_file: Callable[[str], bool] | None, skipped: list[str]
) -> list[str]:
    listings = []
    for folder, children, names in os.walk(top, followlinks=True):
        for child in list(filter(is_junk_folder, children)):
            children.remove(child)
            skipped.append(os.path.join(folder, child))
        listings.append((folder, names))
    paths: list[str] = []
    for folder, names in sorted(listings):
        prefix = os.path.join(folder, "")
        for name in sorted(names):
            path = prefix + name
            if path.lower().endswith(endings) if is_valid_file is None else is_valid_file(path):
                (skipped if name.startswith(FILE_PREFIX) else paths).append(path)
    return paths


@builtin
class DatasetFolder(VisionDataset):
    """Files laid out as `root/class/.../name.ext`. A sample is `(loader(path), class index)`.

    Override `find_classes` or `make_dataset` for another layout.

    Args:
        root: the folder that holds the class folders.
        loader: takes a path, and returns the sample.
        extensions: the lower-case endings of the files to use. It excludes `is_valid_file`.
        transform: applied to what `loader` returns.
        target_transform: applied to the class index.
        is_valid_file: takes a path, and says whether to use the file.
        allow_empty: whether a class may have no files.

    Attributes:
        classes: the sorted class names.
        class_to_idx: each name's index.
        samples: `(path, class index)` pairs, from which `__getitem__` reads.
        targets: each sample's class index.
    """

    def __init__(
        self,
        root: str | Path,
        loader: Callable[[str], Any],
        extensions: tuple[str, ...] | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        with reporting_junk():
            classes, class_to_idx = self.find_classes(self.root)
            self.samples = self.make_dataset(
                self.root,
                class_to_idx=class_to_idx,
                extensions=extensions,
                is_valid_file=is_valid_file,
                allow_empty=allow_empty,
            )
        self.classes: list[Any] = classes
        self.class_to_idx = class_to_idx
        self.targets = [sample[1] for sample in self.samples]
        self.loader = loader
        self.extensions = extensions

    def find_classes(self, directory: str | Path) -> tuple[list[str], dict[str, int]]:
        """The class names, and each one's index."""
        return find_classes(directory)

    @staticmethod
    def make_dataset(
        directory: str | Path,
        class_to_idx: dict[str, int],
        extensions: tuple[str, ...] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """The `(path, class index)` pairs."""
        if class_to_idx is None:
            raise ValueError("class_to_idx is None. Pass the mapping that find_classes returns.")
        return make_dataset(directory, class_to_idx, extensions, is_valid_file, allow_empty)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)

    def __len__(self) -> int:
        return len(self.samples)

    def _contents(self) -> Contents | None:
        return FileContents(self.samples) if is_builtin(self) and _is_rgb_loader(self.loader) else None


class ImageFolder(DatasetFolder):
    """Images laid out as `root/class/.../name.jpg`. A sample is `(RGB PIL image, class index)`.

    The arguments and attributes are `DatasetFolder`'s, and `imgs` is the same list as `samples`.
    """

    def __init__(
        self,
        root: str | Path,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
