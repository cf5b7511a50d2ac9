"""`create_transform`, which puts together timm's chains for training and for evaluation."""

import math
from collections.abc import Sequence
from typing import Any

from datarax_compat import transforms as T
from datarax_compat._tensor.creation import tensor
from datarax_compat.timm.data._fitting import CenterCropOrPad, ResizeKeepRatio
from datarax_compat.timm.data.auto_augment import auto_augment_transform, rand_augment_transform
from datarax_compat.timm.data.constants import DEFAULT_CROP_PCT, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from datarax_compat.timm.data.random_erasing import RandomErasing
from datarax_compat.timm.data.transforms import (
    MaybePILToTensor,
    MaybeToTensor,
    RandomResizedCropAndInterpolation,
    str_to_interp_mode,
    str_to_pil_interp,
)

__all__ = ["create_transform"]

_NAFLEX_DEFAULTS = {
    "naflex": False,
    "patch_size": 16,
    "max_seq_len": 576,
    "patchify": False,
    "patchify_channels_last": True,
    "patchify_flatten": True,
}


def create_transform(
    input_size: int | Sequence[int] = 224,
    is_training: bool = False,
    no_aug: bool = False,
    train_crop_mode: str | None = None,
    scale: Sequence[float] | None = None,
    ratio: Sequence[float] | None = None,
    hflip: float = 0.5,
    vflip: float = 0.0,
    color_jitter: float | Sequence[float] | None = 0.4,
    color_jitter_prob: float | None = None,
    grayscale_prob: float = 0.0,
    gaussian_blur_prob: float = 0.0,
    auto_augment: str | None = None,
    interpolation: str = "bilinear",
    mean: Sequence[float] = IMAGENET_DEFAULT_MEAN,
    std: Sequence[float] = IMAGENET_DEFAULT_STD,
    re_prob: float = 0.0,
    re_mode: str = "const",
    re_count: int = 1,
    re_num_splits: int = 0,
    crop_pct: float | None = None,
    crop_mode: str | None = None,
    crop_border_pixels: int | None = None,
    tf_preprocessing: bool = False,
    use_prefetcher: bool = False,
    normalize: bool = True,
    separate: bool = False,
    **naflex_options: Any,
) -> Any:
    """timm's chain for a PIL image, as a `Compose` with timm's steps in timm's places.

    As in timm, one set of arguments describes both chains, and `is_training` picks which is made.

    >>> [type(step).__name__ for step in create_transform(224).transforms]
    ['Resize', 'CenterCrop', 'MaybeToTensor', 'Normalize']

    Args:
        input_size: a side, (height, width) or (channels, height, width).
        no_aug: in training, only resize and crop the centre.
        train_crop_mode: only "rrc", a random resized crop within `scale` and `ratio`.
        hflip, vflip, grayscale_prob, gaussian_blur_prob: the probability of each of these steps.
        color_jitter: `ColorJitter`'s 3 or 4 amounts, or one for the first 3. It acts with
            `color_jitter_prob` if that is given. `auto_augment` takes its place, unless it has "3a".
        auto_augment: a string for `rand_augment_transform` or `auto_augment_transform`.
        interpolation: a name, or in training "random" for bilinear or bicubic.
        re_prob, re_mode, re_count, re_num_splits: `RandomErasing`'s probability, mode, max_count and splits.
        crop_pct: in evaluation, the share of the resized image's side that the crop keeps.
        crop_mode: "center" keeps the aspect and crops, "squash" stretches, and "border" pads with the mean.
        crop_border_pixels: in evaluation, how much is first cut from each edge.
        use_prefetcher, normalize: with the first or without the second, the chain ends in a uint8 tensor,
            and has no erasing.
        separate: in training, give three chains: the crop and flips, the augmentation, and the rest.
        naflex_options: timm's arguments for NaFlex and patches, which may only have their defaults.
    """
    for name, value in naflex_options.items():
        if name not in _NAFLEX_DEFAULTS:
            raise TypeError(f"create_transform has no argument {name!r}.")
        if value != _NAFLEX_DEFAULTS[name]:
            raise _unsupported(name, value)
    if tf_preprocessing:
        raise _unsupported("tf_preprocessing", tf_preprocessing)
    size = tuple(input_size[-2:]) if isinstance(input_size, Sequence) else input_size
    normalizes = normalize and not use_prefetcher
    moments: list[Any] = [tensor(mean), tensor(std)]
    last: list[Any] = [MaybeToTensor(), T.Normalize(*moments)] if normalizes else [MaybePILToTensor()]

    if no_aug or not is_training:
        if separate:
            raise ValueError("separate=True needs a chain that augments: is_training=True and no_aug=False.")
        if is_training:
            mode = str_to_interp_mode("bilinear" if interpolation == "random" else interpolation)
            return T.Compose([T.Resize(size, mode), T.CenterCrop(size), *last])
        trim = [T.Pad(-crop_border_pixels)] if crop_border_pixels else []
        return T.Compose(
            [*trim, *_fit(size, crop_pct or DEFAULT_CROP_PCT, crop_mode, interpolation, mean), *last]
        )

    if train_crop_mode not in (None, "", "rrc"):
        raise _unsupported("train_crop_mode", train_crop_mode)
    crop = RandomResizedCropAndInterpolation(
        size, scale or (0.08, 1.0), ratio or (3 / 4, 4 / 3), interpolation
    )
    flips = [(T.RandomHorizontalFlip, hflip), (T.RandomVerticalFlip, vflip)]
    first = [crop, *(flip(p) for flip, p in flips if p > 0)]
    middle = [_policy(auto_augment, crop.size, interpolation, mean)] if auto_augment else []
    if color_jitter is not None and (not auto_augment or "3a" in auto_augment):
        middle.append(_jitter(color_jitter, color_jitter_prob))
    if grayscale_prob:
        middle.append(T.RandomGrayscale(grayscale_prob))
    if gaussian_blur_prob:
        middle.append(T.RandomApply([T.GaussianBlur(23)], gaussian_blur_prob))
    if normalizes and re_prob > 0:
        last.append(RandomErasing(re_prob, mode=re_mode, max_count=re_count, num_splits=re_num_splits))
    return tuple(map(T.Compose, (first, middle, last))) if separate else T.Compose(first + middle + last)


