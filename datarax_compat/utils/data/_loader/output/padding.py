"""`pad_last=True`: filling a short batch, and the mask that tells its samples from its filling."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.output import kinds


def padded(samples: Sequence[Any], size: int) -> list[Any]:
    return list(itertools.islice(itertools.cycle(samples), size))


def with_padding_mask(loaded: Loaded, options: Options) -> Any:
    kind, sharding = options.return_tensors, options.output.sharding
    place = None if kind == "jax" else functools.partial(kinds.from_array, kind=kind)
    return loaded.job.masked(
        loaded.batch, loaded.size, options.batch_size or 0, sharding, list(loaded.failed or ()), place
    )
