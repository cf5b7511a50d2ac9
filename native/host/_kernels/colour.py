"""Changes of colour in packed RGB bytes, with Pillow's results.

The arithmetic is float32, which holds each integer here exactly, and in which LLVM vectorises division.
"""

import numpy as np

from . import jobs
from .language import Span, inlined, kernel

_F = np.float32
Float = np.float32


@inlined
def _channels(pixels: Span, at: int) -> tuple[Float, Float, Float]:
    return _F(pixels[3 * at]), _F(pixels[3 * at + 1]), _F(pixels[3 * at + 2])


@inlined
def _whole(value: Float) -> Float:
    """A value of 0 or more, rounded down."""
    return _F(np.int32(value))


@inlined
def _luma(red: Float, green: Float, blue: Float) -> Float:
    return _whole((red * _F(19595) + green * _F(38470) + blue * _F(7471) + _F(2**15)) * _F(2**-16))


@inlined
def _clamped(value: Float, most: int) -> Float:
    value = value if value > _F(0) else _F(0)
    return value if value < _F(most) else _F(most)


@inlined
def _blend(base: Float, level: Float, factor: Float) -> np.int32:
    return np.int32(_clamped(base + factor * (level - base), 255))


@kernel
def _scale_from(source: Span, target: Span, base: Float, factor: Float) -> None:
    for at in range(len(source)):
        target[at] = _blend(base, _F(source[at]), factor)


@kernel
def _mean_luma(source: Span) -> int:
    """Rounded half up."""
    count, total = len(source) // 3, 0
    for at in range(count):
        red, green, blue = _channels(source, at)
        total += int(np.int32(_luma(red, green, blue)))
    return (2 * total + count) // (2 * count)


@kernel
def _saturate(source: Span, target: Span, factor: Float) -> None:
    for at in range(len(source) // 3):
        red, green, blue = _channels(source, at)
        grey = _luma(red, green, blue)
        target[3 * at] = _blend(grey, red, factor)
        target[3 * at + 1] = _blend(grey, green, factor)
        target[3 * at + 2] = _blend(grey, blue, factor)


@inlined
def _dimmed(value: Float, slope: Float, dimming: Float) -> np.int32:
    return np.int32(value - _whole(slope * _clamped(dimming, 85) + _F(0.5)))


@kernel
def _turn_hue(source: Span, target: Span, steps: int, short_hues: Span) -> None:
    """The round trip through 8-bit HSV that `native.kernels.adjust_hue` explains."""
    first, second, third, fourth = short_hues[0], short_hues[1], short_hues[2], short_hues[3]
    for at in range(len(source) // 3):
        red, green, blue = _channels(source, at)
        high, low = (red, green) if red > green else (green, red)
        value, least = high if high > blue else blue, low if low < blue else blue
        chroma = value - least
        arc = _F(2) * chroma + blue - red if green == value else _F(4) * chroma + red - green
        arc = green - blue if red == value else arc
        arc = arc + _F(6) * chroma if arc < _F(0) else arc
        saturation = _whole(_F(255) * chroma / (value if value > _F(1) else _F(1)))
        span = _F(2) * (chroma if chroma > _F(1) else _F(1))
        hue = np.int32(_F(85) * arc / span)
        word = (first if hue < 64 else second) if hue < 128 else (third if hue < 192 else fourth)
        is_tie = _F(hue) * span == _F(85) * arc
        half_steps = _F(np.int32(2 * (hue + steps - (is_tie & word >> (hue & 63)) & 255)))
        slope = value * saturation * _F(1 / (255 * 85))
        target[3 * at] = _dimmed(value, slope, _F(170) - abs(half_steps - _F(255)))
        target[3 * at + 1] = _dimmed(value, slope, abs(half_steps - _F(170)) - _F(85))
        target[3 * at + 2] = _dimmed(value, slope, abs(half_steps - _F(340)) - _F(85))


@inlined
def change_colour(kind: int, source: Span, target: Span, amount: int, short_hues: Span) -> None:
    """`amount` is the steps of hue, or else the bits of a float32 factor."""
    factor = np.int32(amount).view(np.float32)
    if kind == jobs.HUE:
        _turn_hue(source, target, amount, short_hues)
    elif kind == jobs.SATURATION:
        _saturate(source, target, factor)
    else:
        _scale_from(source, target, _F(_mean_luma(source) if kind == jobs.CONTRAST else 0), factor)
