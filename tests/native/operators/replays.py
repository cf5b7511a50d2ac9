"""Each function runs a torchvision transform on a sample, and gives the result and its draws in our form."""

import contextlib
from unittest import mock

import numpy as np
import torch
from torchvision.transforms import v2


def _plain(value):
    return value.numpy() if isinstance(value, torch.Tensor) else value


def _recorded(transform, sample):
    """The result, and what `make_params` gave, or None if the transform chose to do nothing."""
    drawn, make_params = [None], transform.make_params

    def record(inputs):
        drawn.append(make_params(inputs))
        return drawn[-1]

    # By hand, since the tests of the draws call this so often that a mock would take most of their time.
    vars(transform)["make_params"] = record
    try:
        return transform(sample), drawn[-1]
    finally:
        del vars(transform)["make_params"]


def call(transform, sample):
    return {"image": transform(sample["image"])}, {}


def views(transform, sample):
    return {"image": list(transform(sample["image"]))}, {}


def params(transform, sample):
    result, drawn = _recorded(transform, sample)
    return result, {name: _plain(value) for name, value in drawn.items()}


def sometimes(transform, sample):
    result, drawn = _recorded(transform, sample)
    unused = transform.make_params([sample["image"]]) if drawn is None else drawn
    return result, {"apply": drawn is not None} | {
        k: np.array(v) for k, v in unused.items() if k == "coefficients"
    }


def crop(transform, sample):
    result, drawn = _recorded(transform, sample)
    return result, {"top": drawn["top"], "left": drawn["left"]}


def first_version_crop(transform, sample):
    drawn, get_params = [], transform.get_params

    def record(*args):
        drawn.extend(get_params(*args))
        return drawn

    with mock.patch.object(transform, "get_params", record):
        return {"image": transform(sample["image"])}, {"top": drawn[0], "left": drawn[1]}


def blur(transform, sample):
    result, drawn = _recorded(transform, sample)
    return result, {"sigma": tuple(drawn["sigma"])}


def _factors(drawn):
    return {name.removesuffix("_factor"): value for name, value in drawn.items() if name.endswith("_factor")}


def jitter(transform, sample):
    result, drawn = _recorded(transform, sample)
    factors = {name: value for name, value in _factors(drawn).items() if value is not None}
    return result, {"order": drawn["fn_idx"].numpy(), **factors}


def distortion(transform, sample):
    result, drawn = _recorded(transform, sample)
    values = _factors(drawn) | {"permutation": _plain(drawn["channel_permutation"])}
    chosen = {name: value is not None for name, value in values.items()}
    # A value that isn't used is drawn all the same, so that the distributions can be compared.
    spare = _factors(v2.RandomPhotometricDistort(p=1).make_params([sample["image"]]))
    spare["permutation"] = np.arange(v2.functional.get_dimensions(sample["image"])[0])
    values = {name: value if chosen[name] else spare[name] for name, value in values.items()}
    return result, values | {"apply": chosen, "contrast_before": drawn["contrast_before"]}


def erasing(transform, sample):
    result, drawn = _recorded(transform, sample)
    chosen = drawn is not None and drawn["v"] is not None
    drawn = drawn or transform.make_params([sample["image"]])
    top, left, height, width = (drawn[name] * (drawn["v"] is not None) for name in "ijhw")
    ours = {"apply": chosen, "top": top, "left": left, "height": height, "width": width}
    if transform.value is None:
        ours["noise"] = np.zeros(sample["image"].shape, np.float32)
        ours["noise"][:, top : top + height, left : left + width] = _plain(drawn["v"]) if chosen else 0
    return result, ours


def noise(transform, sample):
    state = torch.get_rng_state()
    normal = torch.randn(sample["image"].shape)
    torch.set_rng_state(state)
    return transform(sample), {"noise": normal.numpy()}


def steps(transform, sample):
    """For v2's AutoAugment family. A step's bin and sign are read back from its magnitude."""
    space, run = transform._AUGMENTATION_SPACE, transform._apply_image_or_video_transform
    size, mixes = v2.functional.get_size(sample["image"]), isinstance(transform, v2.AugMix)
    rows, shares, last = [[]], [], [None]

    def record(image, name, magnitude, **options):
        if mixes and rows[-1] and image is not last[0]:
            rows.append([])
        values = space[name][0](getattr(transform, "num_magnitude_bins", 10), *size)
        place = 0 if values is None else values.tolist().index(abs(magnitude))
        rows[-1].append((list(space).index(name), place, -1 if magnitude < 0 else 1))
        result = run(image, name, magnitude, **options)
        last[0] = result.clone() if mixes else result
        return last[0]

    def dirichlet(alphas):
        shares.append(torch._sample_dirichlet(alphas))
        return shares[-1]

    with contextlib.ExitStack() as patches:
        patches.enter_context(mock.patch.object(transform, "_apply_image_or_video_transform", record))
        patches.enter_context(mock.patch.object(transform, "_sample_dirichlet", dirichlet, create=True))
        result = transform(sample)
    depth = {v2.AugMix: max(getattr(transform, "chain_depth", 0), 0) or 3, v2.AutoAugment: 2}.get(
        type(transform), 0
    )
    table = np.array([row + [(-1, 0, 1)] * (depth - len(row)) for row in rows], np.int32).reshape(
        len(rows), -1, 3
    )
    ours = dict(
        zip(("operations", "bins", "signs"), np.moveaxis(table if mixes else table[0], -1, 0), strict=True)
    )
    if mixes:
        (kept, mixed), parts = shares[0][0], shares[1][0]
        ours["weights"] = torch.cat([kept[None], mixed * parts]).numpy()
    return result, ours
