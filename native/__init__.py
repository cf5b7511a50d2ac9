"""Image operators, their composition, and pipelines, on JAX and Flax NNX.

A batch is a dict of arrays with a leading axis N, and its images are `(N, H, W, C)`.
"""

from native._batching import (
    BatchRemainderStrategy,
    DynamicVMapFlexibleLength,
    PaddedBatch,
    pytree_add_first_axis,
    pytree_combine_batches,
    pytree_concatenate_each_leaf,
    pytree_dynamic_slice_in_dim,
    pytree_dynamic_slice_in_dim__oob_set_nan,
    pytree_dynamic_slice_in_dim__vmapped,
    pytree_dynamic_slice_in_dim__vmapped__oob_set_nan,
    pytree_get_shape_at_axis_equal,
    pytree_get_shape_first_axis_equal,
    pytree_get_shape_first_n_equal,
    pytree_get_shape_last_axis_equal,
    pytree_get_shape_last_n_equal,
    pytree_pad,
    pytree_split_in_batches,
    pytree_split_in_batches_with_remainder,
    pytree_squeeze_first_axis,
    pytree_sub_index_each_leaf,
    scan_batched,
    scan_batched_dynamic_padded,
    vmap_batched,
    vmap_batched_scan,
)
from native._composition.composite import CompositeOperatorModule
from native._composition.config import CompositeOperatorConfig, CompositionStrategy
from native._composition.random_order import RandomOrder
from native._composition.shortcuts import (
    branching,
    conditional_parallel,
    conditional_sequential,
    dynamic_sequential,
    ensemble_max,
    ensemble_mean,
    ensemble_min,
    ensemble_sum,
    parallel,
    random_apply,
    random_choice,
    sequential,
    weighted_parallel,
)
from native._composition.train_only import train_only
from native._core.batch_operator import BatchOperator
from native._core.image_operator import Role
from native._core.keys import Key
from native._core.operator import Operator
from native._drawing import draw_box, draw_points, tint_masks
from native._operators.annotations import (
    ClampBoundingBoxes,
    ClampKeyPoints,
    ConvertBoundingBoxFormat,
    SanitizeBoundingBoxes,
    SanitizeKeyPoints,
)
from native._operators.arithmetic import BrightnessOperator, ContrastOperator, NoiseOperator
from native._operators.augment import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from native._operators.block_erasing import BlockErasing
from native._operators.cast import CastFloats
from native._operators.color import (
    RGB,
    ColorJitter,
    GaussianBlur,
    Grayscale,
    RandomChannelPermutation,
    RandomPhotometricDistort,
)
from native._operators.convert import (
    ChannelsFirst,
    ConvertImageDtype,
    Identity,
    LinearTransformation,
    Normalize,
    PILToTensor,
    ToDtype,
    ToPILImage,
    ToTensor,
)
from native._operators.crops import CenterCrop, Pad, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from native._operators.element import ElementOperator
from native._operators.mixing import CutMix, MixUp
from native._operators.noise import GaussianNoise, RandomErasing
from native._operators.padding import pad_boxes
from native._operators.policies import PolicyAugment
from native._operators.policy_steps import PolicyStep
from native._operators.resizes import RandomResizedCrop, Resize
from native._operators.tone import (
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from native._operators.views import FiveCrop, TenCrop, UniformTemporalSubsample
from native._operators.warps import ElasticTransform, RandomAffine, RandomPerspective, RandomRotation
from native._pipeline.dag import dag
from native._pipeline.explanation import Explanation
from native._pipeline.pipeline import Pipeline
from native._pipeline.placement import local_rows, to_device
from native._sources.files import ImageFileSource
from native._sources.memory import MemorySource, MemorySourceConfig
from native._sources.shards.file import StorageError
from native._sources.shards.source import ShardSource
from native.host import ImageCache

__version__ = "0.1.0"

__all__ = [
    "RGB",
    "AugMix",
    "AutoAugment",
    "BatchOperator",
    "BatchRemainderStrategy",
    "BlockErasing",
    "BrightnessOperator",
    "CastFloats",
    "CenterCrop",
    "ChannelsFirst",
    "ClampBoundingBoxes",
    "ClampKeyPoints",
    "ColorJitter",
    "CompositeOperatorConfig",
    "CompositeOperatorModule",
    "CompositionStrategy",
    "ContrastOperator",
    "ConvertBoundingBoxFormat",
    "ConvertImageDtype",
    "CutMix",
    "DynamicVMapFlexibleLength",
    "ElasticTransform",
    "ElementOperator",
    "Explanation",
    "FiveCrop",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Identity",
    "ImageCache",
    "ImageFileSource",
    "Key",
    "LinearTransformation",
    "MemorySource",
    "MemorySourceConfig",
    "MixUp",
    "NoiseOperator",
    "Normalize",
    "Operator",
    "PILToTensor",
    "Pad",
    "PaddedBatch",
    "Pipeline",
    "PolicyAugment",
    "PolicyStep",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "Role",
    "SanitizeBoundingBoxes",
    "SanitizeKeyPoints",
    "ShardSource",
    "StorageError",
    "TenCrop",
    "ToDtype",
    "ToPILImage",
    "ToTensor",
    "TrivialAugmentWide",
    "UniformTemporalSubsample",
    "branching",
    "conditional_parallel",
    "conditional_sequential",
    "dag",
    "draw_box",
    "draw_points",
    "dynamic_sequential",
    "ensemble_max",
    "ensemble_mean",
    "ensemble_min",
    "ensemble_sum",
    "local_rows",
    "pad_boxes",
    "parallel",
    "pytree_add_first_axis",
    "pytree_combine_batches",
    "pytree_concatenate_each_leaf",
    "pytree_dynamic_slice_in_dim",
    "pytree_dynamic_slice_in_dim__oob_set_nan",
    "pytree_dynamic_slice_in_dim__vmapped",
    "pytree_dynamic_slice_in_dim__vmapped__oob_set_nan",
    "pytree_get_shape_at_axis_equal",
    "pytree_get_shape_first_axis_equal",
    "pytree_get_shape_first_n_equal",
    "pytree_get_shape_last_axis_equal",
    "pytree_get_shape_last_n_equal",
    "pytree_pad",
    "pytree_split_in_batches",
    "pytree_split_in_batches_with_remainder",
    "pytree_squeeze_first_axis",
    "pytree_sub_index_each_leaf",
    "random_apply",
    "random_choice",
    "scan_batched",
    "scan_batched_dynamic_padded",
    "sequential",
    "tint_masks",
    "to_device",
    "train_only",
    "vmap_batched",
    "vmap_batched_scan",
    "weighted_parallel",
]
