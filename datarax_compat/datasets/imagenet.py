"""ImageNet 2012, from its official archives or from folders that torchvision has prepared."""

import contextlib
import io
import os
import pickle
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import first_bad_file, line_error, not_found_error, read_lines, read_mat
from datarax_compat.datasets._pickles import safe_unpickle
from datarax_compat.datasets.folder import ImageFolder
from datarax_compat.datasets.utils import extract_archive, verify_str_arg

__all__ = [
    "ARCHIVE_META",
    "META_FILE",
    "ImageNet",
    "load_meta_file",
    "parse_devkit_archive",
    "parse_train_archive",
    "parse_val_archive",
]

ARCHIVE_META = {
    "train": ("ILSVRC2012_img_train.tar", "1d675b47d978889d74fa0da5fadfb00e"),
    "val": ("ILSVRC2012_img_val.tar", "29b22e2961454d5413ddabcf34fc5622"),
    "devkit": ("ILSVRC2012_devkit_t12.tar.gz", "fa75699e90414af021442c21a62c3abf"),
}
META_FILE = "meta.bin"
_REMAKE = "Delete it, and ImageNet(root) makes it again."


class ImageNet(ImageFolder):
    """ImageNet's 1,000 classes. A sample is `(RGB PIL image, class index)`.

    The first use unpacks the archives, which must be downloaded by hand, and needs SciPy. torchvision can
    read what it leaves.

    Args:
        root: holds `meta.bin` or the devkit's archive, and the split's folder or archive.
        split: "train" or "val".
        kwargs: `ImageFolder`'s other arguments.

    Attributes:
        classes: a tuple of names for each class.
        class_to_idx: the index for each of those names.
        wnids: each class's WordNet id.
        wnid_to_idx: each id's index.
    """

    def __init__(self, root: str | Path, split: str = "train", **kwargs: Any) -> None:
        self.root = root = os.path.expanduser(root)
        self.split = verify_str_arg(split, "split", ("train", "val"))
        self.parse_archives()
        names = load_meta_file(root)[0]
        super().__init__(self.split_folder, **kwargs)
        self.root = root
        self.wnids, self.wnid_to_idx = self.classes, self.class_to_idx
        if unknown := [wnid for wnid in self.wnids if wnid not in names]:
            raise KeyError(
                f"{self.split_folder} holds {unknown[0]}, which is no ImageNet class. Move it away."
            )
        self.classes = [names[wnid] for wnid in self.wnids]
        self.class_to_idx = {name: index for index, synonyms in enumerate(self.classes) for name in synonyms}

    @property
    def split_folder(self) -> str:
        return os.path.join(self.root, self.split)

    def parse_archives(self) -> None:
        """Makes `meta.bin` and the split's folder, where they are missing."""
        if not os.path.isfile(os.path.join(self.root, META_FILE)):
            parse_devkit_archive(self.root)
        if not os.path.isdir(self.split_folder):
            (parse_train_archive if self.split == "train" else parse_val_archive)(self.root)

    def extra_repr(self) -> str:
        return f"Split: {self.split}"


def load_meta_file(root: str | Path, file: str | None = None) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    """From `meta.bin`: each WordNet id's names, and the id of each validation image."""
    path = Path(root, file or META_FILE)
    if not path.is_file():
        raise not_found_error(f"{path} is missing", "ImageNet(root) makes it from the devkit's archive.")
    stream = io.BytesIO(path.read_bytes())
    if stream.getvalue().startswith(b"PK"):
        meta = safe_unpickle(io.BytesIO(_stored_pickle(stream, path)), path)
    else:
        # Before version 1.6, torch.save wrote three pickles of header and then the value.
        meta = [safe_unpickle(stream, path) for _ in range(4)][-1]
    if not (isinstance(meta, tuple | list) and len(meta) == 2 and isinstance(meta[0], dict)):
        raise not_found_error(f"{path} holds something other than ImageNet's classes", _REMAKE)
    return meta[0], meta[1]


