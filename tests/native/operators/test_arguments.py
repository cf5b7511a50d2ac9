"""A bad argument fails when the operator is made, and the message names it."""

import inspect

import numpy as np
import pytest
from torchvision.transforms import v2

import native

BAD = [
    ("AugMix", {"severity": 11}, ValueError),
    ("AugMix", {"mixture_width": 0}, ValueError),
    ("AugMix", {"chain_depth": 1.5}, TypeError),
    ("AugMix", {"alpha": 0}, ValueError),
    ("AugMix", {"interpolation": "bicubic"}, ValueError),
    ("AutoAugment", {"policy": "mnist"}, ValueError),
    ("AutoAugment", {"fill": "grey"}, TypeError),
    ("CenterCrop", {"size": (1, 2, 3)}, ValueError),
    ("ColorJitter", {"hue": 0.6}, ValueError),
    ("ColorJitter", {"brightness": -1}, ValueError),
    ("ConvertBoundingBoxFormat", {"format": "yxyx"}, ValueError),
    ("ConvertBoundingBoxFormat", {"format": "xywh", "old_format": "xywhr"}, ValueError),
    ("CutMix", {"num_classes": 0}, ValueError),
    ("ElasticTransform", {"alpha": (1, 2, 3)}, ValueError),
    ("ElasticTransform", {"sigma": (0, 2)}, ValueError),
    ("FiveCrop", {"size": 2.5}, TypeError),
    ("GaussianBlur", {"kernel_size": 4}, ValueError),
    ("GaussianBlur", {"kernel_size": 3, "sigma": 0}, ValueError),
    ("GaussianNoise", {"sigma": -1}, ValueError),
    ("Grayscale", {"num_output_channels": 2}, ValueError),
    ("LinearTransformation", {"transformation_matrix": np.eye(3), "mean_vector": np.ones(2)}, ValueError),
    ("MixUp", {"alpha": -1}, ValueError),
    ("Normalize", {"mean": 0, "std": (1, 0, 1)}, ValueError),
    ("Pad", {"padding": (1, 2, 3)}, ValueError),
    ("Pad", {"padding": 1, "padding_mode": "wrap"}, ValueError),
    ("RandAugment", {"magnitude": 31}, ValueError),
    ("RandAugment", {"num_ops": -1}, ValueError),
    ("RandomAdjustSharpness", {"sharpness_factor": -1}, ValueError),
    ("RandomAffine", {"degrees": 0, "translate": (0.1, 2)}, ValueError),
    ("RandomAffine", {"degrees": 0, "scale": (0, 1)}, ValueError),
    ("RandomAffine", {"degrees": 0, "shear": (1, 2, 3)}, ValueError),
    ("RandomCrop", {"size": 0}, ValueError),
    ("RandomErasing", {"scale": (0.1, 2)}, ValueError),
    ("RandomErasing", {"value": "mean"}, ValueError),
    ("RandomHorizontalFlip", {"p": 2}, ValueError),
    ("RandomInvert", {"p": "often"}, TypeError),
    ("RandomInvert", {"feild": "image"}, TypeError),
    ("RandomInvert", {"roles": {"depth": "picture"}}, ValueError),
    ("RandomPerspective", {"distortion_scale": 1.5}, ValueError),
    ("RandomPhotometricDistort", {"hue": (-1, 1)}, ValueError),
    ("RandomPosterize", {"bits": 9}, ValueError),
    ("RandomResizedCrop", {"size": 8, "ratio": (2, 1)}, ValueError),
    ("RandomRotation", {"degrees": -5}, ValueError),
    ("RandomRotation", {"degrees": 5, "center": 3}, ValueError),
    ("RandomRotation", {"degrees": 5, "interpolation": "lanczos"}, ValueError),
    ("RandomSolarize", {"threshold": (1, 2)}, TypeError),
    ("Resize", {"size": 8, "max_size": 8}, ValueError),
    ("SanitizeBoundingBoxes", {"min_size": 0}, ValueError),
    ("ToDtype", {"dtype": None}, TypeError),
    ("TrivialAugmentWide", {"num_magnitude_bins": 1}, ValueError),
    ("UniformTemporalSubsample", {"num_samples": 0}, ValueError),
]


@pytest.mark.parametrize(("name", "arguments", "error"), BAD)
def test_a_bad_argument_fails_at_construction(name, arguments, error):
    with pytest.raises(error, match=list(arguments)[-1]):
        getattr(native, name)(**arguments)


@pytest.mark.parametrize("name", sorted(set(native.__all__) & set(vars(v2)) - {"RandomOrder"}))
def test_arguments_have_torchvisions_names_order_and_defaults(name):
    ours, theirs = (inspect.signature(getattr(module, name).__init__).parameters for module in (native, v2))
    # Arrays are never changed in place, rows are never dropped, and only upright boxes are clamped.
    meaningless = {"self", "inplace", "labels_getter", "clamping_mode", "mode"}
    wanted = [each for each in theirs if each not in meaningless]
    assert list(ours)[1 : len(wanted) + 1] == wanted
    for each in wanted:
        default = getattr(theirs[each].default, "value", theirs[each].default)
        assert (ours[each].default or None) == (default or None) or each == "dtype"
