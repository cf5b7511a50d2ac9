"""The base class of datasets that keep their images in one `(N, 3, H, W)` array."""

from typing import Any

import numpy as np
from PIL import Image

from datarax_compat._contents import Contents, array_contents
from datarax_compat.datasets._builtin import builtin, is_builtin
from datarax_compat.datasets.vision import VisionDataset


@builtin
class PlanarArrays(VisionDataset):
    """A dataset of the images in `data`, which is `(N, 3, H, W)`, and their `labels`.

    A subclass makes `data` a view of interleaved pixels, so that neither Pillow nor a loader copies it.
    """

    data: Any
    labels: Any
    split: str

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = Image.fromarray(np.transpose(self.data[index], (1, 2, 0)))
        return self._transformed(image, None if self.labels is None else int(self.labels[index]))

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {self.split}"

    def _contents(self) -> Contents | None:
        if is_builtin(self) and isinstance(self.data, np.ndarray) and self.data.ndim == 4:
            return array_contents(self.data.transpose(0, 2, 3, 1), self.labels, casts=True)
        return None
