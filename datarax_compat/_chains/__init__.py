"""What transforms and loaders share: the translation of a chain, and values whose computation waits."""

from datarax_compat._chains.builtin import BuiltinTransform
from datarax_compat._chains.chain import Chain, Mix
from datarax_compat._chains.deferred import Pending, finish_on_host, pending_of
from datarax_compat._chains.kinds import PICTURES, TENSORS, Kind, Untraceable
from datarax_compat._chains.output import TORCH, Output
from datarax_compat._chains.scope import FallbackLog, LoaderScope
from datarax_compat._chains.step_clock import BUILT_IN_STEPS, DECODING
from datarax_compat._chains.steps import run_steps
from datarax_compat._chains.translation import (
    name_of,
    read_torchvision_with,
    translate,
    translate_each,
    translate_sequence,
)
from datarax_compat._chains.translation_cache import Refusal, Steps, TranslationCache

__all__ = [
    "BUILT_IN_STEPS",
    "DECODING",
    "PICTURES",
    "TENSORS",
    "TORCH",
    "BuiltinTransform",
    "Chain",
    "FallbackLog",
    "Kind",
    "LoaderScope",
    "Mix",
    "Output",
    "Pending",
    "Refusal",
    "Steps",
    "TranslationCache",
    "Untraceable",
    "finish_on_host",
    "name_of",
    "pending_of",
    "read_torchvision_with",
    "run_steps",
    "translate",
    "translate_each",
    "translate_sequence",
]
