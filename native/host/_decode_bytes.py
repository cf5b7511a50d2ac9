"""Encoded bytes to planar pixels, as torchvision's own decoders give them."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from native.host import _jpeg as jpeg_codec
from native.host._codecs import fast_pixels
from native.host._decode import naming
from native.host._lazy import opened_as_rgb, pending_behind
from native.host._pending.image import PendingImage
from native.host._pending.sources import EncodedFile, current_index
from native.host._pillow import opened

_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to swap the axes, then the step along rows and along columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
# libpng's fixed-point form of 0.2989 and 0.587, with blue taking the rest of 2**15.
_GREY_WEIGHTS = np.array([9794, 19234, 3740], np.uint32)
_SRGB_GAMMA = 0.45455
_ANIMATION_FACTOR = 10


def image_format(data: bytes) -> str | None:
    """ "JPEG", "PNG", "GIF" or "WEBP", from the first bytes, or None for anything else."""
    if data.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if data.startswith(b"\x89PNG"):
        return "PNG"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "GIF"
    return "WEBP" if data.startswith(b"RIFF") and data[8:12] == b"WEBP" else None


def decode_planes(
    data: bytes, channels: int | None = None, *, upright: bool = False, source: object = "the image"
) -> np.ndarray:
    """A JPEG, PNG, GIF or WebP as `(C, H, W)`: uint16 for a 16-bit PNG, and otherwise uint8.

    An animated GIF gives `(N, C, H, W)`. The result may be a view of interleaved pixels.

    Args:
        data: the file's content.
        channels: 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA. None keeps the file's own, which
            for a PNG with a palette are the indices.
        upright: whether to apply the EXIF orientation.
        source: what the `OSError` for a file that can't be decoded calls it.
    """
    kind = image_format(data)
    if kind is None:
        raise OSError(
            f"Cannot decode {source}: it is not a JPEG, PNG, GIF or WebP, but starts with {data[:8]!r}. "
            "Open other formats with PIL.Image.open."
        )
    if kind == "JPEG" and channels in (2, 4):
        raise OSError(f"Cannot decode {source} with alpha, which a JPEG does not have. Ask for grey or RGB.")
    with naming(source):
        image: Any = Image.open(io.BytesIO(data))
        turn = _TURNS.get(_orientation(image)) if upright else None
        if kind == "JPEG":
            pixels = _jpeg(image, data, channels)
        elif kind == "PNG":
            pixels = _png(image, data, channels)
        elif kind == "GIF":
            pixels = _with_channels(_gif(image), channels or 3)
        elif image.n_frames == 1:
            pixels = _with_channels(np.array(image), channels)
        else:
            raise OSError("it is an animated WebP, whose frames only PIL.ImageSequence reads")
    planes = np.moveaxis(pixels, -1, -3)
    if turn is None:
        return planes
    swap, row_step, column_step = turn
    return (planes.swapaxes(-1, -2) if swap else planes)[..., ::row_step, ::column_step].copy()


def pending_planes(file: io.BufferedReader, channels: int | None, upright: bool) -> PendingImage | None:
    """`decode_planes` as a pending image, where that is sure to succeed with Pillow's pixels."""
    kind = image_format(file.peek())
    if kind == "JPEG" and not upright:
        data, index = file.read(), current_index()
        if (shape := jpeg_codec.known_shape(data, index)) and channels in (None, 3, shape[2]):
            source = EncodedFile(jpeg_codec, channels or shape[2], data, len(data), index)
            return PendingImage(source, (*shape[:2], source.channels))
        file.seek(0)
    image: Any = opened(file) if kind in ("JPEG", "PNG") else None
    if image is None or (upright and _orientation(image) in _TURNS):
        return None
    # Pillow narrows 16 bits, and scales fewer than 8.
    if image.format == "PNG" and [tile.args for tile in image.tile] != [image.mode]:
        return None
    if (image.mode, channels) == ("L", 3):
        return None if (rgb := opened_as_rgb(image)) is None else pending_behind(rgb)
    return pending_behind(image, {None: ("L", "P", "RGB"), 1: ("L",), 3: ("RGB",)}.get(channels, ()))


def _orientation(image: Image.Image) -> Any:
    # Not getexif, which also reads XMP.
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
    except SyntaxError:
        return None
    return exif.get(_ORIENTATION_TAG)