def _stored_pickle(stream: io.BytesIO, path: Path) -> bytes:
    try:
        with zipfile.ZipFile(stream) as archive:
            for member in archive.infolist():
                # torch.save never compresses, so the file's size bounds the member's.
                if member.filename.endswith("/data.pkl") and member.compress_type == zipfile.ZIP_STORED:
                    return archive.read(member)
    except (zipfile.BadZipFile, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise not_found_error(f"{path} is damaged ({error})", _REMAKE) from error
    raise not_found_error(f"{path} holds no data.pkl as torch.save writes it", _REMAKE)


def parse_devkit_archive(root: str | Path, file: str | None = None) -> None:
    """Writes `meta.bin` from the devkit's archive, in a form that `torch.load` reads."""
    archive = _checked_archive(root, "devkit", file)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(extract_archive(archive, scratch), "ILSVRC2012_devkit_t12", "data")
        # A row starts with the number, the WordNet id, the names, a gloss and the count of children.
        leaves = [row for row in read_mat(data / "meta.mat", squeeze_me=True)["synsets"] if row[4] == 0]
        wnids = {str(int(row[0])): str(row[1]) for row in leaves}
        truth = data / "ILSVRC2012_validation_ground_truth.txt"
        lines = read_lines(truth)
    for number, line in lines:
        if line not in wnids:
            raise line_error(truth.name, number, line, "the number of a class in meta.mat")
    meta = {str(row[1]): tuple(str(row[2]).split(", ")) for row in leaves}, [wnids[line] for _, line in lines]
    with _atomic_write(Path(root, META_FILE)) as path, zipfile.ZipFile(path, "w") as saved:
        saved.writestr("meta/data.pkl", pickle.dumps(meta, protocol=2))
        saved.writestr("meta/version", "3\n")


def parse_train_archive(root: str | Path, file: str | None = None, folder: str = "train") -> None:
    """Unpacks the training archive into `root/folder`, with one folder for each class."""
    archive = _checked_archive(root, "train", file)
    with _atomic_write(Path(root, folder)) as path:
        extract_archive(archive, path)
        for inner in list(path.iterdir()):
            extract_archive(inner, inner.with_suffix(""), remove_finished=True)


def parse_val_archive(
    root: str | Path, file: str | None = None, wnids: list[str] | None = None, folder: str = "val"
) -> None:
    """Unpacks the validation archive into `root/folder`. `wnids`, by default from `meta.bin`, sorts it."""
    if wnids is None:
        wnids = load_meta_file(root)[1]
        if not isinstance(wnids, list | tuple):
            raise not_found_error(f"{Path(root, META_FILE)} has no labels for the validation images", _REMAKE)
    archive = _checked_archive(root, "val", file)
    with _atomic_write(Path(root, folder)) as path:
        extract_archive(archive, path)
        images = sorted(os.listdir(path))
        if len(images) != len(wnids):
            problem = f"{archive} has {len(images)} images, but there are {len(wnids)} labels"
            raise not_found_error(problem, "Use the archive and the devkit of ILSVRC2012.")
        for name, wnid in zip(images, wnids, strict=True):
            (path / wnid).mkdir(exist_ok=True)
            (path / name).rename(path / wnid / name)


def _checked_archive(root: str | Path, part: str, file: str | None) -> Path:
    name, md5 = ARCHIVE_META[part]
    if problem := first_bad_file(root, [(file or name, md5)]):
        raise not_found_error(problem, f"Download {name} from image-net.org, and put it in {root}.")
    return Path(root, file or name)


@contextlib.contextmanager
def _atomic_write(path: Path) -> Iterator[Path]:
    """Yields a path to build at. An interrupted run must leave nothing that the next would take as done."""
    with tempfile.TemporaryDirectory(prefix=".preparing-", dir=path.parent) as staging:
        yield Path(staging, path.name)
        os.replace(Path(staging, path.name), path)