def _unsupported(name: str, value: Any) -> NotImplementedError:
    return NotImplementedError(
        f"create_transform doesn't support {name}={value!r}. Leave it out, or make this chain with timm "
        "itself, which needs torch and runs in this package's DataLoader."
    )


def _colour(mean: Sequence[float]) -> tuple[int, ...]:
    return tuple(min(round(255 * float(share)), 255) for share in mean)


def _fit(
    size: Any, share: float, crop_mode: str | None, interpolation: str, mean: Sequence[float]
) -> list[Any]:
    """The resize and the crop for evaluation."""
    sides = size if isinstance(size, tuple) else (size, size)
    frame, mode = tuple(math.floor(side / share) for side in sides), str_to_interp_mode(interpolation)
    if crop_mode == "border":
        return [ResizeKeepRatio(frame, True, mode), CenterCropOrPad(sides, _colour(mean))]
    if crop_mode == "squash":
        return [T.Resize(frame, mode), T.CenterCrop(size)]
    if crop_mode not in (None, "", "center"):
        raise ValueError(f"crop_mode must be 'center', 'squash' or 'border', but got {crop_mode!r}.")
    resize = T.Resize(frame[0], mode) if frame[0] == frame[1] else ResizeKeepRatio(frame, False, mode)
    return [resize, T.CenterCrop(size)]


def _policy(config: str, size: Sequence[int], interpolation: str, mean: Sequence[float]) -> Any:
    if config.startswith("augmix"):
        raise _unsupported("auto_augment", config)
    hparams: dict[str, Any] = {"translate_const": int(min(size) * 0.45), "img_mean": _colour(mean)}
    if interpolation != "random":
        hparams["interpolation"] = str_to_pil_interp(interpolation)
    return (rand_augment_transform if config.startswith("rand") else auto_augment_transform)(config, hparams)


def _jitter(amounts: Any, p: float | None) -> Any:
    if not isinstance(amounts, Sequence):
        amounts = [float(amounts)] * 3
    if len(amounts) not in (3, 4):
        raise ValueError(f"color_jitter must be one amount, or 3 or 4 of them, but got {amounts!r}.")
    return T.ColorJitter(*amounts) if p is None else T.RandomApply([T.ColorJitter(*amounts)], p)
