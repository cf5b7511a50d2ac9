"""`pad_last=True`: the mask that tells a batch's samples from its filling."""

from typing import Any

import numpy as np

import native
from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.options import Options
from native._pipeline.engine import with_mask


def with_padding_mask(loaded: Loaded, options: Options) -> Any:
    mask = np.arange(options.batch_size or 0) < loaded.size
    mask = mask if loaded.job.rows is None else mask[loaded.job.rows]
    return with_mask(loaded.batch, native.to_device(mask, "mask", options.output.sharding))
