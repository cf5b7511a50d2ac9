"""One text, run under torchvision's imports and under ours, and the comparison of what comes out."""

import dataclasses
import random
import warnings

import numpy as np
import PIL.Image
import torch
import torchvision
import torchvision.transforms.v2

import datarax_compat
import native
from datarax_compat import transforms, tv_tensors
from datarax_compat.transforms import v2
from tests.images import difference, noise, photo, to_pil

torch.set_num_threads(1)

HEIGHT, WIDTH = 37, 46
PHOTO, GREY_PHOTO = photo(HEIGHT, WIDTH), photo(HEIGHT, WIDTH, 1)
FRAMES = np.stack([noise(HEIGHT, WIDTH, seed=seed) for seed in range(4)])
BOXES = [[3, 4, 30, 25], [20, 10, 45, 36], [0, 0, 9.5, 7.25], [40, 2, 40.5, 30]]
POINTS = [[[5, 6], [22.5, 18]], [[44, 35], [30, 3]], [[1, 1], [8, 7]], [[20, 20], [50, 10]]]


@dataclasses.dataclass(frozen=True)
class Side:
    torch: object
    tv_tensors: object
    v1: object
    v2: object

    def make(self, version, text):
        module = getattr(self, version)
        names = vars(module) | vars(module.InterpolationMode)["_member_map_"] | vars(self.tv_tensors)
        return eval(
            text, names | {"torch": self.torch, "np": np, "PIL": PIL, "v1": self.v1, "native": native}
        )

    def seed(self, seed):
        self.torch.manual_seed(seed)
        random.seed(seed)

    def state(self):
        return np.asarray(self.torch.get_rng_state()).tobytes(), random.getstate()

    def planes(self, pixels):
        return self.torch.from_numpy(np.moveaxis(pixels, -1, -3).copy())

    def targets(self):
        tv, tensor, size = self.tv_tensors, self.torch.tensor, (HEIGHT, WIDTH)
        return {
            "masks": tv.Mask(self.planes(PHOTO[..., [0, 1, 2, 0]] // 64)),
            "boxes": tv.BoundingBoxes(tensor(BOXES), format="XYXY", canvas_size=size),
            "points": tv.KeyPoints(tensor(POINTS), canvas_size=size),
            "labels": tensor([3, 1, 4, 1]),
            "name": "x.jpg",
        }

    def given(self, form):
        """A transform's arguments."""
        pixels, tv = PHOTO.copy(), self.tv_tensors
        frames = self.planes(FRAMES)
        return {
            "pil": lambda: [to_pil(pixels)],
            "grey pil": lambda: [to_pil(GREY_PHOTO)],
            "uint8": lambda: [frames[0]],
            "float": lambda: [self.planes(pixels) / 255],
            "grey float": lambda: [frames[1, :1] / 255],
            "frames": lambda: [frames],
            "ndarray": lambda: [pixels],
            "detection": lambda: [tv.Image(self.planes(pixels)), self.targets()],
            "pil detection": lambda: [[to_pil(pixels), self.targets()]],
            "video": lambda: [{"z": tv.Video(frames), "a": self.planes(pixels), "none": None}],
            "batch": lambda: [frames / 255, self.torch.tensor([2, 0, 4, 2])],
        }[form]()

    def outcome(self, version, text, form, seed):
        """`run` of what the text makes. An error in making it counts too."""
        return self.run(lambda *inputs: self.make(version, text)(*inputs), form, seed)

    def run(self, transform, form, seed):
        """The result and the generators' states afterwards; or the error, and None."""
        self.seed(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return transform(*self.given(form)), self.state()
            except Exception as error:
                return error, None


OURS = Side(datarax_compat, tv_tensors, transforms, v2)
THEIRS = Side(torch, torchvision.tv_tensors, torchvision.transforms, torchvision.transforms.v2)


@dataclasses.dataclass(frozen=True)
class Tolerance:
    """Integers may differ by `levels`, and floats by `floats`, but for a share of `outliers`.

    `mean` bounds the mean error, in levels of 255 for floats too. Masks are exact but for `mask_outliers`.
    """

    levels: int = 0
    floats: float = 1e-5
    outliers: float = 0.0
    mask_outliers: float = 0.0
    mean: float | None = None

    def widened_to(self, other):
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return Tolerance(*(max((x for x in pair if x is not None), default=None) for pair in pairs))

    def check(self, ours, theirs):
        errors, is_float = difference(ours, theirs), np.asarray(ours).dtype.kind == "f"
        # A NaN on one side is beyond any limit.
        both_nan = np.isnan(np.asarray(ours, float)) & np.isnan(np.asarray(theirs, float))
        beyond = ~(errors <= (self.floats if is_float else self.levels)) & ~both_nan
        assert beyond.sum() <= self.outliers * errors.size, f"off by up to {errors.max()}"
        if self.mean is not None and errors.size:
            assert errors.mean() * (255 if is_float else 1) <= self.mean


def assert_same(ours, theirs, tolerance):
    """The same nest of the same types, with the same values."""
    if isinstance(theirs, PIL.Image.Image):
        assert (ours.mode, ours.size) == (theirs.mode, theirs.size)
        return tolerance.check(ours, theirs)
    assert type(ours).__name__ == type(theirs).__name__
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()), tolerance)
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, tolerance)
    elif hasattr(theirs, "canvas_size"):
        assert tuple(ours.canvas_size) == tuple(theirs.canvas_size)
        for name in ("format", "clamping_mode"):
            assert str(getattr(ours, name, None)) == str(getattr(theirs, name, None))
        # Coordinates are in pixels, so float32 leaves them fewer decimals than it leaves a colour.
        Tolerance(floats=1e-4 * max(theirs.canvas_size)).check(ours, theirs)
    elif type(theirs).__name__ == "Mask":
        Tolerance(outliers=tolerance.mask_outliers).check(ours, theirs)
    elif hasattr(theirs, "shape"):
        tolerance.check(ours, theirs)
    else:
        assert ours == theirs
