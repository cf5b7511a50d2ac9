"""Makes one call on torchvision's functions and on ours, and compares all that a caller could see."""

import enum
import types
import warnings

import jax
import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision.transforms import functional as reference_v1
from torchvision.transforms.v2 import functional as reference_v2

import datarax_compat
from datarax_compat import tv_tensors
from datarax_compat.transforms import functional as v1
from datarax_compat.transforms.v2 import functional as v2

torch.set_num_threads(1)

THEIRS = types.SimpleNamespace(v1=reference_v1, v2=reference_v2, tv=torchvision.tv_tensors, torch=torch)
OURS = types.SimpleNamespace(v1=v1, v2=v2, tv=tv_tensors, torch=datarax_compat)


def ours_of(value):
    """Our counterpart of an argument of torchvision's, in new memory."""
    if isinstance(value, torchvision.tv_tensors.TVTensor):
        attributes = {name: ours_of(item) for name, item in vars(value).items()}
        return getattr(tv_tensors, type(value).__name__)(value.numpy().copy(), **attributes)
    if isinstance(value, torch.Tensor):
        return datarax_compat.from_numpy(value.numpy().copy())
    if isinstance(value, torch.dtype):
        return getattr(datarax_compat, str(value).removeprefix("torch."))
    if isinstance(value, reference_v1.InterpolationMode):
        return v1.InterpolationMode[value.name]
    if isinstance(value, torchvision.tv_tensors.BoundingBoxFormat):
        return tv_tensors.BoundingBoxFormat[value.name]
    return value


def attempt(function, *args, **kwargs):
    """The result, or the exception."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*args, **kwargs)
        except Exception as error:
            return error


def both(version, name, *args, **kwargs):
    """(our outcome, torchvision's) for arguments that are given as torchvision's."""
    ours = attempt(
        getattr(getattr(OURS, version), name),
        *map(ours_of, args),
        **{key: ours_of(value) for key, value in kwargs.items()},
    )
    return ours, attempt(getattr(getattr(THEIRS, version), name), *args, **kwargs)


def values_of(value):
    return np.asarray(value.detach().numpy() if isinstance(value, torch.Tensor) else value)


def exact(error, scale):
    return error.max(initial=0) <= 1e-6 * (scale == 1)


def within(levels, of_floats=1e-5):
    return lambda error, scale: error.max(initial=0) <= (of_floats if scale == 1 else levels)


def mostly(share, of_floats=1e-4):
    """At most `share` of the pixels are more than a level apart."""
    return lambda error, scale: not error.size or np.mean(error > (of_floats if scale == 1 else 1)) <= share


def smooth(error, scale):
    if scale == 1:
        return error.max(initial=0) <= 1e-5
    return not error.size or (error.mean() <= 0.2 and np.mean(error > 1) <= 0.0005)


def assert_same(ours, theirs, close=exact):
    if isinstance(theirs, Exception):
        assert type(ours) is type(theirs), f"{ours!r} against {theirs!r}"
        return
    if isinstance(ours, Exception):
        raise ours
    if isinstance(theirs, tuple | list):
        assert type(ours) is type(theirs)
        for our_part, their_part in zip(ours, theirs, strict=True):
            assert_same(our_part, their_part, close)
        return
    if isinstance(theirs, Image.Image):
        assert (ours.mode, ours.getpalette()) == (theirs.mode, theirs.getpalette())
    elif not isinstance(theirs, torch.Tensor):
        assert (ours.name == theirs.name) if isinstance(theirs, enum.Enum) else (ours == theirs)
        return
    elif not isinstance(ours, jax.Array):
        assert isinstance(ours, datarax_compat.Tensor)
        assert type(ours).__name__ == type(theirs).__name__
        assert ours.numpy().flags.writeable
        for name, value in vars(theirs).items():
            assert_same(getattr(ours, name), value)
    ours, theirs = values_of(ours), values_of(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    error = np.abs(ours.astype(np.float64) - theirs.astype(np.float64))
    scale = 1 if theirs.dtype.kind == "f" else 255
    assert close(error, scale), f"up to {error.max()} apart, at {np.mean(error > 1e-4):.2%} of the values"


def check_each(cases, check):
    """Runs `check` on each named case, and reports every one that fails."""
    failures = []
    for label, case in cases.items():
        try:
            check(case)
        except Exception as error:
            failures.append(
                f"{label}: {type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
            )
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
