"""Changes that map each level to another. An argument may be traced where the image is an array."""

from PIL import Image, ImageOps

from native import kernels
from native.functional._planes import Picture, Planes, either
from native.kernels import Scalar

__all__ = ["adjust_gamma", "autocontrast", "equalize", "invert", "posterize", "solarize"]


def invert(image: Picture) -> Picture:
    """The negative: white minus each level."""
    return image.replace(kernels.invert(image.data)) if isinstance(image, Planes) else ImageOps.invert(image)


def posterize(image: Picture, bits: Scalar) -> Picture:
    """Keep the highest `bits` bits of each level, from 0 to 8."""
    if isinstance(image, Planes):
        return image.replace(kernels.posterize(image.data, bits))
    return ImageOps.posterize(image, bits.item() if hasattr(bits, "item") else bits)


def solarize(image: Picture, threshold: Scalar) -> Picture:
    """Invert the levels at or above `threshold`, which is on the image's scale."""
    return either(
        image,
        lambda pil: ImageOps.solarize(pil, threshold),
        lambda data, pillow: kernels.solarize(data, threshold, pillow=pillow),
        threshold,
    )


def autocontrast(image: Picture) -> Picture:
    """Stretch each channel to span black to white."""
    return either(
        image, ImageOps.autocontrast, lambda data, pillow: kernels.autocontrast(data, pillow=pillow)
    )


def equalize(image: Picture) -> Picture:
    """Flatten the histogram of each channel."""
    return either(image, ImageOps.equalize, lambda data, _: kernels.equalize(data))


def adjust_gamma(image: Picture, gamma: Scalar, gain: Scalar = 1.0) -> Picture:
    """`gain * level**gamma` on the scale [0, 1]. A gamma above 1 darkens."""

    def on_pillow(pil: Image.Image) -> Image.Image:
        if gamma < 0:
            raise ValueError(
                f"gamma must be 0 or more, but got {gamma}. A value of 1 keeps the image as it is."
            )
        table = [int(255.999 * float(gain) * (level / 255) ** float(gamma)) for level in range(256)]
        return pil.convert("RGB").point(table * 3).convert(pil.mode)

    return either(image, on_pillow, lambda data, _: kernels.adjust_gamma(data, gamma, gain), gamma, gain)
