"""What transforms and loaders share: the translation of a chain, and values whose computation waits."""

from datarax_compat._chains.builtin import BuiltinTransform
from datarax_compat._chains.chain import Chain
from datarax_compat._chains.deferred import is_pending, reduce_pending
from datarax_compat._chains.deferring import LoaderScope, Seen, Steps
from datarax_compat._chains.kinds import PICTURES, TENSORS, Kind, Untraceable
from datarax_compat._chains.output import Output
from datarax_compat._chains.steps import run_steps
from datarax_compat._chains.translation import name_of, translate, translate_each, translate_sequence

__all__ = [
    "PICTURES",
    "TENSORS",
    "BuiltinTransform",
    "Chain",
    "Kind",
    "LoaderScope",
    "Output",
    "Seen",
    "Steps",
    "Untraceable",
    "is_pending",
    "name_of",
    "reduce_pending",
    "run_steps",
    "translate",
    "translate_each",
    "translate_sequence",
]
