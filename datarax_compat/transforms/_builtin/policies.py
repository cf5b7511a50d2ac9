"""The AutoAugment family. v1 and v2 have the same operations, but draw their signs differently."""

import enum
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np
import PIL.Image

import native
from datarax_compat._chains import BuiltinTransform, Kind, Untraceable
from datarax_compat._random import stream
from datarax_compat._tensor import Tensor, as_numpy
from datarax_compat.transforms._builtin.conversions import pil_to_tensor, to_pil_image
from datarax_compat.transforms._builtin.tone import equalize_v1, posterize_v1, solarize_v1
from datarax_compat.transforms._core import arguments, checks
from datarax_compat.transforms._core.interpolation import Interpolation, InterpolationMode, interpolation_name
from datarax_compat.transforms._core.samples import (
    ANNOTATIONS,
    IMAGES,
    check_type,
    flatten,
    sample_of,
    unflatten,
)
from datarax_compat.transforms._core.shapes import get_dimensions, get_size
from datarax_compat.transforms._core.transform import Transform
from datarax_compat.transforms._core.values import array_of, on_pixels, tensor_like
from datarax_compat.tv_tensors import Video
from native.functional import AUGMENT_POLICIES, augment, augment_magnitudes
from native.kernels import standard_promotion

Table: TypeAlias = Mapping[str, tuple[Callable[[], Any], bool]]
"""For each operation: what gives its magnitudes, or None, and whether they are negated half of the time."""
Space: TypeAlias = dict[str, tuple[Callable[[int, int, int], Tensor | None], bool]]
_AUGMIX_BINS = 10
_BASIC_OPS = 9
"""Without `all_ops`, AugMix uses only so many."""


class AutoAugmentPolicy(enum.Enum):
    """The data set on which a policy was learnt."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


def _checked_sampling(transform: Any, interpolation: Interpolation, fill: Any) -> tuple[Any, Any]:
    checked = arguments.checked_interpolation(transform, interpolation, warp=True)
    return checked, arguments.checked_fill(transform, fill)


def _policy_args(transform: Any, kind: Kind) -> dict[str, Any]:
    given = arguments.sampling(transform, kind)
    return {"interpolation": given["interpolation"], "fill": given["fill"], "v2": transform._is_v2}


def _native_step(transform: Any, image: Any, name: str, magnitude: float, fill: Any) -> Any:
    return on_pixels(augment, image, name, magnitude, interpolation_name(transform.interpolation), fill)


def _signed_step(transform: Any, image: Any, table: Table, name: str, level: int | range) -> Any:
    """The operation at the bin `level`, or at one drawn from that range, and with a random sign."""
    magnitudes, signed = table[name]
    if (values := magnitudes()) is None:
        return transform._step(image, name, 0.0)
    draws = stream()
    magnitude = float(values[draws.randint(0, len(level)) if isinstance(level, range) else level])
    negated = signed and (draws.rand() <= 0.5 if transform._is_v2 else draws.randint(0, 2) == 1)
    return transform._step(image, name, -magnitude if negated else magnitude)


def _random_step(transform: Any, image: Any, table: Table, level: int | range) -> Any:
    return _signed_step(transform, image, table, list(table)[stream().randint(0, len(table))], level)


class _AugmentingV1(BuiltinTransform):
    """The base of v1's four, whose table comes from `_augmentation_space`."""

    _needs_uint8 = _reads_boxes = True
    _space: ClassVar[str]
    _augment: Callable[..., Any]
    fill: Any

    def forward(self, img: Any) -> Any:
        return self._augment(img)

    def _augmentation_space(self, num_bins: int, image_size: tuple[int, int]) -> dict[str, tuple[Any, bool]]:
        # Users' subclasses override this, under torchvision's name and in its form, to change the operations.
        return {
            name: (Tensor._wrap(np.array(values or 0.0, np.float32)), signed)
            for name, (values, signed) in augment_magnitudes(self._space, num_bins, image_size).items()
        }

    def _table(self, image: Any, bins: int) -> Table:
        _, rows, columns = get_dimensions(image)
        if getattr(self._augmentation_space, "__func__", None) is _OWN_SPACE:
            return _own_table(self._space, bins, (rows, columns))
        return _v1_table(self._augmentation_space(bins, (rows, columns)))

    def _step(self, image: Any, name: str, magnitude: float) -> Any:
        # v1 refuses these three on float tensors, as its functions do.
        if name == "Equalize":
            return equalize_v1(image)
        if name == "Posterize":
            return posterize_v1(image, int(magnitude))
        if name == "Solarize":
            return solarize_v1(image, magnitude)
        return _native_step(self, image, name, magnitude, self.fill)


