"""The shapes of a loader's batches, since a jitted step compiles again for each."""

from typing import Any

import jax
import numpy as np

_MOST_SHAPES = 1000
_ARRAYS = (jax.Array, np.ndarray)
_NUMBERS = (bool, int, float, complex, jax.Array)


def _why_refused(leaf: Any) -> str:
    if isinstance(leaf, np.ndarray | np.generic):
        return f"an array of {leaf.dtype}" if leaf.dtype.kind in "OSUMm" else ""
    return "" if isinstance(leaf, _NUMBERS) else f"a {type(leaf).__name__}"


class BatchShapes:
    """Counts the ways in which batches have differed to `jit`: in structure, shapes or dtypes.

    Attributes:
        refused: for each field that `jit` wouldn't take, what it is and what to do.
    """

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self.refused: dict[Any, str] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def add(self, batch: Any) -> None:
        if len(self._seen) >= _MOST_SHAPES:
            return
        try:
            leaves, structure = jax.tree.flatten(batch)
            mark = hash((structure, *map(_form, leaves)))
        except (TypeError, ValueError) as error:
            self.refused["batch"] = f"the batch, which JAX can't flatten ({error}). Use dicts with str keys"
            return
        if mark not in self._seen:
            self._seen.add(mark)
            self._note_refused(batch)

    def _note_refused(self, batch: Any) -> None:
        for path, leaf in jax.tree.leaves_with_path(batch):
            if what := _why_refused(leaf):
                # A list with an item for each sample counts once.
                while len(path) > 1 and isinstance(path[-1], jax.tree_util.SequenceKey):
                    path = path[:-1]
                name = f"batch{jax.tree_util.keystr(path)}"
                fix = (
                    "Register its class with jax.tree_util.register_dataclass, or make it a dict of tensors"
                    if hasattr(leaf, "__dict__") and not hasattr(leaf, "getbands")
                    else "Take it out of the batch before the step, or make it a tensor in the dataset"
                )
                field = [key for key in path[1:] if not isinstance(key, jax.tree_util.SequenceKey)]
                self.refused.setdefault((*path[:1], *field), f"{name}, which holds {what}. {fix}")


def _form(leaf: Any) -> Any:
    return (leaf.shape, leaf.dtype) if isinstance(leaf, _ARRAYS) else type(leaf)
