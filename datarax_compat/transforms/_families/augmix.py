"""AugMix, the member of the AutoAugment family that blends several chains of operations."""

from typing import Any

from PIL import Image

import native
from datarax_compat._chains import Kind
from datarax_compat._random import stream
from datarax_compat.transforms import functional as F
from datarax_compat.transforms._families import checks
from datarax_compat.transforms._families.policies import Augmenting
from datarax_compat.transforms._ops.interpolation import Interpolation
from datarax_compat.transforms._ops.values import array_of, tensor_like
from datarax_compat.transforms.functional import InterpolationMode
from datarax_compat.tv_tensors import Video

_BINS = 10
BASIC_OPERATIONS = 9
"""Without `all_ops`, only so many are in use."""


class AugMixBody(Augmenting):
    _space = "AugMix"
    _shown = (
        "severity={severity}, mixture_width={mixture_width}, chain_depth={chain_depth}, alpha={alpha}, "
        "all_ops={all_ops}, interpolation={interpolation}, fill={fill}"
    )

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Any = None,
    ) -> None:
        super().__init__(interpolation, fill)
        self.severity = checks.within("severity", severity, 1, _BINS)
        self.mixture_width = checks.within("mixture_width", mixture_width, 1)
        self.chain_depth = chain_depth
        self.alpha = checks.positive("alpha", alpha)
        self.all_ops = all_ops

    def _augment(self, image: Any) -> Any:
        """Each image or video of a batch gets its own weights."""
        if isinstance(image, Image.Image):
            return F.to_pil_image(self._augment(F.pil_to_tensor(image)))
        table, draws, pixels = self._table(image, _BINS), stream(), array_of(image)
        axes = 5 if isinstance(image, Video) else 4
        batch = pixels.reshape((1,) * (axes - pixels.ndim) + pixels.shape)
        column = (len(batch),) + (1,) * (batch.ndim - 1)
        kept, mixed = draws.dirichlet([[self.alpha] * 2] * len(batch)).T
        weights = draws.dirichlet([[self.alpha] * self.mixture_width] * len(batch)).T * mixed
        total = kept.reshape(column) * batch
        for weight in weights:
            chain = image
            for _ in range(self.chain_depth if self.chain_depth > 0 else draws.randint(1, 4)):
                chain = self._random_step(chain, table, range(self.severity))
            total = total + weight.reshape(column) * array_of(chain)
        return tensor_like(total.reshape(pixels.shape).astype(pixels.dtype), image)

    def _operator(self, kind: Kind) -> native.Operator:
        settings = self.severity, self.mixture_width, self.chain_depth, self.alpha, self.all_ops
        return native.AugMix(*settings, **self._sampling(kind))


class AugMix(AugMixBody):
    """Blend the image with `mixture_width` chains of random operations on it. A tensor must be uint8.

    Args:
        severity: how many of the 10 bins of magnitudes are in use.
        chain_depth: the operations in a chain. Below 1, each chain draws 1 to 3.
        alpha: the concentration of the Dirichlet distributions that the weights come from.
        all_ops: also use brightness, saturation, contrast and sharpness.
    """

    _needs_uint8 = True

    def _augmentation_space(self, num_bins: int, image_size: tuple[int, int]) -> dict[str, tuple[Any, bool]]:
        space = super()._augmentation_space(num_bins, image_size)
        return space if self.all_ops else dict(list(space.items())[:BASIC_OPERATIONS])

    def forward(self, orig_img: Any) -> Any:
        return self._augment(orig_img)
