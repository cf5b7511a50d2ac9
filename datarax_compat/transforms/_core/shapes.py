"""The functions that read an image's shape, in v1 and v2."""

import warnings

import PIL.Image

from datarax_compat.transforms._core.dispatch import add_kernel, dispatched
from datarax_compat.transforms._core.v1_functions import v1_function
from datarax_compat.transforms._core.values import Value, is_tensor, refuse_channels_last, to_picture
from datarax_compat.tv_tensors import BoundingBoxes, KeyPoints, Mask
from native import functional


@dispatched()
def get_dimensions(inpt: Value) -> list[int]:
    """[channels, height, width]."""
    if isinstance(inpt, PIL.Image.Image):
        width, height = inpt.size
        return [3 if inpt.mode == "RGB" else len(inpt.getbands()), height, width]
    # Reading the shape alone leaves a pending tensor uncomputed.
    if is_tensor(inpt) and (axes := inpt.ndim) >= 2:
        if axes > 3:
            refuse_channels_last(tuple(inpt.shape))
        return [1, *inpt.shape][-3:]
    return [1, *functional.size_of(to_picture(inpt))]


@dispatched()
def get_num_channels(inpt: Value) -> int:
    """The number of channels, which is 1 for `(H, W)`."""
    return get_dimensions(inpt)[0]


@dispatched()
def get_size(inpt: Value) -> list[int]:
    """[height, width]."""
    return get_dimensions(inpt)[1:]


def get_size_bounding_boxes(bounding_box: BoundingBoxes) -> list[int]:
    """The [height, width] of the boxes' image."""
    return list(bounding_box.canvas_size)


def get_size_keypoints(keypoints: KeyPoints) -> list[int]:
    """The [height, width] of the points' image."""
    return list(keypoints.canvas_size)


add_kernel(get_size, get_size, Mask)
add_kernel(get_size, get_size_bounding_boxes, BoundingBoxes)
add_kernel(get_size, get_size_keypoints, KeyPoints)


get_dimensions_v1 = v1_function(get_dimensions)
get_image_num_channels_v1 = v1_function(get_num_channels, name="get_image_num_channels")


def get_image_size_v1(img: Value) -> list[int]:
    """[width, height], in Pillow's order."""
    return get_dimensions(img)[:0:-1]


def get_image_size_v2(inpt: Value) -> list[int]:
    """[width, height], which torchvision deprecates here."""
    warnings.warn("get_image_size is deprecated in v2. get_size gives [height, width].", stacklevel=2)
    return get_size(inpt)[::-1]
