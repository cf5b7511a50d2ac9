"""`pad_last=True`: filling a short batch, and the mask that tells its samples from its filling."""

import itertools
from collections.abc import Sequence
from typing import Any

from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.options import Options


def padded(samples: Sequence[Any], size: int) -> list[Any]:
    return list(itertools.islice(itertools.cycle(samples), size))


def with_padding_mask(loaded: Loaded, options: Options) -> Any:
    size, length = loaded.size, options.batch_size or 0
    return loaded.job.masked(loaded.batch, size, length, options.output.sharding, list(loaded.failed or ()))
