"""`loader.explain()`."""

import dataclasses
from typing import Any

from datarax_compat._chains import name_of
from datarax_compat.utils.data import _state
from datarax_compat.utils.data._epoch import Epoch
from datarax_compat.utils.data._tasks import Result

_USED_EARLY = "the user's code uses each deferred value before it is stacked, or the batch after"


@dataclasses.dataclass(frozen=True)
class Report:
    """How a loader runs. Print it for a summary.

    Attributes:
        way: "whole batches", "deferred" (the user's code, then a compiled tail) or "eager" (nothing
            compiled).
        reasons: what keeps it from a faster way.
        host: the steps that run for each sample, on threads or in workers.
        jitted: the steps that run for each batch, in a compiled program.
        host_seconds: the mean for one sample, on one thread or worker.
        jitted_seconds: for one sample, from running the latest batch again. Several views count as one.
        compiles: how many programs its batches' shapes have needed.
        samples: how many samples the figures come from.
    """

    way: str
    reasons: tuple[str, ...]
    host: tuple[str, ...]
    jitted: tuple[str, ...]
    host_seconds: float
    jitted_seconds: float
    compiles: int
    samples: int

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.way}: {self.compiles} compiles, {self.samples} samples so far",
                f"  host    {self.host_seconds * 1e6:9.1f} us a sample  {', '.join(self.host)}",
                f"  jitted  {self.jitted_seconds * 1e6:9.1f} us a sample  "
                f"{', '.join(self.jitted) or 'nothing'}",
                *(f"  slower because {reason}" for reason in self.reasons),
            ]
        )


@dataclasses.dataclass
class Tally:
    """What a loader's batches have told it."""

    samples: int = 0
    seconds: float = 0.0
    at_once: dict[str, None] = dataclasses.field(default_factory=dict)
    reasons: dict[str, None] = dataclasses.field(default_factory=dict)
    warned: bool = False

    def add(self, result: Result) -> None:
        size, rows = result.real_size, result.task.rows
        self.samples += size if rows is None else int((rows < size).sum())
        if result.cost is not None:
            self.seconds += result.cost.seconds
            self.at_once.update(dict.fromkeys(result.cost.at_once))
            self.reasons.update(dict.fromkeys(result.cost.reasons))


def explain(loader: Any) -> Report:
    tally: Tally = loader._tally
    if not tally.samples and not loader._iterable:
        _load_one_batch(loader)
    if loader._whole is not None and (whole := loader._whole.explain()) is not None:
        return Report("whole batches", (), **whole._asdict(), samples=tally.samples)
    tails = [split.explain() for split in loader._exit.splits]
    reasons = [*tally.reasons, loader._why_samples]
    if tally.samples and not tails and not tally.reasons:
        reasons.append(_USED_EARLY)
    if loader._unshippable:
        reasons.append(f"the dataset can't go to workers: {loader._unshippable}")
    call = f"{type(loader.dataset).__name__}.{'__iter__' if loader._iterable else '__getitem__'}"
    return Report(
        "deferred" if tails else "eager",
        tuple(filter(None, reasons)),
        (call, *tally.at_once, *(step for tail in tails for step in tail.host), name_of(loader.collate_fn)),
        tuple(step for tail in tails for step in tail.jitted),
        tally.seconds / max(tally.samples, 1),
        sum(tail.jitted_seconds for tail in tails),
        sum(tail.compiles for tail in tails),
        tally.samples,
    )


def _load_one_batch(loader: Any) -> None:
    """Leaves the generators and the loader's place as they were."""
    generators = _state.generators_of(loader)
    states = _state.states_of(generators)
    try:
        next(Epoch(loader, None), None)
    finally:
        _state.set_states(generators, states)
