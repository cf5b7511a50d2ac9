"""The stored form of what a stream with no `state_dict` remembers, and whether it can be resumed from."""

import warnings
from typing import Any, TypedDict

from datarax_compat.utils.data._loader.messages import GO_ON

_FEW_PASSES = 2
"""A look at one batch and then a whole pass may both be needed to fill a cache."""
MOST_PASSES = 1000
"""No more are noted for replay, since a loop may start a pass for each step."""


class EarlierPass(TypedDict):
    """A pass that must be replayed, as JSON values.

    Attributes:
        paths: the parts that make it so, as in `parts_of`.
        values: by path, what to put back before it.
        samples: how many to read. None for all.
        draws: what its random draws follow from.
    """

    paths: list[str]
    values: dict[str, Any]
    samples: int | None
    draws: Any


class Remembered(TypedDict):
    """A stream between two passes, as JSON values.

    Attributes:
        values: what to put back after the replays.
        unfinished: the paths that a pass has changed since, if that hasn't ended.
        from_loop: the latest values of the attributes that the training loop sets between two batches.
    """

    passes: list[EarlierPass]
    values: dict[str, Any]
    unfinished: list[str]
    from_loop: dict[str, Any]


def nothing_remembered() -> Remembered:
    return {"passes": [], "values": {}, "unfinished": [], "from_loop": {}}


def to_resume_from(stream: Any, remembered: Remembered, is_under_way: bool, strict: bool) -> Remembered:
    """What is remembered, checked. If it takes long to restore, `strict` says whether to do so."""
    name = type(stream).__name__
    # A pass that is under way is replayed, which does to the stream what it did before.
    if strict and remembered["unfinished"] and not is_under_way:
        raise RuntimeError(
            f"Can't resume exactly: a pass over {name} changes {name}{remembered['unfinished'][0]}, and the "
            f"state doesn't say how far the last one went. Take it after the next batch from each worker, or "
            f"give {name} state_dict and load_state_dict. {GO_ON}"
        )
    if len(passes := remembered["passes"]) > _FEW_PASSES:
        if not strict:
            return nothing_remembered()
        if len(passes) > MOST_PASSES:
            raise RuntimeError(
                f"Can't resume exactly: over {MOST_PASSES} passes have changed "
                f"{name}{passes[-1]['paths'][0]}, which can't be stored. Give {name} state_dict and "
                f"load_state_dict. {GO_ON}"
            )
        warnings.warn(
            f"Resuming reads {len(passes)} earlier passes over {name} again, because they changed "
            f"{name}{passes[-1]['paths'][0]}, which can't be stored. To resume at once, give {name} "
            f"state_dict and load_state_dict. {GO_ON}",
            stacklevel=5,
        )
    return remembered
