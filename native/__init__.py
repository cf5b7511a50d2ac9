"""Image operators, their composition, and pipelines, on JAX and Flax NNX.

A batch is a dict of arrays with a leading axis N, and its images are `(N, H, W, C)`.
"""

from native._batching import (
    BatchRemainderStrategy,
    PaddedBatch,
    pytree_combine_batches,
    pytree_split_in_batches,
    pytree_split_in_batches_with_remainder,
    scan_batched,
    vmap_batched,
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
from native._core.batch_operator import BatchOperator
from native._core.image_operator import Role
from native._core.keys import Key
from native._core.operator import Operator
from native._operators.arithmetic import BrightnessOperator, ContrastOperator, NoiseOperator
from native._operators.color import ColorJitter, GaussianBlur, Grayscale, RandomGrayscale
from native._operators.convert import (
    ChannelsFirst,
    ConvertImageDtype,
    Normalize,
    PILToTensor,
    ToPILImage,
    ToTensor,
)
from native._operators.crops import CenterCrop, Pad, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from native._operators.element import ElementOperator
from native._operators.resizes import RandomResizedCrop, Resize
from native._pipeline.pipeline import Pipeline
from native._pipeline.placement import to_device
from native._pipeline.split import SplitOperator
from native._sources.files import ImageFileSource
from native._sources.memory import MemorySource, MemorySourceConfig

__all__ = [
    "BatchOperator",
    "BatchRemainderStrategy",
    "BrightnessOperator",
    "CenterCrop",
    "ChannelsFirst",
    "ColorJitter",
    "CompositeOperatorConfig",
    "CompositeOperatorModule",
    "CompositionStrategy",
    "ContrastOperator",
    "ConvertImageDtype",
    "ElementOperator",
    "GaussianBlur",
    "Grayscale",
    "ImageFileSource",
    "Key",
    "MemorySource",
    "MemorySourceConfig",
    "NoiseOperator",
    "Normalize",
    "Operator",
    "PILToTensor",
    "Pad",
    "PaddedBatch",
    "Pipeline",
    "RandomCrop",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomOrder",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "Role",
    "SplitOperator",
    "ToPILImage",
    "ToTensor",
    "branching",
    "conditional_parallel",
    "conditional_sequential",
    "dynamic_sequential",
    "ensemble_max",
    "ensemble_mean",
    "ensemble_min",
    "ensemble_sum",
    "parallel",
    "pytree_combine_batches",
    "pytree_split_in_batches",
    "pytree_split_in_batches_with_remainder",
    "random_apply",
    "random_choice",
    "scan_batched",
    "sequential",
    "to_device",
    "vmap_batched",
    "weighted_parallel",
]
