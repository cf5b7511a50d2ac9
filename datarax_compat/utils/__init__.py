"""`torch.utils.data`, and the helpers of `torchvision.utils`."""

from datarax_compat.utils import data
from datarax_compat.utils._draw import draw_bounding_boxes, draw_keypoints, draw_segmentation_masks
from datarax_compat.utils._grid import make_grid, save_image

__all__ = [
    "data",
    "draw_bounding_boxes",
    "draw_keypoints",
    "draw_segmentation_masks",
    "make_grid",
    "save_image",
]
