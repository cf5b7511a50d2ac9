"""torch's CPU random numbers, without torch."""

from datarax_compat._random.generator import (
    Generator,
    SampleScope,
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
from datarax_compat._random.streams import Stream

__all__ = [
    "Generator",
    "SampleScope",
    "Stream",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "like_torch_enabled",
    "manual_seed",
    "restoring_torch",
    "scope",
    "seed",
    "set_rng_state",
    "shared_with_torch",
    "stream",
]
