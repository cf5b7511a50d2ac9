"""Oxford's 102 flowers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from datarax_compat.datasets._files import first_bad_file, missing_folder, not_found_error, read_mat
from datarax_compat.datasets._labelled_files import LabelledFiles
from datarax_compat.datasets.folder import default_loader
from datarax_compat.datasets.utils import download_and_extract_archive, download_url, verify_str_arg

__all__ = ["Flowers102"]

_SPLIT_KEYS = {"train": "trnid", "val": "valid", "test": "tstid"}
_CLASSES = [
    "pink primrose", "hard-leaved pocket orchid", "canterbury bells", "sweet pea", "english marigold",
    "tiger lily", "moon orchid", "bird of paradise", "monkshood", "globe thistle", "snapdragon",
    "colt's foot", "king protea", "spear thistle", "yellow iris", "globe-flower", "purple coneflower",
    "peruvian lily", "balloon flower", "giant white arum lily", "fire lily", "pincushion flower",
    "fritillary", "red ginger", "grape hyacinth", "corn poppy", "prince of wales feathers",
    "stemless gentian", "artichoke", "sweet william", "carnation", "garden phlox", "love in the mist",
    "mexican aster", "alpine sea holly", "ruby-lipped cattleya", "cape flower", "great masterwort",
    "siam tulip", "lenten rose", "barbeton daisy", "daffodil", "sword lily", "poinsettia", "bolero deep blue",
    "wallflower", "marigold", "buttercup", "oxeye daisy", "common dandelion", "petunia", "wild pansy",
    "primula", "sunflower", "pelargonium", "bishop of llandaff", "gaura", "geranium", "orange dahlia",
    "pink-yellow dahlia?", "cautleya spicata", "japanese anemone", "black-eyed susan", "silverbush",
    "californian poppy", "osteospermum", "spring crocus", "bearded iris", "windflower", "tree poppy",
    "gazania", "azalea", "water lily", "rose", "thorn apple", "morning glory", "passion flower", "lotus",
    "toad lily", "anthurium", "frangipani", "clematis", "hibiscus", "columbine", "desert-rose", "tree mallow",
    "magnolia", "cyclamen", "watercress", "canna lily", "hippeastrum", "bee balm", "ball moss", "foxglove",
    "bougainvillea", "camellia", "mallow", "mexican petunia", "bromelia", "blanket flower", "trumpet creeper",
    "blackberry lily",
]  # fmt: skip


class Flowers102(LabelledFiles):
    """Photos of 102 kinds of flower. A sample is `(RGB PIL image, class index from 0)`. It needs SciPy.

    Args:
        root: the folder that holds `flowers-102/`.
        split: "train", "val" or "test".
        transform: applied to the image.
        target_transform: applied to the label.
        download: whether to download the files if they are missing or damaged.
        loader: takes a path, and returns the image.
    """

    classes: ClassVar[list[str]] = _CLASSES
    _download_url_prefix = "https://www.robots.ox.ac.uk/~vgg/data/flowers/102/"
    _file_dict: ClassVar[dict[str, tuple[str, str]]] = {
        "image": ("102flowers.tgz", "52808999861908f626f3c1f4e79d11fa"),
        "label": ("imagelabels.mat", "e0620be6f572b9609742df49c70aed4d"),
        "setid": ("setid.mat", "a5357ecc9cb78c4bef273ce3793fc85c"),
    }

    def __init__(
        self,
        root: str | Path,
        split: str = "train",
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
        loader: Callable[[str | Path], Any] = default_loader,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self._split = verify_str_arg(split, "split", _SPLIT_KEYS)
        self.loader = loader
        self._base_folder = Path(self.root, "flowers-102")
        self._images_folder = self._base_folder / "jpg"
        if download:
            self.download()
        tables = [self._file_dict["label"], self._file_dict["setid"]]
        if problem := missing_folder(self._images_folder) or first_bad_file(self._base_folder, tables):
            raise not_found_error(problem)

        labels, splits = (read_mat(self._base_folder / name) for name, _ in tables)
        # MATLAB counts both images and classes from 1.
        numbers = splits[_SPLIT_KEYS[split]].ravel().astype(int)
        self._labels = (labels["labels"].ravel().astype(int)[numbers - 1] - 1).tolist()
        self._image_files = [self._images_folder / f"image_{number:05d}.jpg" for number in numbers.tolist()]

    def download(self) -> None:
        """Downloads whichever of the images and the two tables are missing or damaged."""
        if missing_folder(self._images_folder):
            name, md5 = self._file_dict["image"]
            download_and_extract_archive(self._download_url_prefix + name, self._base_folder, md5=md5)
        for name, md5 in (self._file_dict["label"], self._file_dict["setid"]):
            download_url(self._download_url_prefix + name, self._base_folder, md5=md5)
