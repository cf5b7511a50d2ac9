"""Archives that are read as the folder that they unpack to.

A name's last dot ends its key. Each image is a sample, and its other fields are the members with its key,
wherever in the archive they lie.
"""

import warnings
from collections.abc import Sequence

import numpy as np

from native._sources.shards.archive import (
    IMAGE_ENDINGS,
    MISSING,
    ArchiveShard,
    check_endings,
    folder_of,
    is_label,
    label_in,
    packed,
    ranks_of,
    unpacked,
)
from native._sources.shards.decoded import DecodedCache
from native._sources.shards.file import ShardFile
from native._sources.shards.shard import Offsets, Places, Request, label_offsets
from native.host import is_junk_folder


def is_listed(name: str) -> bool:
    """Whether a member is a file with an ending, and not one in which macOS keeps another's metadata."""
    base = name.rpartition("/")[2]
    return "." in base and not base.startswith("._")


def refuse_link(file: ShardFile, name: str, command: str) -> None:
    """Raises unless the link is hidden, since it may stand for an image or a folder of them."""
    *folders, base = name.split("/")
    if not (base.startswith(".") or any(map(is_junk_folder, folders))):
        raise ValueError(
            f"{name!r} in {file.name} is a link or a sparse file, not the data itself. Make the archive "
            f"again with {command}."
        )


class Listing:
    """Collects an archive's members during a scan. `columns` say where a member's content lies."""

    def __init__(self, file: ShardFile, columns: Sequence[tuple[str, str]]) -> None:
        self._file, self._dtype = file, np.dtype([("ending", "<u2"), *columns])
        self._folders: dict[str, int] = {}
        self._members: dict[tuple[int, str], tuple[str, tuple[int, ...], bytes | None]] = {}
        self._repeated: list[str] = []

    def add_folder(self, name: str) -> int:
        """Notes the folder that a name lies in and those above it, and gives its number."""
        if (folder := folder_of(name)) not in self._folders:
            self._folders[folder] = len(self._folders)
            self.add_folder(folder)
        return self._folders[folder]

    def add(self, name: str, line: tuple[int, ...], label: bytes | None) -> None:
        place = self.add_folder(name), name.rpartition("/")[2]
        # Unpacking keeps the last member of a name, which is how `tar --update` replaces a file.
        if self._members.pop(place, None) is not None:
            self._repeated.append(name)
        self._members[place] = name, line, label

    def offsets(self) -> Offsets:
        endings: dict[str, int] = {}
        keys: dict[tuple[int, str], int] = {}
        lines, key_of = [], []
        labels: dict[str, dict[int, int]] = {}
        for (folder, base), (_, line, label) in self._members.items():
            stem, _, ending = base.rpartition(".")
            lines.append((endings.setdefault(ending := ending.lower(), len(endings)), *line))
            check_endings(self._file, len(endings), ending)
            key_of.append(keys.setdefault((folder, stem), len(keys)))
            if is_label(base, 0):
                labels.setdefault(ending, {})[key_of[-1]] = label_in(label)
        bases = [base for _, base in self._members]
        return {
            "endings": list(endings),
            "repeated": [len(self._repeated), *self._repeated[:1]],
            "folder_paths": packed(list(self._folders)),
            "names": packed([name for name, _, _ in self._members.values()]),
            "members": np.array(lines, self._dtype),
            "keys": np.array(key_of, "<u4"),
            "folders": np.array([folder for folder, _ in self._members], "<u4"),
            "ranks": ranks_of(bases),
            "hidden": np.flatnonzero([base.startswith(".") for base in bases]).astype("<u4"),
            **label_offsets(labels, len(keys)),
        }


