"""The choice of a video's frames."""

from typing import Any

import numpy as np

import native
from datarax_compat._chains import Kind
from datarax_compat._tensor import Tensor, as_numpy, pending_of
from datarax_compat._tensor.creation import linspace
from datarax_compat.transforms._core import checks
from datarax_compat.transforms._core.dispatch import dispatched
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import Value, array_of, tensor_like
from datarax_compat.tv_tensors import Video, wrap
from native._pipeline.pending import PendingBatch


@dispatched(types=(Tensor, Video))
def get_num_frames(inpt: Value) -> int:
    """The T of a video `(..., T, C, H, W)`."""
    if inpt.ndim < 4:
        raise IndexError(f"A video has the shape (..., T, C, H, W), but got {tuple(inpt.shape)}.")
    return inpt.shape[-4]


@dispatched(types=(Tensor, Video))
def uniform_temporal_subsample(inpt: Value, num_samples: int) -> Value:
    """Evenly spaced frames of a video `(..., T, C, H, W)`, from the first to the last. Some may repeat."""
    frames = as_numpy(linspace(0, get_num_frames(inpt) - 1, num_samples)).astype(np.int32)
    if type(video := pending_of(inpt)) is PendingBatch and (kept := video.taken(frames.tolist())) is not None:
        return wrap(Tensor._wrap(kept), like=inpt)
    return tensor_like(array_of(inpt).take(frames, axis=-4), inpt)


class UniformTemporalSubsample(Transform):
    """Keep `num_samples` evenly spaced frames of each `(..., T, C, H, W)` video."""

    _transformed_types = (Tensor,)
    _batch_op_reason = "it takes a video"

    def __init__(self, num_samples: int) -> None:
        if not checks.is_integer(num_samples):
            raise TypeError(f"num_samples must be an integer, but got {num_samples!r}.")
        self.num_samples = num_samples

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._call_kernel(uniform_temporal_subsample, inpt, self.num_samples)

    def _operator(self, kind: Kind) -> native.Operator:
        return native.UniformTemporalSubsample(self.num_samples)
