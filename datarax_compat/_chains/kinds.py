"""The kinds of value that a chain of transforms passes along."""

import enum


class Kind(enum.Enum):
    """It decides which arithmetic a transform follows, and whether torchvision would accept the value."""

    PIL = "a PIL image"
    TENSOR = "a tensor"
    IMAGE = "a tv_tensors.Image"
    NDARRAY = "a NumPy array"

    # A kind is part of a key for each sample, and `Enum` hashes in Python.
    __hash__ = object.__hash__


TENSORS = frozenset({Kind.TENSOR, Kind.IMAGE})
PICTURES = TENSORS | {Kind.PIL}


class Untraceable(TypeError):
    """A step has no native operator. A loader then goes sample by sample, and `to_native` raises this."""


class WrongKind(Untraceable):
    """A step has a native operator, but not for the kind of value that it is given."""
