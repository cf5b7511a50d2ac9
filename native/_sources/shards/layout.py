"""Which of the archives' samples lie in `root`, and the classes and order that `ImageFolder` gives them."""

import posixpath
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from native._sources.shards.archive import folder_of, ranks_of
from native._sources.shards.shard import FOLDER, Places, Request, Shard
from native.host import is_junk_folder

Path = tuple[str, ...]


class Layout(NamedTuple):
    """The samples of a dataset, among the rows of all its shards end to end."""

    order: np.ndarray | None = None
    """Each sample's row. None for every row in turn."""
    classes: list[str] | None = None
    labels: list[np.ndarray] | None = None
    """For each shard, the class of each of its rows."""


class _Archive:
    """A shard's folders, with the number of samples that lie in each."""

    def __init__(self, shard: Shard, places: Places) -> None:
        self.name, self.places, self.file_names = shard.file.name, places, shard.file_names
        self.paths = [_path(folder) for folder in places.folders]
        self.counts = np.bincount(places.numbers, minlength=len(self.paths))
        self.filled = [
            path
            for number, path in enumerate(self.paths)
            if (self.counts[number] or number in places.faults) and not any(map(is_junk_folder, path))
        ]
        self.is_flat = not any(self.filled)

    def below(self, root: Path) -> dict[int, Path]:
        """By their numbers, the paths from `root` of the folders in it."""
        inside = {
            number: path[len(root) :]
            for number, path in enumerate(self.paths)
            if len(path) >= len(root) and not any(map(is_junk_folder, path[len(root) :]))
            if all(a == b or (b == "*" and not is_junk_folder(a)) for a, b in zip(path, root, strict=False))
        }
        for number, fault in self.places.faults.items():
            if number in inside:
                raise ValueError(fault)
        return inside


def arrange(shards: Sequence[Shard], request: Request) -> Layout:
    places = [shard.places() for shard in shards]
    if (request.by_folder or request.root is not None) and None in places:
        raise ValueError(
            f"Only the samples of tar and zip files lie in folders, so "
            f"{shards[places.index(None)].describe(0)} has none. Leave out root and {FOLDER!r}."
        )
    archives = [each and _Archive(shard, each) for shard, each in zip(shards, places, strict=True)]
    if request.by_folder:
        layout = _by_class(list(filter(None, archives)), request.root)
    elif any(archives):
        root = _path(folder_of(f"{request.root or ''}/"))
        kept = [
            np.isin(archive.places.numbers, list(archive.below(root)))
            if archive
            else np.ones(shard.length, bool)
            for shard, archive in zip(shards, archives, strict=True)
        ]
        layout = Layout(None if (mask := np.concatenate(kept)).all() else np.flatnonzero(mask))
    else:
        layout = Layout()
    if request.root is not None and layout.order is not None and not len(layout.order):
        folders = ["/".join(path) or "." for archive in archives if archive for path in archive.filled]
        raise FileNotFoundError(
            f"No sample lies in root={request.root!r} in {shards[0].file.name}, or in any other shard "
            f"that was named. They lie in {_some(folders)}."
        )
    return layout


def _by_class(archives: list[_Archive], given: str | None) -> Layout:
    root = _find_root(archives) if given is None else _path(folder_of(f"{given}/"))
    below: list[dict[int, Path]] = []
    for archive in archives:
        if given is None and archive.is_flat:
            # ImageNet comes as an archive for each class.
            stem = posixpath.basename(archive.name.partition("?")[0]).rpartition(".")[0]
            below.append({number: (stem,) for number, path in archive.below(()).items() if not path})
        else:
            below.append(archive.below(root))
    found = [
        (path, archive.name, int(archive.counts[number]))
        for archive, paths in zip(archives, below, strict=True)
        for number, path in paths.items()
    ]
    classes = sorted({path[0] for path, _, count in found if path and count})
    _check_classes(found, classes)
    labels = {name: label for label, name in enumerate(classes)}
    folders = sorted({(path[0], "/".join(path)) for path, _, _ in found if path})
    turns = {folder: turn for turn, (_, folder) in enumerate(folders)}
    all_ranks = [archive.places.ranks for archive in archives]
    if sum(1 for path, _, count in found if path and count) > len(
        {p for p, _, count in found if p and count}
    ):
        # A folder is spread over several archives, and each has ranked only its own names.
        names = [name for archive in archives for name in archive.file_names()]
        all_ranks = np.split(ranks_of(names), np.cumsum(list(map(len, all_ranks)))[:-1])
    all_labels, keys = [], []
    for archive, paths, ranks in zip(archives, below, all_ranks, strict=True):
        table = np.full((2, len(archive.paths)), -1)
        for number, path in paths.items():
            if path:
                table[:, number] = labels[path[0]], turns["/".join(path)]
        all_labels.append(table[0][archive.places.numbers])
        # One number sorts by the folder, and then by the name.
        keys.append((table[1] << 32)[archive.places.numbers] + ranks)
    key = np.concatenate(keys)
    if key.min() >= 0 and (key[1:] > key[:-1]).all():
        return Layout(None, classes, all_labels)
    return Layout(np.argsort(key, kind="stable")[np.count_nonzero(key < 0) :], classes, all_labels)


def _check_classes(found: list[tuple[Path, str, int]], classes: list[str]) -> None:
    """`found` holds each folder's path from the root, its archive, and its number of samples."""
    loose = [(name, count) for path, name, count in found if count and not path]
    known = set(classes)
    if loose and not classes:
        raise FileNotFoundError(
            f"Found no class folder in the root of {loose[0][0]}, but only images. Pass the folder above it."
        )
    if empty := sorted({(path[0], name) for path, name, _ in found if path and path[0] not in known}):
        raise FileNotFoundError(
            f"Found no image for the classes {_some([folder for folder, _ in empty])} in {empty[0][1]}. "
            "Remove those folders from it, or pass the folder that holds the classes as root=."
        )
    if loose:
        warnings.warn(
            f"{sum(count for _, count in loose)} images lie beside the class folders in {loose[0][0]}. They "
            "have no class, and as in an ImageFolder they are not samples.",
            stacklevel=5,
        )


def _find_root(archives: list[_Archive]) -> Path:
    """The folder that holds the classes, if only one can be meant."""
    nested = [archive for archive in archives if not archive.is_flat]
    paths = {path for archive in nested for path in archive.filled}
    root: Path = ()
    # An archive is often made of the folder above the classes.
    while len(names := {path[len(root) :][:1] for path in paths}) == 1 and root + min(names) not in paths:
        root += min(names)
    inside = [path[len(root) :] for path in paths]
    if () in inside:
        doubt = "some images lie beside the folders"
    elif root and len(names) == 1:
        doubt = "all images lie in one folder"
    elif len({path[1] for path in inside if len(path) > 1}) > 1:
        doubt = "the folders hold further folders, which may be the classes"
    else:
        return root
    here = "/".join(root) or "."
    deeper = "/".join((*root, max(sorted(inside), key=len)[0]))
    raise ValueError(
        f"Cannot tell which folders of {nested[0].name} are the classes, since {doubt}. Its images lie in "
        f"{_some(['/'.join(path) or '.' for path in paths])}. Name the folder that ImageFolder would "
        f"be given, such as root={here!r} or root={deeper!r}."
    )


def _path(folder: str) -> Path:
    return tuple(folder.split("/")) if folder else ()


def _some(names: list[str]) -> str:
    names = sorted(set(names))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
