"""Every transform, in each form of its arguments."""

import functools
import re

from PIL.Image import Resampling

from datarax_compat.transforms import v2
from tests.compat.transforms.sides import Tolerance

MATRIX = "torch.from_numpy(np.eye(48, dtype='f')[::-1] / 2), torch.arange(48) / 48"

BOTH = f"""
ToTensor()
PILToTensor()
ToPILImage()
ToPILImage('HSV')
ConvertImageDtype(torch.float32)
ConvertImageDtype(torch.uint8)
Normalize([0.4, 0.5, 0.6], (0.2, 0.3, 0.25))
Normalize([0.4], [0.5], inplace=True)
Resize(24)
Resize([20], NEAREST, max_size=22)
Resize((50, 31), BICUBIC)
Resize((19, 23), 2, antialias=False)
Resize(30, NEAREST_EXACT)
RandomResizedCrop(24)
RandomResizedCrop((20, 30), (0.5, 0.7), (0.5, 2), NEAREST, False)
RandomResizedCrop([16], (0.9, 1), (4, 5))
RandomResizedCrop(16, (0.9, 1), (0.1, 0.2))
CenterCrop(20)
CenterCrop((40, 21))
FiveCrop((20, 25))
FiveCrop(40)
TenCrop(16)
TenCrop(16, vertical_flip=True)
Pad(3, 7)
Pad((1, 2), (10, 20, 30))
Pad([1, 2, 3, 4], padding_mode='reflect')
Pad((-3, 2, 1, -4))
RandomCrop(24)
RandomCrop((37, 46))
RandomCrop((37, 30))
RandomCrop([30, 40], (1, 2, 3, 4), fill=9)
RandomCrop((50, 60), 2, True, padding_mode='symmetric')
RandomCrop((45, 20), pad_if_needed=True, fill=1)
RandomCrop(50)
RandomHorizontalFlip()
RandomVerticalFlip(0.7)
ColorJitter()
ColorJitter(0.4)
ColorJitter(contrast=(0.2, 0.6))
ColorJitter(saturation=1.5)
ColorJitter(hue=[-0.1, 0.4])
Compose([ColorJitter(0.4, 0.4, 0.4, 0.1)])
Grayscale()
Grayscale(3)
RandomGrayscale(0.6)
GaussianBlur(5)
GaussianBlur((3, 7), 1.5)
RandomInvert(0.7)
RandomAutocontrast(0.7)
RandomEqualize(0.7)
RandomPosterize(3, 0.7)
RandomSolarize(0.5, 0.7)
RandomSolarize(100, 0.7)
RandomAdjustSharpness(2, 0.7)
RandomRotation(40)
RandomRotation((10, 100), BILINEAR, expand=True, fill=1)
RandomRotation([-20, 5], center=(10, 12), fill=(1, 0, 1))
RandomRotation(30, BILINEAR, fill=None)
RandomAffine(20)
RandomAffine((5, 30), (0.1, 0.3), (0.7, 1.2), 10, BILINEAR, 1, (11, 30))
RandomAffine(0, scale=(0.8, 0.9), shear=(-5, 10, 3, 20))
RandomPerspective(p=0.8)
RandomPerspective(0.3, 1, NEAREST, fill=1)
ElasticTransform()
ElasticTransform([30.0, 80.0], [2.0, 3.0], NEAREST, 1)
ElasticTransform(2.0, 0.0)
RandomErasing(0.8)
RandomErasing(1, (0.1, 0.2), (1, 2), (1, 0, 1), True)
RandomErasing(1, (0.9, 1), (5, 6))
Compose([ConvertImageDtype(torch.float32), RandomErasing(1, value='random')])
Compose([Resize((4, 4), NEAREST), LinearTransformation({MATRIX})])
LinearTransformation({MATRIX})
AutoAugment()
AutoAugment(AutoAugmentPolicy.CIFAR10, BILINEAR, 1)
AutoAugment(AutoAugmentPolicy.SVHN, fill=[1, 0, 1])
RandAugment()
RandAugment(3, 14, 16, BILINEAR, 1)
TrivialAugmentWide()
TrivialAugmentWide(7, BILINEAR, 1)
AugMix()
AugMix(9, 2, 2, 0.4, False, NEAREST, 1)
Compose([Pad(2), RandomCrop(30), RandomHorizontalFlip()])
RandomApply([RandomCrop(20), RandomVerticalFlip()], 0.6)
RandomApply(torch.nn.ModuleList([CenterCrop(9)]))
RandomChoice([CenterCrop(9), RandomCrop(20), Pad(1)])
RandomChoice([CenterCrop(9), RandomCrop(20), Pad(1)], [1, 5, 3])
RandomOrder([RandomCrop(30), Pad((0, 5, 2, 0)), RandomHorizontalFlip()])
Lambda(lambda value: type(value).__name__)
"""

V1 = """
Compose([])
RandomHorizontalFlip(1.5)
Normalize(0.5, 0.25)
Normalize(torch.tensor([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.25]))
RandomCrop(torch.Size([20, 30]))
"""

