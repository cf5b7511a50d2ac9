"""torch's CPU random numbers, without torch."""

from datarax_compat._random.generator import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    like_torch_enabled,
    manual_seed,
    restoring_torch,
    scope,
    seed,
    set_rng_state,
    shared_with_torch,
    stream,
)
from datarax_compat._random.sample import SampleScope, Seeds, numpy_random, python_random
from datarax_compat._random.streams import Stream

__all__ = [
    "Generator",
    "SampleScope",
    "Seeds",
    "Stream",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "like_torch_enabled",
    "manual_seed",
    "numpy_random",
    "python_random",
    "restoring_torch",
    "scope",
    "seed",
    "set_rng_state",
    "shared_with_torch",
    "stream",
]
