"""Operators that change an image's dtype, range, arithmetic or layout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from flax import nnx
from PIL import Image
from typing_extensions import Unpack

from native import functional as F
from native._core import checks
from native._core.fields import Blend, is_wrapped
from native._core.image_operator import ImageOperator, Options, Params, Role
from native._core.modes import Mode
from native._operators import arguments
from native.functional import Picture, Planes
from native.functional._planes import planes_of
from native.kernels import Array
from native.kernels._checks import is_float


class _Conversion(ImageOperator):
    """The base of the cheap operators that draw nothing."""

    _random = False
    _cheap = True


class Identity(_Conversion):
    """Change nothing: the idle branch of a choice."""

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        return value

    def _writes(self) -> frozenset[Any]:
        return frozenset()


class ToTensor(_Conversion):
    """Scale uint8 to float32 in [0, 1]. Other dtypes, and the layout, stay as they are."""

    def _read_blend(self, blend: Blend) -> Any:
        return blend.scaled()

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.to_tensor(image)


class PILToTensor(_Conversion):
    """Keep the values, and give the later steps of this chain torchvision's tensor arithmetic.

    A uint8 image otherwise gets the pixels that Pillow would give.
    """

    _keeps_levels = True

    def _run_on_blend(self, name: str, value: Mapping[str, Any], params: Any, mode: Mode) -> Any:
        return super()._run_on_blend(name, {**value, name: Blend(value[name].image, False)}, params, mode)

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.as_tensor(image)


class ToPILImage(_Conversion):
    """Turn floats in [0, 1] to uint8, and give the later steps of this chain Pillow's arithmetic."""

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.as_pillow(image) if isinstance(image, Planes) else image