class ListedShard(ArchiveShard):
    """An archive whose offsets are a `Listing`'s."""

    def __init__(self, file: ShardFile, offsets: Offsets, request: Request, decoded: DecodedCache) -> None:
        super().__init__(file, offsets, request, decoded)
        self._names = offsets["names"]
        members, keys = offsets["members"], offsets["keys"]
        endings = members["ending"].astype(np.int16)
        if not request.by_folder:
            # `ImageFolder` takes hidden images, so only class folders have them.
            endings[offsets["hidden"]] = -1
        is_image = _among(endings, self._wanted[0], len(self._endings))
        sampled = [number for at, each in self._wanted.items() if at < request.sampled for number in each]
        is_wanted = _among(endings, sampled, len(self._endings))
        has_image, orphans = np.zeros(len(keys), bool), np.empty(0, np.intp)
        has_image[keys[is_image]] = True
        if not request.by_folder:
            # A caption with no image is a sample too, so that reading it says what is missing.
            orphans = np.flatnonzero(is_wanted & ~has_image[keys])
            orphans = np.sort(orphans[np.unique(keys[orphans], return_index=True)[1]])
        self._rows = rows = slice(None) if is_image.all() else np.r_[np.flatnonzero(is_image), orphans]
        self._members = {0: members[rows]}
        self.length = len(self._members[0])
        if len(orphans):
            self._members[0]["offset"][-len(orphans) :] = MISSING
        for position in self._wanted.keys() - {0}:
            by_key = np.full(len(keys), -1)
            for number in reversed(self._wanted[position]):
                by_key[keys[endings == number]] = np.flatnonzero(endings == number)
            self._members[position] = members[found := by_key[keys[rows]]]
            self._members[position]["offset"][found < 0] = MISSING
        self.labels = {position: labels[keys[rows]] for position, labels in self.labels.items()}

        folders = offsets["folders"]
        left_out = _among(endings, self._numbers("*"), len(self._endings)) & ~is_wanted
        twins = np.zeros(len(keys), bool)
        if not request.by_folder:
            left_out &= ~has_image[keys]
            twins = is_image & (np.bincount(keys[is_image], minlength=len(keys)) > 1)[keys]
        faults = self._faults(folders, left_out, _LEFT_OUT) | self._faults(folders, twins, _TWINS)
        self._places: Places | None = Places(
            unpacked(offsets["folder_paths"]), folders[rows], offsets["ranks"][rows], faults
        )
        if offsets["repeated"][0] and request.sampled == len(self.fields):
            count, name = offsets["repeated"]
            warnings.warn(
                f"{file.name} repeats {count} names, such as {name!r}. As when it is unpacked, the last "
                "member of each name is used.",
                stacklevel=2,
            )

    @staticmethod
    def from_version_1(file: ShardFile, offsets: Offsets, request: Request) -> None:
        """Version 1 kept only the last part of each folder's path, and misread names in UTF-8."""

    def _faults(self, folders: np.ndarray, faulty: np.ndarray, message: str) -> dict[int, str]:
        numbers, firsts = np.unique(folders[faulty], return_index=True)
        names = unpacked(self._names) if len(numbers) else []
        return {
            folder: message.format(name=names[member], archive=self.file.name, field=self.fields[0])
            for folder, member in zip(numbers.tolist(), np.flatnonzero(faulty)[firsts].tolist(), strict=True)
        }

    def _unpack_keys(self) -> list[str]:
        return [name.rpartition(".")[0] for name in np.array(unpacked(self._names), object)[self._rows]]

    def file_names(self) -> list[str]:
        return [name.rpartition("/")[2] for name in np.array(unpacked(self._names), object)[self._rows]]

    def identify(self, row: int) -> str:
        return f"at {self._members[0]['offset'][row]}"

    def places(self) -> Places | None:
        # They are asked for once, and take as much memory as the labels.
        places, self._places = self._places, None
        return places


_LEFT_OUT = (
    "{archive} holds {name!r}, an image that the field {field!r} leaves out. List its ending too, as in "
    f'image="jpg;png", or pass image="*" for any of {", ".join(IMAGE_ENDINGS)}. root= picks one folder.'
)
_TWINS = (
    "There are several images with the key of {name!r} in {archive}, and its other fields can't be those of "
    "both. Rename them, or name one ending in image=."
)


def _among(endings: np.ndarray, numbers: Sequence[int], count: int) -> np.ndarray:
    """Whether each member's ending is one of `numbers`. That of -1 never is."""
    table = np.zeros(count + 1, bool)
    table[list(numbers)] = True
    return table[endings]
