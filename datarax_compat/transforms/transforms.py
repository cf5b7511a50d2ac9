"""torchvision's `transforms.transforms`: every v1 transform but the AutoAugment family."""

from datarax_compat.transforms._families.color import ColorJitter, GaussianBlur, Grayscale, RandomGrayscale
from datarax_compat.transforms._families.containers import (
    Compose,
    Lambda,
    RandomApply,
    RandomChoice,
    RandomOrder,
)
from datarax_compat.transforms._families.containers import RandomTransforms as RandomTransforms
from datarax_compat.transforms._families.conversions import (
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToPILImage,
    ToTensor,
)
from datarax_compat.transforms._families.crops import (
    CenterCrop,
    FiveCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    TenCrop,
)
from datarax_compat.transforms._families.elastic import ElasticTransform
from datarax_compat.transforms._families.pixels import LinearTransformation, RandomErasing
from datarax_compat.transforms._families.resizes import RandomResizedCrop, Resize
from datarax_compat.transforms._families.tone import (
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from datarax_compat.transforms._families.warps import (
    RandomAffine,
    RandomPerspective,
    RandomRotation,
)
from datarax_compat.transforms.functional import InterpolationMode

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ConvertImageDtype",
    "ElasticTransform",
    "FiveCrop",
    "GaussianBlur",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "LinearTransformation",
    "Normalize",
    "PILToTensor",
    "Pad",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPerspective",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
    "ToPILImage",
    "ToTensor",
]
