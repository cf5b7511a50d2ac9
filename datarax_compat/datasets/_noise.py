"""The bytes that torch makes of `randn(count) * 255`, to the last one.

NumPy's logarithm and sine differ from torch's in the last bit, which moves about one value in a million
across a whole number. Values that close to one are worked out again as torch does on x86: by the Cephes
library's polynomials, in float32, with fused multiply-adds.
"""

import math

import numpy as np

from datarax_compat._random import Stream

_BLOCK = 16
_CLOSE = 2e-3
_LOG = (
    7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1, -1.2420140846e-1, 1.4249322787e-1,
    -1.6668057665e-1, 2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1,
)  # fmt: skip
_COSINE = (2.443315711809948e-5, -1.388731625493765e-3, 4.166664568298827e-2)
_SINE = (-1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1)
# Constants in parts, so that each part's multiples are exact.
_LOG_2 = (0.693359375, -2.12194440e-4)
_QUARTER_PI = (0.78515625, 2.4187564849853515625e-4, 3.77489497744594108e-8)


def noise_bytes(stream: Stream, count: int) -> np.ndarray:
    """Takes from `stream` what `stream.normal(count)` would."""
    if count < _BLOCK:
        values = stream.normal(count) * 255
    else:
        values = stream.uniforms(count)
        whole = count - count % _BLOCK
        values[:whole] = _scaled_normals(values[:whole])
        if whole < count:
            values[-_BLOCK:] = _scaled_normals(stream.uniforms(_BLOCK))
    # The values wrap around. By way of int32, they do so on every processor.
    return values.astype(np.int32).astype(np.uint8)


def _scaled_normals(uniforms: np.ndarray) -> np.ndarray:
    blocks = uniforms.reshape(-1, 2, _BLOCK // 2)
    sizes, angles = 1 - blocks[:, 0], math.tau * blocks[:, 1]
    values = np.stack([np.cos(angles), np.sin(angles)], axis=1) * np.sqrt(-2 * np.log(sizes))[:, None] * 255
    block, half, lane = np.unravel_index(np.flatnonzero(abs(values - values.round()) < _CLOSE), values.shape)
    if block.size:
        wave = _cosine(angles[block, lane], quarters_back=half)
        values[block, half, lane] = np.sqrt(-2 * _log(sizes[block, lane])) * wave * 255
    return values.ravel()


def _fused(a: np.ndarray, b: np.ndarray | float, c: np.ndarray | float) -> np.ndarray:
    return (a.astype(np.float64) * np.float32(b) + np.float32(c)).astype(np.float32)


def _polynomial(x: np.ndarray, coefficients: tuple[float, ...]) -> np.ndarray:
    total = np.zeros_like(x)
    for coefficient in coefficients:
        total = _fused(total, x, coefficient)
    return total


def _log(value: np.ndarray) -> np.ndarray:
    fraction, exponent = np.frexp(value)
    small = fraction < math.sqrt(0.5)
    x, power = fraction - 1 + fraction * small, (exponent - small).astype(np.float32)
    tail = _fused(_polynomial(x, _LOG) * x, x * x, power * _LOG_2[1])
    return _fused(power, _LOG_2[0], x + _fused(x * x, -0.5, tail))


def _cosine(x: np.ndarray, quarters_back: np.ndarray) -> np.ndarray:
    """One quarter turn back gives the sine."""
    quarters = ((x * (4 / math.pi)).astype(np.int32) + 1) // 2
    for part in _QUARTER_PI:
        x = _fused(2 * quarters, -part, x)
    square = x * x
    cosine = _fused(_polynomial(square, _COSINE) * square, square, square * -0.5) + 1
    sine = _fused(_polynomial(square, _SINE) * square, x, x)
    return np.choose((quarters - quarters_back) % 4, [cosine, -sine, -cosine, sine])