def _jpeg(image: Image.Image, data: bytes, channels: int | None) -> np.ndarray:
    channels = channels or len(image.getbands())
    if channels == 4:
        # Pillow inverts the stored values.
        return ~np.asarray(image)
    if channels == 3:
        pixels = fast_pixels(data)
        return np.array(image.convert("RGB")) if pixels is None else pixels
    # Takes the stored luma, which differs from the grey of the decoded colours.
    image.draft("L", image.size)
    return np.array(image.convert("L"))[..., None]


def _png(image: Any, data: bytes, channels: int | None) -> np.ndarray:
    layout = image.tile[0].args if image.tile else None
    gamma = _SRGB_GAMMA if "srgb" in image.info else image.info.get("gamma") or 1.0
    if layout in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps only the high byte. Told that the order is the other way, it keeps the low one.
        low = _png_as(data, layout.replace("16B", "16L"))
        pixels = np.asarray(image).astype(np.uint16) << 8 | low
    elif layout == "LA;16B":
        pixels = _png_as(data, "RGBA").view(">u2").astype(np.uint16)
    elif image.mode == "P" and channels is not None:
        pixels = np.array(image.convert("RGBA"))
    elif (own := fast_pixels(data, len(image.getbands()))) is not None:
        pixels = own
    else:
        pixels = np.atleast_3d(np.array(image.convert("L") if image.mode == "1" else image))
    return _with_channels(pixels, channels, gamma)


def _png_as(data: bytes, layout: str) -> np.ndarray:
    image = Image.open(io.BytesIO(data))
    image.tile = [tile._replace(args=layout) for tile in image.tile]
    return np.asarray(image)


def _gif(image: Any) -> np.ndarray:
    # A frame of a few bytes takes the memory of the whole canvas.
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and image.n_frames * image.width * image.height > _ANIMATION_FACTOR * limit:
        raise OSError(
            f"its {image.n_frames} frames of {image.width} x {image.height} have over {_ANIMATION_FACTOR} "
            f"times PIL.Image.MAX_IMAGE_PIXELS, now {limit}. If you trust the file, raise that setting"
        )
    palette = image.global_palette.palette if image.global_palette else b""
    start = 3 * image.info.get("background", 0)
    background = np.frombuffer(bytes(palette[start : start + 3]).ljust(3, b"\0"), np.uint8)
    if image.global_palette is None and "background" in image.info:
        # Pillow drops a palette in which each index is its own grey.
        background = np.full(3, image.info["background"], np.uint8)
    frames = np.stack([np.asarray(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image)])
    frames[..., :3][frames[..., 3] == 0] = background
    return frames[0] if len(frames) == 1 else frames


def _with_channels(pixels: np.ndarray, channels: int | None, gamma: float = 1.0) -> np.ndarray:
    present = pixels.shape[-1]
    if channels in (None, present):
        return pixels
    colour = pixels[..., : 3 if present >= 3 else 1]
    if channels in (3, 4):
        colour = np.broadcast_to(colour, (*pixels.shape[:-1], 3))
    elif present >= 3:
        colour = _grey(colour, gamma)
    if channels in (1, 3):
        return colour.copy()
    alpha = (
        pixels[..., -1:] if present % 2 == 0 else np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)
    )
    return np.concatenate([colour, alpha], axis=-1)


def _grey(rgb: np.ndarray, gamma: float) -> np.ndarray:
    """libpng's grey, which is weighed in linear light when the file states a gamma that is not near 1."""
    top = np.iinfo(rgb.dtype).max
    if abs(gamma - 1) <= 0.05:
        grey = (rgb @ _GREY_WEIGHTS + (0 if top == 255 else 1 << 14)) >> 15
    else:
        levels = np.arange(top + 1) / top
        to_linear, from_linear = (
            np.floor(top * levels**power + 0.5).astype(np.uint32) for power in (round(1 / gamma, 5), gamma)
        )
        grey = from_linear[(to_linear[rgb] @ _GREY_WEIGHTS + (1 << 14)) >> 15]
        grey = np.where((rgb == rgb[..., :1]).all(axis=-1), rgb[..., 0], grey)
    return grey.astype(rgb.dtype)[..., None]