_OWN_SPACE = _AugmentingV1._augmentation_space


@functools.lru_cache(maxsize=256)
def _own_table(space: str, bins: int, size: tuple[int, int]) -> Table:
    """What `_augmentation_space` gives unless it is overridden, without making its tensors for each image."""
    table = {}
    for name, (values, signed) in augment_magnitudes(space, bins, size).items():
        listed = None if values is None else np.array(values, np.float32).tolist()
        table[name] = (lambda listed=listed: listed), signed
    return table


def _v1_table(space: Mapping[str, tuple[Any, bool]]) -> Table:
    return {
        name: (lambda values=values: values if values.ndim else None, signed)
        for name, (values, signed) in space.items()
    }


def _magnitudes(space: str, name: str, num_bins: int, height: int, width: int) -> Tensor | None:
    values = augment_magnitudes(space, num_bins, (height, width), v2=True)[name].values
    # v2's thresholds are shares of white.
    return None if values is None else Tensor._wrap(np.divide(values, 255 if name == "Solarize" else 1))


def _space_of(space: str) -> Space:
    signs = {name: signed for name, (_, signed) in augment_magnitudes(space, 2, (1, 1)).items()}
    return {name: (functools.partial(_magnitudes, space, name), signed) for name, signed in signs.items()}


class _AugmentingV2(Transform):
    """The base of v2's four, which change a sample's one image or video."""

    _reads_boxes = True
    _augment: Callable[..., Any]
    _AUGMENTATION_SPACE: ClassVar[Space]
    """Users' subclasses replace this, under torchvision's name and in its form, to change the operations."""

    def forward(self, *inputs: Any) -> Any:
        sample = sample_of(inputs)
        leaves = flatten(sample)
        if any(isinstance(leaf, ANNOTATIONS) for leaf in leaves):
            raise TypeError(
                f"{type(self).__name__} can't move masks, boxes or keypoints. Give it the image alone."
            )
        selected = self._needs_transform_list(leaves)
        indices = [index for index, leaf in enumerate(leaves) if selected[index] and check_type(leaf, IMAGES)]
        if len(indices) != 1:
            raise TypeError(
                f"{type(self).__name__} needs one image or video, but the sample has {len(indices)}."
            )
        leaves[indices[0]] = self._augment(leaves[indices[0]])
        return unflatten(sample, iter(leaves))

    def _operations(self) -> Space:
        return self._AUGMENTATION_SPACE

    def _table(self, image: Any, bins: int) -> Table:
        size = get_size(image)
        return {
            name: (functools.partial(magnitudes, bins, *size), signed)
            for name, (magnitudes, signed) in self._operations().items()
        }

    def _step(self, image: Any, name: str, magnitude: float) -> Any:
        level = magnitude * 255 if name == "Solarize" else magnitude
        return _native_step(self, image, name, level, self._fill_for_leaf(image))


