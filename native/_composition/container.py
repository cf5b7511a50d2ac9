"""The base class of composite operators."""

from collections.abc import Sequence
from typing import Any

from flax import nnx

from native._core.keys import Key
from native._core.modes import Branch, Mode
from native._core.operator import BuiltIn, Operator
from native.functional import Size
from native.host import add_context

_CHOICES = 1 << 24
"""Where the keys of choices begin, clear of the operators' own."""

UNCHANGED = Branch("the unchanged sample", lambda value, params, mode: value)


class Container(BuiltIn):
    """An operator that holds others. Its parameters are `{"operators": [...], "choices": [...]}`.

    `draw` fills both lists with keys, because a child can draw only once it sees the size of its input, and a
    condition only once it sees the sample. Put a child's parameters, or a choice's answer, in place of a key
    to fix it.
    """

    def __init__(self, operators: Sequence[Operator], rngs: nnx.Rngs | None) -> None:
        super().__init__(rngs=rngs)
        self.operators = nnx.List(operators)

    def _count_choices(self) -> int:
        raise NotImplementedError

    def draw(self, key: Any, size: Size | None) -> dict[str, list[Any]]:
        key = Key.of(key)
        return {
            "operators": [key.child(index) for index in range(len(self.operators))],
            "choices": [key.child(_CHOICES + index) for index in range(self._count_choices())],
        }

    def _children(self) -> tuple[Operator, ...]:
        return tuple(self.operators)

    def _branches(self) -> list[Branch]:
        """Each child as a function of the list of all the children's parameters."""

        def branch(index: int, child: Operator) -> Branch:
            label = f"operators[{index}] ({child._label()})"

            def run(value: Any, params: list[Any], mode: Mode) -> Any:
                try:
                    return child._run(value, params[index], mode)
                except Exception as error:
                    add_context(error, f"in {label} of {self._label()}")
                    raise

            return Branch(label, run)

        return [branch(index, child) for index, child in enumerate(self._children())]

    def _worth_looping(self, *children: Operator) -> bool:
        """Whether a batch should go a sample at a time through these, to skip the branches not taken."""
        return any(child._costly() for child in children) and not any(
            child._sees_batch() for child in children
        )

    def _keeps(self, size: Size | None) -> bool:
        return all(child.output_size(size) == size for child in self._children())

    def _traceable(self, size: Size) -> bool:
        return super()._traceable(size) and all(child._traceable(size) for child in self._children())

    def _costly(self) -> bool:
        return any(child._costly() for child in self._children())

    def _is_built_in(self) -> bool:
        return all(child._is_built_in() for child in self._children())

    def _writes(self) -> frozenset[Any]:
        return frozenset().union(*(child._writes() for child in self._children()))
