"""`torch.utils.data`, and the helpers of `torchvision.utils`."""

from datarax_compat.utils import data
from datarax_compat.utils._grid import make_grid, save_image

__all__ = ["data", "make_grid", "save_image"]
