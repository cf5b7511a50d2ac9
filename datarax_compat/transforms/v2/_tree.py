"""Taking a nested sample apart and putting it together again, as torch does.

`jax.tree` won't do: it sorts a dict's keys, though the first plain tensor is the one that counts as the
image, and it looks inside a Tensor.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

from datarax_compat.tv_tensors._foreign import adopt

_MAPPINGS = frozenset({dict, OrderedDict, defaultdict})
_SEQUENCES = frozenset({list, tuple, deque})


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def leaves_of(sample: Any) -> list[Any]:
    """The leaves in order. torchvision's own tv_tensors become ours."""
    if type(sample) in _MAPPINGS:
        sample = sample.values()
    elif type(sample) not in _SEQUENCES and not _is_named_tuple(sample):
        return [adopt(sample)]
    return [leaf for child in sample for leaf in leaves_of(child)]


def rebuilt(sample: Any, leaves: Iterator[Any]) -> Any:
    """New containers like those of `sample`, around `leaves`."""
    if type(sample) in _MAPPINGS:
        result = sample.copy()
        result.update((name, rebuilt(child, leaves)) for name, child in sample.items())
        return result
    if type(sample) not in _SEQUENCES and not _is_named_tuple(sample):
        return next(leaves)
    children = [rebuilt(child, leaves) for child in sample]
    if type(sample) is deque:
        return deque(children, sample.maxlen)
    return type(sample)(children) if type(sample) in _SEQUENCES else type(sample)(*children)


def sample_of(inputs: tuple[Any, ...]) -> Any:
    """A transform's arguments as one sample."""
    return inputs if len(inputs) > 1 else inputs[0]
