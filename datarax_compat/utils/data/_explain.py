"""`loader.explain()`."""

import dataclasses

from datarax_compat._chains import name_of
from datarax_compat.utils.data import _sampler_state
from datarax_compat.utils.data._checkpoint import all_generators
from datarax_compat.utils.data._iterator import EpochIterator
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._session import Session
from native._pipeline.engine import kernel_status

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
        kernels: what decodes and resizes a whole batch's files: compiled kernels, or Pillow and why.
    """

    way: str
    reasons: tuple[str, ...]
    host: tuple[str, ...]
    jitted: tuple[str, ...]
    host_seconds: float
    jitted_seconds: float
    compiles: int
    samples: int
    kernels: str = ""

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.way}: {self.compiles} compiles, {self.samples} samples so far",
                f"  host    {self.host_seconds * 1e6:9.1f} us a sample  {', '.join(self.host)}",
                f"  jitted  {self.jitted_seconds * 1e6:9.1f} us a sample  "
                f"{', '.join(self.jitted) or 'nothing'}",
                *([f"  decoding by {self.kernels}"] if self.kernels else []),
                *(f"  slower because {reason}" for reason in self.reasons),
            ]
        )


def explain(options: Options, session: Session) -> Report:
    tally = session.tally
    if not tally.samples and not options.iterable:
        _load_one_batch(options, session)
    if not session.refusal and (engine := session.engines.latest) is not None:
        kernels = kernel_status() if engine.loader.name == "decode" else ""
        return Report(
            "whole batches", (), **engine.explain()._asdict(), samples=tally.samples, kernels=kernels
        )
    tails = [split.explain() for split in session.to_device.splits]
    reasons = [*tally.reasons, session.refusal]
    if tally.deferred and not tails:
        reasons.append(_USED_EARLY)
    if session.used_jax:
        reasons.append(f"workers are spawned, since they compute with JAX at {session.used_jax}")
    if session.unpicklable:
        reasons.append(f"the dataset can't go to workers: {session.unpicklable}")
    call = f"{type(options.dataset).__name__}.{'__iter__' if options.iterable else '__getitem__'}"
    host = call, *tally.eager_steps, *(step for tail in tails for step in tail.host)
    return Report(
        "deferred" if tails else "eager",
        tuple(filter(None, reasons)),
        (*host, name_of(options.collate_fn)),
        tuple(step for tail in tails for step in tail.jitted),
        tally.seconds / max(tally.samples, 1),
        sum(tail.jitted_seconds for tail in tails),
        sum(tail.compiles for tail in tails),
        tally.samples,
    )


def _load_one_batch(options: Options, session: Session) -> None:
    """Leaves the generators and the loader's position as they were."""
    handles = list(all_generators(options).values())
    states, counters = [handle.get() for handle in handles], _sampler_state.counters(options.samplers())
    try:
        next(EpochIterator(options, session, session.begin(options), {}, lambda *_: None, []), None)
    finally:
        _sampler_state.set_attributes(list(options.samplers()), counters)
        for handle, state in zip(handles, states, strict=True):
            if handle.get() != state:
                handle.set(state)
