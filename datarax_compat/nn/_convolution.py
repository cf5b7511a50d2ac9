"""Convolution with a fixed kernel, as blurs and edge filters use."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from datarax_compat._tensor.arguments import array_of
from datarax_compat._tensor.core import Tensor, wrap
from datarax_compat._tensor.dtypes import widened


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates `(N, C, H, W)` or `(C, H, W)` with `(O, C / groups, h, w)`, which gives O channels.

    `padding` is a number of zeros for each side, "valid" or "same". It runs on the host, and suits small
    kernels over few channels.
    """
    image, kernel = array_of(input), array_of(weight)
    shift = np.zeros(kernel.shape[:1], kernel.dtype) if bias is None else array_of(bias)
    _check(image, kernel, shift, groups)
    steps, gaps = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    spans = [gap * (size - 1) + 1 for gap, size in zip(gaps, kernel.shape[2:], strict=True)]
    padded = np.pad(widened(image), [(0, 0)] * (image.ndim - 2) + _widths(padding, spans, steps))
    if any(span > size for span, size in zip(spans, padded.shape[-2:], strict=True)):
        raise RuntimeError(f"The kernel covers {spans}, more than the padded image's {padded.shape[-2:]}.")
    grouped = padded.reshape(*image.shape[:-3], groups, kernel.shape[1], *padded.shape[-2:])
    windows = np.lib.stride_tricks.sliding_window_view(grouped, tuple(spans), axis=(-2, -1))
    windows = windows[..., :: steps[0], :: steps[1], :: gaps[0], :: gaps[1]]
    taps = widened(kernel).reshape(groups, -1, *kernel.shape[1:])
    # A tap at a time, since all of the windows together would take h * w times the image's memory.
    total = sum(
        np.einsum("...gchw,goc->...gohw", windows[..., row, column], taps[..., row, column])
        for row, column in np.ndindex(kernel.shape[2:])
    )
    result = np.reshape(total, (*image.shape[:-3], len(kernel), *windows.shape[-4:-2]))
    return wrap(np.asarray(result + widened(shift)[:, None, None], image.dtype, order="C"))


def _check(image: np.ndarray, kernel: np.ndarray, shift: np.ndarray, groups: int) -> None:
    if image.ndim not in (3, 4) or kernel.ndim != 4 or not kernel.size or shift.shape != kernel.shape[:1]:
        raise RuntimeError(
            "conv2d takes (N, C, H, W) or (C, H, W), a weight of (O, C / groups, h, w) and a bias of (O,), "
            f"but got {image.shape}, {kernel.shape} and {shift.shape}."
        )
    if groups < 1 or len(kernel) % groups or image.shape[-3] != groups * kernel.shape[1]:
        raise RuntimeError(
            f"A weight of {kernel.shape} in {groups} groups doesn't fit an input of {image.shape}."
        )
    if not image.dtype == kernel.dtype == shift.dtype or image.dtype == bool:
        raise RuntimeError(
            f"conv2d needs one dtype, but got {image.dtype}, {kernel.dtype} and {shift.dtype}."
        )


def _pair(name: str, value: int | Sequence[int], least: int) -> list[int]:
    values = np.ravel(value)
    if values.dtype.kind not in "iu" or len(values) not in (1, 2) or values.min() < least:
        raise RuntimeError(f"{name} must be one or two integers of at least {least}, but got {value!r}.")
    return [int(values[0]), int(values[-1])]


def _widths(padding: int | Sequence[int] | str, spans: list[int], steps: list[int]) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return [(width, width) for width in _pair("padding", padding, 0)]
    if padding == "valid":
        return [(0, 0), (0, 0)]
    if padding != "same" or steps != [1, 1]:
        raise RuntimeError(f"padding may be 'valid', or 'same' with a stride of 1, but got {padding!r}.")
    return [((span - 1) // 2, span // 2) for span in spans]
