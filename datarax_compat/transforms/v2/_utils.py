"""torchvision's private module of this name, from which users' code imports `query_size` and the like."""

from datarax_compat.transforms._core.samples import *  # noqa: F403
