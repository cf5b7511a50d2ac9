"""Transforms that overwrite, disturb or recombine an image's values, or pick a video's frames."""

from collections.abc import Sequence
from typing import Any

import native
from datarax_compat._chains import TENSORS, Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families import pixels as bodies
from datarax_compat.transforms.v2 import functional as F
from datarax_compat.transforms.v2._conversions import refuse_pil
from datarax_compat.transforms.v2._transform import Transform, _RandomApplyTransform, warn_if_left_behind
from datarax_compat.transforms.v2._utils import is_pure_tensor, query_chw
from datarax_compat.tv_tensors import Image, Video


class RandomErasing(_RandomApplyTransform, bodies.RandomErasingBody):
    """With probability `p`, overwrite a random window. v1's `RandomErasing` describes the arguments."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0.0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p, scale, ratio, value, inplace)
        self.value = bodies.erase_values(value)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        shape = query_chw(flat_inputs)
        bodies.check_erase_values(self.value, shape[0])
        patch = bodies.draw_patch(shape, self.scale, self.ratio, self.value) or (0, 0, *shape[1:], None)
        return dict(zip("ijhwv", patch, strict=True))

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if params["v"] is None:
            return inpt
        warn_if_left_behind(self, inpt)
        return self._call_kernel(F.erase, inpt, **params, inplace=self.inplace)


class LinearTransformation(Transform, bodies.LinearTransformationBody):
    """`(x - mean_vector) @ transformation_matrix`, where `x` is a `(C, H, W)` tensor, flattened."""

    _transformed_types = (Image, Video, is_pure_tensor)

    def check_inputs(self, sample: Any) -> None:
        refuse_pil(self, sample)

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._project(inpt)


class GaussianNoise(Transform):
    """Add normal noise to float or uint8 tensors. For both, 1 stands for white, where `clip` stops."""

    _takes = TENSORS

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        self.mean = checks.number("mean", mean)
        self.sigma = checks.within("sigma", sigma, 0)
        self.clip = clip

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.gaussian_noise, inpt, mean=self.mean, sigma=self.sigma, clip=self.clip)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.GaussianNoise(self.mean, self.sigma, self.clip)


class JPEG(Transform):
    """Compress and decompress uint8 images, at a quality from 1 to 100: fixed, or drawn from a range."""

    def __init__(self, quality: int | Sequence[int]) -> None:
        ends = [quality] * 2 if type(quality) is int else checks.sequence("quality", quality, 2)
        if not (all(isinstance(end, int) for end in ends) and 1 <= ends[0] <= ends[1] <= 100):
            raise ValueError(
                f"quality must be an integer from 1 to 100, or (low, high), but got {quality!r}."
            )
        self.quality = ends

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"quality": stream().randint(self.quality[0], self.quality[1] + 1)}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.jpeg, inpt, quality=params["quality"])

    def _operator(self, kind: Kind) -> native.Operator:
        raise Untraceable("the JPEG codec runs on the host")


class UniformTemporalSubsample(Transform):
    """Keep `num_samples` evenly spaced frames of each `(..., T, C, H, W)` video."""

    _transformed_types = (Tensor,)
    _beyond_one_image = "it takes a video"

    def __init__(self, num_samples: int) -> None:
        if not checks.is_integer(num_samples):
            raise TypeError(f"num_samples must be an integer, but got {num_samples!r}.")
        self.num_samples = num_samples

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(F.uniform_temporal_subsample, inpt, self.num_samples)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.UniformTemporalSubsample(self.num_samples)
