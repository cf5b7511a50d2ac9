"""Keeping a small dataset's images on an accelerator, so that a batch sends only indices."""

import jax
import numpy as np

import native
from datarax_compat._contents import ImageRows
from native._sources.protocol import Rows

MOST_BYTES = 256 << 20
"""A dataset up to this size, as CIFAR is, stays on the device."""


class ResidentRows(ImageRows):
    """Images that are sent once. Each batch's rows are compared with what was sent, so no edit is missed."""

    def __init__(self, images: np.ndarray) -> None:
        super().__init__(images)
        self._sent = np.array(images)
        self._table = native.to_device(np.array(images), "The dataset's images")

    def _device_rows(self, indices: np.ndarray) -> Rows:
        now = self.images[indices]
        if not np.array_equal(now, self._sent[indices]):
            self._sent[indices] = now
            self._table = self._table.at[jax.device_put(indices.astype(np.int32))].set(jax.device_put(now))
        return Rows({"image": self._table}, indices.astype(np.int32), {})
