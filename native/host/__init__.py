"""Work on the host, without JAX: codecs, resizing and the pool."""

from native.host._buffers import BufferPool, lend
from native.host._cache import ImageCache
from native.host._compiled import kernel_status, warm_up
from native.host._decode import open_image, open_rgb
from native.host._decode_bytes import decode_planes, image_format
from native.host._encode import encode_jpeg, encode_png, save_float_image
from native.host._errors import add_context
from native.host._grid import stretch_to_unit, tile_images
from native.host._junk import is_junk_folder
from native.host._limits import usable_cores
from native.host._pillow import (
    RESAMPLING,
    fill_colour,
    from_pixels,
    from_pixels_like,
    resizes_height_first,
    to_pixels,
)
from native.host._resize import resize_image, resize_pixels, resize_planes, resizer_name

__all__ = [
    "RESAMPLING",
    "BufferPool",
    "ImageCache",
    "add_context",
    "decode_planes",
    "encode_jpeg",
    "encode_png",
    "fill_colour",
    "from_pixels",
    "from_pixels_like",
    "image_format",
    "is_junk_folder",
    "kernel_status",
    "lend",
    "open_image",
    "open_rgb",
    "resize_image",
    "resize_pixels",
    "resize_planes",
    "resizer_name",
    "resizes_height_first",
    "save_float_image",
    "stretch_to_unit",
    "tile_images",
    "to_pixels",
    "usable_cores",
    "warm_up",
]
