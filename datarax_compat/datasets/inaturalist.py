"""iNaturalist."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from datarax_compat.datasets._files import (
    list_folder,
    missing_folder,
    not_found_error,
    one_or_tuple,
    parse_unsigned,
)
from datarax_compat.datasets._junk import reporting_junk
from datarax_compat.datasets.utils import download_and_extract_archive, verify_str_arg
from datarax_compat.datasets.vision import VisionDataset
from native.host import open_image

__all__ = ["CATEGORIES_2021", "DATASET_MD5", "DATASET_URLS", "INaturalist"]

CATEGORIES_2021 = ["kingdom", "phylum", "class", "order", "family", "genus"]
_RELEASES = {
    "2017": ("2017/train_val_images", "7c784ea5e424efaec655bd392f87301f"),
    "2018": ("2018/train_val2018", "b1c6952ce38f31868cc50ea72d066cc3"),
    "2019": ("2019/train_val2019", "c60a6e2962c9b8ccbd458d12c8582644"),
    "2021_train": ("2021/train", "e0526d53c7f7b2e3167b2b43bb2690ed"),
    "2021_train_mini": ("2021/train_mini", "db6ed8330e634445efc8fec83ae81442"),
    "2021_valid": ("2021/val", "f6f6e0e242e3d4c9569ba56400938afc"),
}
DATASET_URLS = {
    version: f"https://ml-inat-competition-datasets.s3.amazonaws.com/{stem}.tar.gz"
    for version, (stem, _) in _RELEASES.items()
}
DATASET_MD5 = {version: md5 for version, (_, md5) in _RELEASES.items()}

_Species = tuple[int, str, list[str]]
"""Its number, its folder, and the names of the groups that it belongs to."""


class INaturalist(VisionDataset):
    """Photos of species. A sample is `(PIL image, target)`. An image keeps its file's mode.

    Args:
        root: the folder that holds a folder named for the version.
        version: "2017", "2018", "2019", "2021_train", "2021_train_mini" or "2021_valid".
        target_type: "full" for the species. For a wider group, one of `CATEGORIES_2021` in 2021, and
            "super" before. A list gives a tuple.
        transform: applied to the image.
        target_transform: applied to the target.
        download: whether to download the files if they are missing.
        loader: takes a path, and returns the image.

    Attributes:
        all_categories: each species' folder.
        categories_index: for each kind of group, the index of each name.
        categories_map: for each species, the index of its group of each kind.
        index: each image's species and file name.
    """

    def __init__(
        self,
        root: str | Path,
        version: str = "2021_train",
        target_type: list[str] | str = "full",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str | Path], Any] | None = None,
    ) -> None:
        self.version, self.loader = verify_str_arg(version, "version", DATASET_URLS), loader
        super().__init__(os.path.join(root, version), transform=transform, target_transform=target_transform)
        ranks = CATEGORIES_2021 if version.startswith("2021") else ["super"]
        kinds = target_type if isinstance(target_type, list) else [target_type]
        self.target_type = [verify_str_arg(kind, "target_type", ["full", *ranks]) for kind in kinds]
        if download:
            self.download()
        if problem := self._file_problem():
            raise not_found_error(problem)
        with reporting_junk():
            species = self._by_taxonomy() if version.startswith("2021") else self._by_supercategory()
            self.categories_index: dict[str, dict[str, int]] = {rank: {} for rank in ranks}
            for _, _, groups in species:
                for known, name in zip(self.categories_index.values(), groups, strict=True):
                    known.setdefault(name, len(known))
            species.sort()
            self.all_categories, self.categories_map = [], []
            self.index: list[tuple[int, str]] = []
            for label, (number, folder, groups) in enumerate(species):
                if number != label:
                    raise RuntimeError(
                        f"Expected the folder of species {label} in {self.root}, but the next is {folder}. "
                        "They are numbered from 0, each once. Unpack the whole archive again."
                    )
                self.all_categories.append(folder)
                pairs = zip(ranks, groups, strict=True)
                self.categories_map.append({rank: self.categories_index[rank][name] for rank, name in pairs})
                self.index += [(label, name) for name in list_folder(os.path.join(self.root, folder))]

    def _by_taxonomy(self) -> list[_Species]:
        species = []
        for folder in sorted(list_folder(self.root)):
            number, *taxa = folder.split("_")
            if len(taxa) != len(CATEGORIES_2021) + 1:
                raise RuntimeError(
                    f"{os.path.join(self.root, folder)} is not named for a number and seven taxa. Move it."
                )
            species.append((parse_unsigned(number), folder, taxa[:-1]))
        return species

    def _by_supercategory(self) -> list[_Species]:
        groups = sorted(list_folder(self.root))
        pairs = [(each, name) for each in groups for name in sorted(list_folder(Path(self.root, each)))]
        # 2017's folders have the species' names, and later years' their numbers.
        return [
            (at if self.version == "2017" else parse_unsigned(name), os.path.join(group, name), [group])
            for at, (group, name) in enumerate(pairs)
        ]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        label, name = self.index[index]
        image = (self.loader or open_image)(os.path.join(self.root, self.all_categories[label], name))
        parts = [label if kind == "full" else self.categories_map[label][kind] for kind in self.target_type]
        return self._transformed(image, one_or_tuple(parts))

    def __len__(self) -> int:
        return len(self.index)

    def category_name(self, category_type: str, category_id: int) -> str:
        """The name of a target of that `target_type`."""
        if verify_str_arg(category_type, "category_type", ["full", *self.categories_index]) == "full":
            return self.all_categories[category_id]
        names = list(self.categories_index[category_type])
        if not 0 <= category_id < len(names):
            raise ValueError(
                f"category_id must be below {len(names)} for {category_type}, not {category_id}."
            )
        return names[category_id]

    def download(self) -> None:
        """Downloads and unpacks the images, unless they are there."""
        if self._file_problem():
            url, parent = DATASET_URLS[self.version], os.path.dirname(self.root)
            download_and_extract_archive(url, parent, None, f"{self.version}.tgz", DATASET_MD5[self.version])
            os.replace(os.path.join(parent, os.path.basename(url).removesuffix(".tar.gz")), self.root)

    def _file_problem(self) -> str | None:
        return missing_folder(self.root) or (None if os.listdir(self.root) else f"{self.root} is empty")
