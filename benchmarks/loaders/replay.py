"""The check on the timed path: one of its batches, made again by torchvision from the same draws."""

import random
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import transforms as T
from torchvision.transforms import autoaugment
from torchvision.transforms import functional as F

import datarax_compat
import native
from benchmarks.loaders import dense, sides, workloads
from datarax_compat._random import Seeds
from native._pipeline.split import Split

_JITTERS = {
    "brightness": F.adjust_brightness,
    "contrast": F.adjust_contrast,
    "saturation": F.adjust_saturation,
    "hue": F.adjust_hue,
}


def check(name: str, folder: Path, loader: Any) -> float:
    """The mean error of the first batch's first view, in levels of 255."""
    if name == "photo-like-torch":
        return _check_like_torch(folder)
    datarax_compat.manual_seed(0)
    batch = next(iter(loader))
    datarax_compat.manual_seed(0)
    epoch = native.Key.of(int(datarax_compat.empty((), dtype=datarax_compat.int64).random_())).child(0)
    indices = next(iter(loader.batch_sampler))
    if name in dense.BATCH_SIZES:
        return _check_dense(name, folder, batch, indices, epoch)
    images = np.asarray(batch[0][0] if workloads.has_two_views(name) else batch[0])
    source = (
        "photo-train" if name in ("photo-tar", "photo-captions") else name.replace("own-dataset", "plain")
    )
    plain = workloads.dataset(source, folder, torchvision.datasets, None)
    theirs, ours = (workloads.chain(name, module).transforms for module in (T, datarax_compat.transforms))
    # Whole batches draw from keys. Sample by sample, torchvision draws the same from a sample's seeds.
    is_keyed = loader.explain().way == "whole batches"
    operators = {
        at: step.to_native().operators[0]
        for at, step in enumerate(ours if is_keyed and name != "photo-timm-ported" else ())
        if not isinstance(theirs[at], T.ToTensor | T.Normalize)
    }
    errors = []
    for row, index in enumerate(indices):
        key, image = epoch.child(row), plain[index][0]
        _seed(key)
        if name == "photo-timm-ported":
            image = _by_pillow(loader.dataset.transform, key, image)
        for at, step in enumerate(() if name == "photo-timm-ported" else theirs):
            image = (
                _replay(step, operators[at], key.child(0).child(at), image)
                if at in operators
                else step(image)
            )
        errors.append(_in_levels(name, images[row] - np.asarray(image)))
    return float(np.mean(errors))


def _seed(key: native.Key) -> None:
    seeds = Seeds.of(key.words)
    random.seed(seeds.python)
    np.random.seed(seeds.numpy)
    torch.manual_seed(seeds.torch)


def _check_dense(name: str, folder: Path, batch: Any, indices: list[int], epoch: native.Key) -> float:
    """It is infinite if a box, a label or over a thousandth of a mask differs."""
    dataset, collate_fn = dense.workload(name, folder, dense.Library.of("torch", "torchvision"))
    samples = []
    for row, index in enumerate(indices):
        _seed(epoch.child(row))
        samples.append(dataset[index])
    theirs = jax.tree.leaves((collate_fn or torch.utils.data.default_collate)(samples))
    images, *targets = (
        np.asarray(ours) - 1.0 * own.numpy() for ours, own in zip(jax.tree.leaves(batch), theirs, strict=True)
    )
    is_right = all(
        np.mean(np.abs(each) > 1e-3) <= (1e-3 if each.ndim > 2 else 0) for each in targets if each.size
    )
    return float(np.mean(_in_levels(name, images))) if is_right else np.inf


def _in_levels(name: str, difference: np.ndarray) -> np.ndarray:
    white = 0.5 if name == "photo-own-tensor-step" else np.array(dense.STD)[:, None, None]
    return np.abs(difference) * white * 255


def _check_like_torch(folder: Path) -> float:
    """Under one seed, new loaders of both kinds must give the same batch."""
    name = "photo-like-torch"
    torch.manual_seed(0)
    theirs = next(iter(sides.torch(name, folder, 2)))[0].numpy()
    ours = np.asarray(next(iter(sides.ours(name, folder, 2)))[0])
    return float(np.mean(_in_levels(name, ours - theirs)))


def _by_pillow(chain: Any, key: native.Key, image: Image.Image) -> Any:
    """timm has no functions that take draws. So this runs our operators on Pillow instead."""
    split = Split(chain.to_native())
    return split.finish(split.start({"image": image}, key), key)["image"]


def _replay(step: Any, operator: Any, key: native.Key, image: Any) -> Any:
    """torchvision's `step`, on what our `operator` draws from `key`."""
    drawn = operator.draw(key, tuple(F.get_dimensions(image)[1:]))
    match step:
        case T.RandomCrop():
            return F.crop(F.pad(image, step.padding or 0), drawn["top"], drawn["left"], *step.size)
        case T.RandomResizedCrop():
            return F.resized_crop(
                image, *(drawn[side] for side in ("top", "left", "height", "width")), step.size
            )
        case T.RandomHorizontalFlip():
            return F.hflip(image) if drawn["apply"] else image
        case T.RandomGrayscale():
            return F.rgb_to_grayscale(image, 3) if drawn["apply"] else image
        case T.GaussianBlur():
            return F.gaussian_blur(image, step.kernel_size, list(drawn["sigma"]))
        case T.ColorJitter():
            for name in np.array(list(_JITTERS))[drawn["order"]]:
                image = _JITTERS[name](image, drawn[name])
            return image
        case T.RandomApply():
            if not operator.conditions[0](None, drawn["choices"][0]):
                return image
            return _replay(
                step.transforms[0], operator.operators[0].operators[0], drawn["operators"][0].child(0), image
            )
        case T.RandAugment() | T.TrivialAugmentWide():
            sized = [image.size[::-1]] if isinstance(step, T.RandAugment) else []
            space = list(step._augmentation_space(step.num_magnitude_bins, *sized).items())
            for operation, bin_, sign in zip(drawn["operations"], drawn["bins"], drawn["signs"], strict=True):
                name, (magnitudes, signed) = space[operation]
                magnitude = float(magnitudes[bin_]) * (int(sign) if signed else 1) if magnitudes.ndim else 0.0
                image = autoaugment._apply_op(image, name, magnitude, step.interpolation, None)
            return image
    assert not drawn, f"{step} has draws that aren't replayed."
    return step(image)