class _AutoAugment(BuiltinTransform):
    """Run one of a learnt policy's 25 pairs of operations. In v1, a tensor must be uint8."""

    _space = "AutoAugment"
    _policies_name: ClassVar[str]
    """The attribute in which this version of torchvision keeps the pairs, where users may edit them."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        self.interpolation, self.fill = _checked_sampling(self, interpolation, fill)
        self.policy = policy
        setattr(self, self._policies_name, self._get_policies(policy))

    def _get_policies(self, policy: AutoAugmentPolicy) -> list[Any]:
        # torchvision's own enum passes too.
        if not (isinstance(policy, enum.Enum) and policy.value in AUGMENT_POLICIES):
            raise ValueError(
                f"policy must be one of {[str(p) for p in AutoAugmentPolicy]}, but got {policy!r}."
            )
        return list(AUGMENT_POLICIES[policy.value])

    @staticmethod
    def get_params(transform_num: int) -> tuple[int, Tensor, Tensor]:
        """Draw the index of a pair of steps, and for each step a number in [0, 1) and a sign, 0 or 1."""
        draws = stream()
        index = draws.randint(0, transform_num)
        return index, Tensor._wrap(draws.uniforms(2)), Tensor._wrap(draws.integers(0, 2, 2))

    def _operator(self, kind: Kind) -> native.Operator:
        for name, learnt in AUGMENT_POLICIES.items():
            if tuple(getattr(self, self._policies_name)) == learnt:
                return native.AutoAugment(name, **_policy_args(self, kind))
        raise Untraceable("its policies are the user's own")


class AutoAugmentV1(_AutoAugment, _AugmentingV1):
    _repr_format = "policy={policy}, fill={fill}"
    _policies_name = "policies"
    policies: list[Any]

    def forward(self, img: Any) -> Any:
        table = self._table(img, 10)
        chosen, rolls, signs = self.get_params(len(self.policies))
        for index, (name, chance, level) in enumerate(self.policies[chosen]):
            if float(rolls[index]) <= chance:
                magnitudes, signed = table[name]
                magnitude = 0.0 if level is None else float(magnitudes()[level])
                img = self._step(img, name, -magnitude if signed and not signs[index] else magnitude)
        return img


class AutoAugmentV2(_AutoAugment, _AugmentingV2):
    _AUGMENTATION_SPACE = _space_of("AutoAugment")
    _policies_name = "_policies"
    _policies: list[Any]

    def _augment(self, image: Any) -> Any:
        table, draws = self._table(image, 10), stream()
        for name, chance, level in self._policies[draws.randint(0, len(self._policies))]:
            if draws.rand() <= chance:
                image = _signed_step(self, image, table, name, level)
        return image


class _RandAugment(BuiltinTransform):
    """Run `num_ops` random operations, each at the bin `magnitude`. In v1, a tensor must be uint8."""

    _space = "RandAugment"
    _table: Callable[..., Table]
    _repr_format = (
        "num_ops={num_ops}, magnitude={magnitude}, num_magnitude_bins={num_magnitude_bins}, "
        "interpolation={interpolation}, fill={fill}"
    )

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        if self._is_v2 and not (isinstance(num_ops, int) and num_ops >= 0):
            raise ValueError(f"num_ops must be an integer of 0 or more, but got {num_ops!r}.")
        self.interpolation, self.fill = _checked_sampling(self, interpolation, fill)
        if not checks.is_integer(num_ops):
            raise TypeError(f"num_ops must be an integer, but got {num_ops!r}.")
        if not (checks.is_integer(magnitude) and -num_magnitude_bins <= magnitude < num_magnitude_bins):
            raise IndexError(f"magnitude must index one of {num_magnitude_bins} bins, but got {magnitude!r}.")
        self.num_ops = num_ops
        self.magnitude = magnitude
        self.num_magnitude_bins = num_magnitude_bins

    def _augment(self, image: Any) -> Any:
        table = self._table(image, self.num_magnitude_bins)
        for _ in range(self.num_ops):
            image = _random_step(self, image, table, self.magnitude)
        return image

    def _operator(self, kind: Kind) -> native.Operator:
        settings = self.num_ops, self.magnitude, self.num_magnitude_bins
        return native.RandAugment(*settings, **_policy_args(self, kind))


class RandAugmentV1(_RandAugment, _AugmentingV1):
    pass


class RandAugmentV2(_RandAugment, _AugmentingV2):
    _AUGMENTATION_SPACE = _space_of("RandAugment")


class _TrivialAugmentWide(BuiltinTransform):
    """Run one random operation at a random magnitude. In v1, a tensor must be uint8."""

    _space = "TrivialAugmentWide"
    _table: Callable[..., Table]
    _repr_format = "num_magnitude_bins={num_magnitude_bins}, interpolation={interpolation}, fill={fill}"

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Any = None,
    ) -> None:
        self.interpolation, self.fill = _checked_sampling(self, interpolation, fill)
        self.num_magnitude_bins = checks.within("num_magnitude_bins", num_magnitude_bins, 2)

    def _augment(self, image: Any) -> Any:
        bins = self.num_magnitude_bins
        return _random_step(self, image, self._table(image, bins), range(bins))

    def _operator(self, kind: Kind) -> native.Operator:
        return native.TrivialAugmentWide(self.num_magnitude_bins, **_policy_args(self, kind))


class TrivialAugmentWideV1(_TrivialAugmentWide, _AugmentingV1):
    def _augmentation_space(self, num_bins: int) -> dict[str, tuple[Any, bool]]:  # type: ignore[override]
        return super()._augmentation_space(num_bins, (0, 0))

    def _table(self, image: Any, bins: int) -> Table:
        return _v1_table(self._augmentation_space(bins))


class TrivialAugmentWideV2(_TrivialAugmentWide, _AugmentingV2):
    _AUGMENTATION_SPACE = _space_of("TrivialAugmentWide")


class _AugMix(BuiltinTransform):
    """Blend the image with `mixture_width` chains of random operations on it. In v1, a tensor must be uint8.

    Args:
        severity: how many of the 10 bins of magnitudes are in use.
        chain_depth: the operations in a chain. Below 1, each chain draws 1 to 3.
        alpha: the concentration of the Dirichlet distributions that the weights come from.
        all_ops: also use brightness, saturation, contrast and sharpness.
    """

    _space = "AugMix"
    _table: Callable[..., Table]
    _repr_format = (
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
        self.interpolation, self.fill = _checked_sampling(self, interpolation, fill)
        self.severity = checks.within("severity", severity, 1, _AUGMIX_BINS)
        self.mixture_width = checks.within("mixture_width", mixture_width, 1)
        self.chain_depth = chain_depth
        self.alpha = checks.positive("alpha", alpha)
        self.all_ops = all_ops

    def _sample_dirichlet(self, params: Tensor) -> Tensor:
        # Users' subclasses override this, under torchvision's name, to choose the weights.
        return Tensor._wrap(stream().dirichlet(as_numpy(params)))

    @standard_promotion()
    def _augment(self, image: Any) -> Any:
        """Each image or video of a batch gets its own weights."""
        if isinstance(image, PIL.Image.Image):
            return to_pil_image(self._augment(pil_to_tensor(image)))
        table, draws, pixels = self._table(image, _AUGMIX_BINS), stream(), array_of(image)

        def shares(count: int) -> np.ndarray:
            alphas = Tensor._wrap(np.full((len(batch), count), self.alpha, np.float32))
            return as_numpy(self._sample_dirichlet(alphas)).T

        axes = 5 if isinstance(image, Video) else 4
        batch = pixels.reshape((1,) * (axes - pixels.ndim) + pixels.shape)
        column = (len(batch),) + (1,) * (batch.ndim - 1)
        kept, mixed = shares(2)
        weights = shares(self.mixture_width) * mixed
        total = kept.reshape(column) * batch
        for weight in weights:
            chain = image
            for _ in range(self.chain_depth if self.chain_depth > 0 else draws.randint(1, 4)):
                chain = _random_step(self, chain, table, range(self.severity))
            total = total + weight.reshape(column) * array_of(chain)
        return tensor_like(total.reshape(pixels.shape).astype(pixels.dtype), image)

    def _operator(self, kind: Kind) -> native.Operator:
        settings = self.severity, self.mixture_width, self.chain_depth, self.alpha, self.all_ops
        # The operations see a PIL image as a tensor.
        fill = arguments.fills(self, Kind.TENSOR if kind is Kind.PIL else kind)["fill"]
        return native.AugMix(*settings, **_policy_args(self, kind) | {"fill": fill})


class AugMixV1(_AugMix, _AugmentingV1):
    def _augmentation_space(self, num_bins: int, image_size: tuple[int, int]) -> dict[str, tuple[Any, bool]]:
        space = super()._augmentation_space(num_bins, image_size)
        return space if self.all_ops else dict(list(space.items())[:_BASIC_OPS])

    def forward(self, orig_img: Any) -> Any:
        return self._augment(orig_img)


class AugMixV2(_AugMix, _AugmentingV2):
    _AUGMENTATION_SPACE = _space_of("AugMix")
    _PARTIAL_AUGMENTATION_SPACE: ClassVar[Space] = dict(list(_AUGMENTATION_SPACE.items())[:_BASIC_OPS])

    def _operations(self) -> Space:
        return self._AUGMENTATION_SPACE if self.all_ops else self._PARTIAL_AUGMENTATION_SPACE
