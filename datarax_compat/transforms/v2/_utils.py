"""torchvision's private module of this name, from which users' code imports `query_size` and the like."""

from datarax_compat.transforms._core import private_helpers as _helpers
from datarax_compat.transforms._core.samples import *  # noqa: F403

_convert_fill_arg = _helpers.convert_fill_arg
_get_fill = _helpers.get_fill
_setup_fill_arg = _helpers.setup_fill_arg
_setup_size = _helpers.setup_size