class ConvertImageDtype(_Conversion):
    """Change the dtype and scale the values with it: floats span [0, 1], and integers 0 to their maximum."""

    def __init__(self, dtype: Any, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.dtype = np.dtype(dtype)

    def _read_blend(self, blend: Blend) -> Any:
        return blend.scaled() if is_float(self.dtype) else super()._read_blend(blend)

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.convert_dtype(F.as_tensor(image), self.dtype)


class ToDtype(_Conversion):
    """Change the dtype. With `scale`, images are scaled as by `ConvertImageDtype`.

    `dtype` is that of images, or a dict from roles to dtypes, such as {"image": float32, "mask": int32}.
    """

    def __init__(self, dtype: Any, scale: bool = False, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        given = dtype if isinstance(dtype, Mapping) else {Role.IMAGE: dtype}
        if None in given.values():
            raise TypeError(f"dtype must be a dtype, or a dict from roles to dtypes, but got {dtype!r}.")
        roles = [str(role) for role in Role if role is not Role.OTHER]
        self.dtypes = tuple(
            (checks.one_of("A role", role, roles), np.dtype(to)) for role, to in given.items()
        )
        self.scale = bool(scale)
        self._keeps_levels = Role.IMAGE not in dict(self.dtypes)

    def _read_blend(self, blend: Blend) -> Any:
        if not is_float(dict(self.dtypes)[Role.IMAGE]):
            return super()._read_blend(blend)
        return blend.scaled() if self.scale else blend.image

    def _image(self, image: Picture, params: Params) -> Picture:
        if (dtype := dict(self.dtypes).get(Role.IMAGE)) is None:
            return image
        planes = F.as_tensor(image)
        if self.scale:
            return F.convert_dtype(planes, dtype, v2=True)
        return planes.replace(planes.data.astype(dtype))

    def _other(self, name: str, role: Role, sample: Mapping[str, Any], params: Params) -> Any:
        value = sample[name]
        if (dtype := dict(self.dtypes).get(role)) is None:
            return value
        if not isinstance(value, Planes | Image.Image):
            return value.astype(dtype)
        planes = planes_of(value)
        return planes.replace(planes.data.astype(dtype))

    def _writes(self) -> frozenset[Any]:
        return frozenset(name for name, role in self.roles if role in dict(self.dtypes))


class LinearTransformation(ImageOperator):
    """`(x - mean_vector) @ transformation_matrix`, where `x` is the image flattened as (C, H, W)."""

    _random = False

    def __init__(self, transformation_matrix: Array, mean_vector: Array, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        matrix, mean = np.array(transformation_matrix), np.array(mean_vector)
        if mean.ndim != 1 or matrix.shape != mean.shape * 2 or matrix.dtype != mean.dtype:
            raise ValueError(
                "transformation_matrix must be (D, D) and mean_vector (D,), of one dtype, but they are "
                f"{matrix.dtype}{list(matrix.shape)} and {mean.dtype}{list(mean.shape)}."
            )
        self.transformation_matrix = nnx.data(matrix)
        self.mean_vector = nnx.data(mean)

    def _read_blend(self, blend: Blend) -> Any:
        return blend.image

    def _image(self, image: Picture, params: Params) -> Picture:
        return F.linear_transform(image, self.transformation_matrix, self.mean_vector)


class Normalize(_Conversion):
    """`(image - mean) / std` for a float image, with one value or one for each channel.

    It also takes a table `(N, F)` or a series `(N, T, F)`, with one value or one for each column. A table's
    integers become float32.

    >>> Normalize([1, 10], [1, 5], field="x")({"x": np.array([[2, 20]])})["x"].tolist()
    [[1.0, 2.0]]
    """

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        self.mean = checks.numbers("mean", mean)
        self.std = checks.numbers("std", std)
        if 0 in self.std:
            raise ValueError(f"Normalize would divide by zero: std is {std!r}.")

    def _run(self, value: Any, params: Any, mode: Mode) -> Any:
        values = value.get(self.field) if isinstance(value, Mapping) else None
        if values is None or is_wrapped(values) or not hasattr(values, "shape"):
            return super()._run(value, params, mode)
        shape = values.shape[mode.batched :]
        is_series = len(shape) == 2 and is_float(values.dtype) and shape[1] in self._counts() - {1}
        if len(shape) >= 2 and not is_series:
            return super()._run(value, params, mode)
        tables = [name for name, role in self.roles if role is Role.IMAGE and name in value]
        return {**value, **{name: self._table(name, value[name], mode) for name in tables}}

    def _read_blend(self, blend: Blend) -> Any:
        return blend.image

    def _table(self, name: str, values: Array, mode: Mode) -> Array:
        has_columns = values.ndim > mode.batched
        self._check_count(values.shape[-1] if has_columns else 1, repr(name), "column")
        dtype = values.dtype if is_float(values.dtype) else np.float32
        mean, std = (np.array(numbers, dtype).squeeze() for numbers in (self.mean, self.std))
        return (values.astype(dtype) - mean) / std

    def _counts(self) -> set[int]:
        return {len(self.mean), len(self.std)}

    def _check_count(self, count: int, holder: str, unit: str) -> None:
        if not self._counts() <= {1, count}:
            raise RuntimeError(
                f"Normalize has {len(self.mean)} means and {len(self.std)} stds, but {holder} has "
                f"{count} {unit}(s). Give one value, or one for each {unit}."
            )

    def _image(self, image: Picture, params: Params) -> Picture:
        self._check_count(F.channels_of(image), "the image", "channel")
        planes = F.as_tensor(image)
        if not is_float(planes.dtype):
            raise TypeError(
                f"Normalize needs a float image, but got {planes.dtype}. Convert it first, with "
                f"{arguments.way_to_floats(planes.dtype)}."
            )
        return F.normalize(planes, self.mean, self.std)


class ChannelsFirst(_Conversion):
    """Give images as `(N, C, H, W)`. Put it last: a batch that enters an operator is always channels-last."""

    _keeps_levels = True

    def _image(self, image: Picture, params: Params) -> Picture:
        planes = image if isinstance(image, Planes) else F.as_tensor(image)
        return Planes(planes.data, planes.pillow, "CHW")
