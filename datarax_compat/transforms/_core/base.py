"""The base of v1's transforms that act by chance."""

import native
from datarax_compat._chains import BuiltinTransform
from datarax_compat._random import stream
from datarax_compat.transforms._core import arguments


class RandomApplyBaseV1(BuiltinTransform):
    """The base of v1's transforms that act with probability `p`."""

    _repr_format = "p={p}"

    def __init__(self, p: float = 0.5) -> None:
        self.p = arguments.checked_probability(self, p)

    def _applies(self) -> bool:
        return stream().rand() < self.p


def identity_operator() -> native.Operator:
    return native.sequential([])
