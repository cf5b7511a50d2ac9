"""`pad_last=True`: the mask that tells a batch's samples from its filling."""

import functools
from typing import Any

from datarax_compat.utils.data._loader.messages import Loaded
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.output import kinds


def with_padding_mask(loaded: Loaded, options: Options) -> Any:
    kind, sharding = options.return_tensors, options.output.sharding
    place = None if kind == "jax" else functools.partial(kinds.from_array, kind=kind)
    return loaded.job.masked(
        loaded.batch, loaded.size, options.batch_size or 0, sharding, list(loaded.failed or ()), place
    )
