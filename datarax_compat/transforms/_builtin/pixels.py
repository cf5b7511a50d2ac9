"""Erasing, and linear maps of a whole image."""

from collections.abc import Sequence
from numbers import Number
from typing import Any

import jax
import numpy as np

import native
from datarax_compat._chains import TENSORS, BuiltinTransform, Kind
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, as_numpy, numpy_dtype
from datarax_compat.transforms._builtin.crops import draw_position
from datarax_compat.transforms._builtin.resizes import draw_sides
from datarax_compat.transforms._core import checks
from datarax_compat.transforms._core.base import RandomApplyBaseV1
from datarax_compat.transforms._core.dispatch import dispatched
from datarax_compat.transforms._core.samples import query_chw
from datarax_compat.transforms._core.transform import (
    RandomApplyBaseV2,
    Transform,
    refuse_pil,
    warn_if_annotation,
)
from datarax_compat.transforms._core.values import (
    Value,
    array_of,
    is_pure_tensor,
    is_tensor,
    on_pixels,
    refuse_palette,
    tensor_like,
    to_python,
    write_in_place,
)
from datarax_compat.tv_tensors import Image, Video
from native import functional
from native.functional import Planes
from native.kernels import standard_promotion


@dispatched()
def erase(inpt: Value, i: int, j: int, h: int, w: int, v: Value, inplace: bool = False) -> Value:
    """Fill `h` rows and `w` columns from row `i` and column `j` with `v`, which broadcasts to them."""
    value = array_of(v) if is_tensor(v) else v
    if isinstance(value, jax.Array) and not isinstance(inpt, jax.Array):
        value = np.asarray(value)
    result = on_pixels(functional.erase, refuse_palette(inpt), *to_python((i, j, h, w)), value)
    return write_in_place(inpt, result) if inplace else result


def erase_v1(img: Value, i: int, j: int, h: int, w: int, v: Value, inplace: bool = False) -> Value:
    """Fill `h` rows and `w` columns of a tensor, from row `i` and column `j`, with `v`."""
    if not is_tensor(img):
        array_of(img, "img")
    return erase(img, i, j, h, w, v, inplace)


def erase_values(value: Any) -> list[float] | None:
    """One value or one for each channel, or None for noise."""
    return None if value is None or isinstance(value, str) else [float(item) for item in np.ravel(value)]


def check_erase_values(values: Sequence[float] | None, channels: int) -> None:
    if values is not None and len(values) not in (1, channels):
        raise ValueError(
            f"value has {len(values)} numbers, but the image has {channels} channel(s). "
            "Give one, or one for each channel."
        )


def draw_patch(
    shape: Sequence[int], scale: Sequence[float], ratio: Sequence[float], values: Sequence[float] | None
) -> tuple[int, int, int, int, Tensor] | None:
    """(top, left, height, width, value) in an image of shape (C, H, W), or None if no try fits."""
    channels, rows, columns = shape
    for height, width in draw_sides(rows * columns, scale, ratio):
        if height < rows and width < columns:
            if values is None:
                patch = stream().normal((channels, height, width))
            else:
                patch = np.array(values, np.float32).reshape(-1, 1, 1)
            return *draw_position(rows, columns, height, width), Tensor._wrap(patch)
    return None


def _shape_of(transform: BuiltinTransform, img: Any) -> Sequence[int]:
    if not hasattr(img, "shape"):
        # torchvision's type for this mistake.
        raise AttributeError(
            f"{type(transform).__name__} takes a tensor, but got {type(img).__name__}. Put it after ToTensor."
        )
    return img.shape


