"""What transforms and loaders share: calling a chain's steps, and translating it for whole batches."""

from datarax_compat._chains.builtin import BuiltinTransform
from datarax_compat._chains.chain import Chain
from datarax_compat._chains.kinds import PICTURES, TENSORS, Kind, Untraceable
from datarax_compat._chains.output import TORCH, Output
from datarax_compat._chains.step_clock import BUILT_IN_STEPS, StepClock, timing
from datarax_compat._chains.steps import run_step, run_steps
from datarax_compat._chains.torch_steps import with_torch_inputs
from datarax_compat._chains.translation import (
    name_of,
    read_torchvision_with,
    translate,
    translate_each,
    translate_sequence,
)
from datarax_compat._chains.translation_cache import Steps, TranslationCache
from native._pipeline.pending import DECODING

__all__ = [
    "BUILT_IN_STEPS",
    "DECODING",
    "PICTURES",
    "TENSORS",
    "TORCH",
    "BuiltinTransform",
    "Chain",
    "Kind",
    "Output",
    "StepClock",
    "Steps",
    "TranslationCache",
    "Untraceable",
    "name_of",
    "read_torchvision_with",
    "run_step",
    "run_steps",
    "timing",
    "translate",
    "translate_each",
    "translate_sequence",
    "with_torch_inputs",
]
