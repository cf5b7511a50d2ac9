"""The Oxford-IIIT pets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datarax_compat._contents import Contents, FileContents
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets._files import (
    line_error,
    parse_unsigned,
    read_lines,
    require_folders,
)
from datarax_compat.datasets.utils import verify_str_arg
from datarax_compat.datasets.vision import StandardTransform, VisionDataset
from native.host import open_image, open_rgb

__all__ = ["OxfordIIITPet"]


@builtin
class OxfordIIITPet(VisionDataset):
    """Photos of 37 breeds of cat and dog. A sample is `(RGB PIL image, target)`.

    Args:
        root: the folder that holds `oxford-iiit-pet/`.
        split: "trainval" or "test".
        target_types: "category" for the breed's index, "binary-category" for 0 (cat) or 1 (dog), or
            "segmentation" for the trimap as a PIL image. Several give a tuple, and none gives None.
        transforms: takes the image and the target, and returns both. It excludes the next two.
        transform: applied to the image.
        target_transform: applied to the target.
        download: whether to download the files if they are missing.

    Attributes:
        classes, class_to_idx: the breeds, and each one's index.
        bin_classes, bin_class_to_idx: the same for cat and dog.
    """

    _RESOURCES = (
        ("https://www.robots.ox.ac.uk/~vgg/data/pets/data/images.tar.gz", "5c4f3ee8e5d25df40f4fd59a7f44e54c"),
        (
            "https://www.robots.ox.ac.uk/~vgg/data/pets/data/annotations.tar.gz",
            "95a8c909bbe2e81eed6a22bccdf3f68f",
        ),
    )

    def __init__(
        self,
        root: str | Path,
        split: str = "trainval",
        target_types: Sequence[str] | str = "category",
        transforms: Callable | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transforms, transform, target_transform)
        self._split = verify_str_arg(split, "split", ("trainval", "test"))
        self._target_types = [
            verify_str_arg(kind, "target_types", ("category", "binary-category", "segmentation"))
            for kind in ([target_types] if isinstance(target_types, str) else target_types)
        ]
        self._base_folder = base = Path(self.root, "oxford-iiit-pet")
        self._images_folder, self._anns_folder = base / "images", base / "annotations"
        self._segs_folder = self._anns_folder / "trimaps"
        require_folders(
            self._images_folder, self._anns_folder, archives=self._RESOURCES if download else [], root=base
        )

        rows = _read_split(self._anns_folder / f"{split}.txt")
        # torchvision's private names: it has no public ones, so users' code reads and replaces these.
        self._images = [self._images_folder / f"{stem}.jpg" for stem, _, _ in rows]
        self._segs = [self._segs_folder / f"{stem}.png" for stem, _, _ in rows]
        self._labels = [breed for _, breed, _ in rows]
        self._bin_labels = [species for _, _, species in rows]
        breeds = sorted({(breed, stem.rsplit("_", 1)[0]) for stem, breed, _ in rows})
        self.classes = [name.replace("_", " ").title() for _, name in breeds]
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self.bin_classes = ["Cat", "Dog"]
        self.bin_class_to_idx = {"Cat": 0, "Dog": 1}

    def __getitem__(self, idx: int) -> tuple[Any, Any]:
        image = open_rgb(self._images[idx])
        parts = tuple(
            open_image(self._segs[idx]) if kind == "segmentation" else self._labels_of(kind)[idx]
            for kind in self._target_types
        )
        target: Any = parts[0] if len(parts) == 1 else parts or None
        if self.transforms is not None:
            image, target = self.transforms(image, target)
        return image, target

    def __len__(self) -> int:
        return len(self._images)

    def _labels_of(self, kind: str) -> list[int]:
        return self._labels if kind == "category" else self._bin_labels

    def _contents(self) -> Contents | None:
        # A loader applies transform and target_transform, but __getitem__ applies transforms.
        joint = StandardTransform() if self.transforms is None else self.transforms
        if (
            is_builtin(self)
            and type(joint) is StandardTransform
            and joint.transform is self.transform
            and joint.target_transform is self.target_transform
            and self._target_types in (["category"], ["binary-category"])
        ):
            return FileContents(self._images, self._labels_of(self._target_types[0]))
        return None


def _read_split(path: Path) -> list[tuple[str, int, int]]:
    """Each image's name, breed and species, the last two counted from 0."""
    rows = []
    for number, line in read_lines(path):
        if line.startswith("#"):
            continue
        fields = line.split()
        if len(fields) != 4 or not all(parse_unsigned(field) > 0 for field in fields[1:3]):
            raise line_error(
                path, number, line, "a name and three numbers from 1, as in 'Abyssinian_100 1 1 1'"
            )
        rows.append((fields[0], int(fields[1]) - 1, int(fields[2]) - 1))
    return rows