class _RandomErasing(BuiltinTransform):
    """With probability `p`, overwrite a random window. v1 takes tensors only.

    Args:
        scale: the range of the window's share of the area.
        ratio: the range of its height over its width.
        value: a number, one for each channel, or "random" for normal noise.
    """

    _repr_format = "p={p}, scale={scale}, ratio={ratio}, value={value}, inplace={inplace}"

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
    ) -> None:
        self.p = checks.within("p", p, 0, 1)
        is_random = isinstance(value, str) and value == "random"
        if not (is_random or isinstance(value, Number | tuple | list)):
            error = ValueError if isinstance(value, str) else TypeError
            raise error(f"value must be a number, one for each channel, or 'random', but got {value!r}.")
        checks.window_ranges(scale, ratio)
        if scale[0] < 0 or scale[1] > 1:
            raise ValueError(f"scale is a range of shares of the area, from 0 to 1, but got {scale!r}.")
        self.scale = scale
        self.ratio = ratio
        self.value: Any = value
        self.inplace = inplace

    @staticmethod
    def get_params(
        img: Any, scale: Sequence[float], ratio: Sequence[float], value: Sequence[float] | None = None
    ) -> tuple[int, int, int, int, Any]:
        """Draw `erase`'s (top, left, height, width, value). A `value` of None draws normal noise.

        Where ten tries don't fit, the window is the whole image and the value is the image itself.
        """
        shape = img.shape[-3:]
        return draw_patch(shape, scale, ratio, value) or (0, 0, shape[1], shape[2], img)

    def _operator(self, kind: Kind) -> native.Operator:
        values = erase_values(self.value)
        return native.RandomErasing(self.p, self.scale, self.ratio, "random" if values is None else values)


class RandomErasingV1(_RandomErasing, RandomApplyBaseV1):
    _takes = TENSORS

    def forward(self, img: Any) -> Any:
        if not self._applies():
            return img
        values = erase_values(self.value)
        check_erase_values(values, _shape_of(self, img)[-3])
        patch = self.get_params(img, scale=self.scale, ratio=self.ratio, value=values)
        return erase_v1(img, *patch, self.inplace)


class RandomErasingV2(_RandomErasing, RandomApplyBaseV2):
    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0.0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p, scale, ratio, value, inplace)
        self.value = erase_values(value)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        shape = query_chw(flat_inputs)
        check_erase_values(self.value, shape[0])
        patch = draw_patch(shape, self.scale, self.ratio, self.value) or (0, 0, *shape[1:], None)
        return dict(zip("ijhwv", patch, strict=True))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if params["v"] is None:
            return inpt
        warn_if_annotation(self, inpt)
        return self._call_kernel(erase, inpt, **params, inplace=self.inplace)


class _LinearTransformation(BuiltinTransform):
    """`(x - mean_vector) @ transformation_matrix`, where `x` is a `(C, H, W)` tensor, flattened."""

    _takes = TENSORS

    def __init__(self, transformation_matrix: Any, mean_vector: Any) -> None:
        matrix = array_of(transformation_matrix, "transformation_matrix")
        mean = array_of(mean_vector, "mean_vector")
        if matrix.ndim != 2 or not matrix.shape[0] == matrix.shape[1] == len(mean):
            raise ValueError(
                "transformation_matrix must be (D, D) and mean_vector (D,), but they are "
                f"{matrix.shape} and {mean.shape}."
            )
        if numpy_dtype(matrix.dtype) != numpy_dtype(mean.dtype):
            raise ValueError(
                f"The matrix and the mean must share a dtype, but have {matrix.dtype} and {mean.dtype}."
            )
        self.transformation_matrix = transformation_matrix
        self.mean_vector = mean_vector

    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return as_numpy(self.transformation_matrix), as_numpy(self.mean_vector)

    def _project(self, tensor: Any) -> Any:
        with standard_promotion():
            projected = functional.linear_transform(Planes(array_of(tensor)), *self._arrays())
        return tensor_like(projected.data, tensor)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.LinearTransformation(*self._arrays())


class LinearTransformationV1(_LinearTransformation):
    def forward(self, tensor: Any) -> Any:
        _shape_of(self, tensor)
        return self._project(tensor)

    def extra_repr(self) -> str:
        matrix, mean = self._arrays()
        return f"transformation_matrix={matrix.tolist()}, mean_vector={mean.tolist()}"


class LinearTransformationV2(_LinearTransformation, Transform):
    _transformed_types = (Image, Video, is_pure_tensor)

    def check_inputs(self, sample: Any) -> None:
        refuse_pil(self, sample)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._project(inpt)
