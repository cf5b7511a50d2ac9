"""What transforms and loaders share: the translation of a chain, and values whose computation waits."""

from datarax_compat._chains.kinds import PICTURES, TENSORS, Kind, Untraceable
from datarax_compat._chains.steps import run_steps
from datarax_compat._chains.stock import Stock
from datarax_compat._chains.translation import name_of, translate, translate_each, translate_in_turn

__all__ = [
    "PICTURES",
    "TENSORS",
    "Kind",
    "Stock",
    "Untraceable",
    "name_of",
    "run_steps",
    "translate",
    "translate_each",
    "translate_in_turn",
]