V2 = """
Identity()
Lambda(lambda value: value + 1, Mask, KeyPoints)
ToImage()
ToPureTensor()
ConvertImageDtype()
ToDtype(torch.float32)
ToDtype(torch.float32, scale=True)
ToDtype({Image: torch.float32, Mask: torch.int64, 'others': None}, True)
ToDtype({torch.Tensor: torch.float64})
Resize(None, 'bilinear', 30)
RandomResize(20, 50)
RandomShortestSize([20, 33, 50], 48, 'nearest')
RandomShortestSize(21, antialias=False)
ScaleJitter((40, 60))
ScaleJitter((30, 20), (0.8, 1.3), 'nearest-exact')
RandomZoomOut(p=0.8)
RandomZoomOut({Image: (1, 2, 3), Mask: 9, 'others': 1}, (1.2, 1.6), 1)
RandomIoUCrop()
RandomIoUCrop(0.4, 0.8, 0.8, 1.2, [0.2, 0.4], 5)
Pad(2, {Mask: 255, PIL.Image.Image: 7})
RandomCrop(50, pad_if_needed=True, fill={Mask: 255, 'others': 0})
RandomRotation(30, fill={Mask: 7, Video: 9, torch.Tensor: 1})
RGB()
RandomChannelPermutation()
Compose([RandomPhotometricDistort()])
Compose([RandomPhotometricDistort((0.2, 0.4), (1.1, 1.3), (0, 0.5), (0.1, 0.3), 0.8)])
GaussianBlur([3], [0.7])
GaussianNoise()
GaussianNoise(0.1, 0.02, clip=False)
JPEG(30)
JPEG((5, 90))
UniformTemporalSubsample(3)
MixUp(num_classes=5)
MixUp(alpha=0.2, num_classes=7, labels_getter=lambda batch: batch[1])
CutMix(num_classes=5)
CutMix(alpha=3.0, num_classes=6)
CutMix(num_classes=3)
CutMix()
Compose([MixUp(num_classes=5), CutMix()])
ConvertBoundingBoxFormat('CXCYWH')
Compose([ConvertBoundingBoxFormat(BoundingBoxFormat.XYWH), RandomIoUCrop()])
Compose([SetClampingMode(None), CenterCrop(20), ClampBoundingBoxes()])
Compose([SetClampingMode(None), CenterCrop(20), ClampBoundingBoxes('hard')])
ClampKeyPoints()
SanitizeBoundingBoxes()
SanitizeBoundingBoxes(8, 600, None)
SanitizeBoundingBoxes(labels_getter=lambda sample: [sample[1]['labels'], sample[1]['points']])
SanitizeKeyPoints()
SanitizeKeyPoints('default')
"""

CASES = [
    (version, text)
    for version, table in (("v1", BOTH + V1), ("v2", BOTH + V2))
    for text in table.splitlines()
    if text
]

ALWAYS_REFUSED = {
    "FiveCrop(40)",
    "RandomCrop(50)",
    f"LinearTransformation({MATRIX})",
    "CutMix(num_classes=3)",
    "CutMix()",
}
"""The rows that are there for their error. Every other must give a result for some input."""

# The tolerances of docs/differences.md.
ONE_LEVEL = Tolerance(1)
HUE = Tolerance(1, 1e-4)
SMOOTH_WARP = Tolerance(1, 1e-4, mask_outliers=1e-3)
NEAREST_WARP = Tolerance(1, 1e-4, outliers=1e-3, mask_outliers=1e-3)
RESIZES = {"bilinear": Tolerance(2), "bicubic": Tolerance(1, outliers=5e-4, mean=0.2)}
# v2 rounds its blends of tensors otherwise than v1, and a later step such as Solarize can stretch that level
# to any size. test_policies.py holds each step to its own tolerance.
V2_POLICY_ON_TENSORS = Tolerance(1, 1e-4, outliers=0.01, mean=0.5)


def _of_step(step, form):
    name = type(step).__name__
    mode = getattr(step, "interpolation", "nearest")
    mode = Resampling(mode).name.lower() if isinstance(mode, int) else getattr(mode, "value", mode)
    if name in ("Resize", "RandomResizedCrop", "RandomResize", "RandomShortestSize", "ScaleJitter"):
        return RESIZES.get(mode, Tolerance())
    if name in ("RandomRotation", "RandomAffine", "RandomPerspective", "ElasticTransform"):
        return NEAREST_WARP if mode == "nearest" else SMOOTH_WARP
    if name in ("AutoAugment", "RandAugment") and isinstance(step, v2.Transform) and "pil" not in form:
        return V2_POLICY_ON_TENSORS
    if name in ("AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"):
        return NEAREST_WARP
    if name in ("ColorJitter", "RandomPhotometricDistort"):
        return HUE if step.hue else ONE_LEVEL if step.contrast or step.saturation else Tolerance()
    rounded = ("Grayscale", "RandomGrayscale", "GaussianBlur", "RandomAdjustSharpness", "RandomAutocontrast")
    return ONE_LEVEL if name in rounded else Tolerance()


def tolerance_of(transform, form="pil"):
    """The widest that any step of one of our transforms has."""
    steps = [tolerance_of(step, form) for step in getattr(transform, "transforms", ())]
    return functools.reduce(Tolerance.widened_to, steps, _of_step(transform, form))


def names_in(texts):
    return {name for text in texts for name in re.findall(r"(\w+)\(", text)}
