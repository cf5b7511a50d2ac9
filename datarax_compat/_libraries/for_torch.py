"""The adapters with which torch's loader collates our tensors, and libraries take our loader for torch's."""

from collections.abc import Sequence
from typing import Any

from datarax_compat._random import default_generator
from datarax_compat._tensor import OwnTensor
from datarax_compat._tensor.bridge import TorchArgument, to_torch
from datarax_compat._tensor.joining import stack
from datarax_compat.utils import data

_ASKED_FOR = (
    data.BatchSampler,
    data.DataLoader,
    data.DistributedSampler,
    data.IterableDataset,
    data.RandomSampler,
    data.SequentialSampler,
)


def add_bases(theirs: Any) -> None:
    """Trainers split a loader among processes by `isinstance`, and give each all the data of any other."""
    for cls in _ASKED_FOR:
        first, *rest = cls.__bases__
        cls.__bases__ = first, getattr(theirs, cls.__name__), *rest


def note_seed(_: Any) -> None:
    """Seen as torch is imported, its first seed can be told from any that the program gives it later."""
    default_generator.initial_seed()


def convert_leaves(v2: Any) -> None:
    """torchvision's v2 transforms pass by what they don't know, so an image would move without our boxes."""
    select = v2.Transform._needs_transform_list

    def converting(self: Any, flat_inputs: list[Any]) -> list[bool]:
        for index, leaf in enumerate(flat_inputs):
            if isinstance(leaf, TorchArgument):
                flat_inputs[index] = to_torch(leaf, keep_roles=True)
        return select(self, flat_inputs)

    v2.Transform._needs_transform_list = converting


def add_collation(collate: Any) -> None:
    collate.default_collate_fn_map[OwnTensor] = _collate


def _collate(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    return to_torch(stack(list(batch)))
