"""One call of each transform's constructor, which the gallery draws and the compatibility table tries."""

from types import ModuleType
from typing import Any

import datarax_compat
from datarax_compat import transforms
from datarax_compat.transforms import v2

_STEPS = "[RandomHorizontalFlip(), RandomInvert()]"
_ARGUMENTS = {
    "CenterCrop": "64",
    "ColorJitter": "0.5, 0.5, 0.5, 0.2",
    "Compose": _STEPS,
    "ConvertBoundingBoxFormat": "'XYWH'",
    "ConvertImageDtype": "torch.float32",
    "CutMix": "num_classes=2",
    "ElasticTransform": "alpha=80.0",
    "FiveCrop": "64",
    "GaussianBlur": "9, (0.5, 3)",
    "JPEG": "(2, 15)",
    "Lambda": "abs",
    "LinearTransformation": "torch.eye(3), torch.zeros(3)",
    "MixUp": "num_classes=2",
    "Normalize": "[0.5], [0.25]",
    "Pad": "16, padding_mode='reflect'",
    "RandomAdjustSharpness": "5, p=1",
    "RandomAffine": "20, (0.2, 0.2), shear=20",
    "RandomApply": _STEPS,
    "RandomAutocontrast": "p=1",
    "RandomChoice": _STEPS,
    "RandomCrop": "80, padding=12",
    "RandomEqualize": "p=1",
    "RandomErasing": "p=1",
    "RandomInvert": "p=1",
    "RandomOrder": _STEPS,
    "RandomPerspective": "p=1",
    "RandomPhotometricDistort": "p=1",
    "RandomPosterize": "2, p=1",
    "RandomResize": "40, 96",
    "RandomResizedCrop": "96",
    "RandomRotation": "45",
    "RandomShortestSize": "[48, 72, 96]",
    "RandomSolarize": "160, p=1",
    "RandomZoomOut": "p=1",
    "Resize": "(48, 96)",
    "ScaleJitter": "(48, 48)",
    "SetClampingMode": "'hard'",
    "TenCrop": "64",
    "ToDtype": "torch.float32, scale=True",
    "UniformTemporalSubsample": "4",
}


def names_in(version: ModuleType) -> set[str]:
    return {name for name in version.__all__ if hasattr(getattr(version, name), "to_native")} - {"Transform"}


def call_of(name: str) -> str:
    return f"{name}({_ARGUMENTS.get(name, '')})"


def make(name: str, version: ModuleType = v2) -> Any:
    return eval(call_of(name), {**vars(version), "torch": datarax_compat})


VERSIONS = {"v1": transforms, "v2": v2}
