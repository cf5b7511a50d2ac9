"""`loader.explain()`."""

import dataclasses
from collections.abc import Iterator, Mapping

from datarax_compat._chains import DECODING, name_of
from datarax_compat.utils.data._loader.explain.advice import best_change
from datarax_compat.utils.data._loader.iterator import EpochIterator
from datarax_compat.utils.data._loader.messages import EpochConfig
from datarax_compat.utils.data._loader.options import Options
from datarax_compat.utils.data._loader.order import sampler_state
from datarax_compat.utils.data._loader.order.checkpoint import all_generators
from datarax_compat.utils.data._loader.order.generators import handle_of
from datarax_compat.utils.data._loader.order.parts import parts_of
from datarax_compat.utils.data._loader.order.resuming import name_of_sampler
from datarax_compat.utils.data._loader.order.start import begin, kept_as_they_are
from datarax_compat.utils.data._loader.routes.dataset_view import decodes_files
from datarax_compat.utils.data._loader.routes.fetch import dataset_call
from datarax_compat.utils.data._loader.routes.session import Session
from native.host import add_context, kernel_status

_HOOKED = "worker_init_fn sets a generator that the chain draws from, or changes the dataset"


@dataclasses.dataclass(frozen=True)
class Report:
    """How a loader runs. Print it for a summary.

    Attributes:
        way: "whole batches", "deferred" (sample by sample, and then a compiled tail) or "eager" (sample by
            sample, with nothing compiled).
        reasons: what keeps it from a faster way.
        host: the steps that run for each sample, on threads or in workers.
        jitted: the steps that run for each batch, in a compiled program.
        host_seconds: the mean for one sample, on one thread or worker.
        jitted_seconds: for one sample, from running the latest batch again. Several views count as one.
        compiles: how many programs its batches' shapes have needed.
        samples: how many samples the figures come from.
        kernels: what decodes and resizes files: the compiled kernels, or Pillow and why.
        step_seconds: `host_seconds`, divided among the user's own steps and the built-in work.
        waiting: the share of the loop's time that it has spent asking for batches, without each epoch's
            first. None until it has taken two in a row. A loop that never waits for its own steps runs ahead
            of the device, so this is then too high.
        advice: the one change that is likely to gain most.
        from_torchvision: whether torchvision's own transforms were translated to this package's.
        shapes: how many shapes its batches have had, up to 1,000. A jitted step compiles for each.
        refused_by_jit: each field that `jax.jit` wouldn't take as an argument, with the fix.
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
    step_seconds: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)
    waiting: float | None = None
    advice: str = ""
    from_torchvision: bool = False
    shapes: int = 0
    refused_by_jit: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{self.way}: {self.compiles} compiles, {self.samples} samples so far",
                f"  host    {self.host_seconds * 1e6:9.1f} us a sample  {', '.join(self.host)}",
                *(
                    f"          {seconds * 1e6:9.1f} us in {name}"
                    for name, seconds in self.step_seconds.items()
                ),
                f"  jitted  {self.jitted_seconds * 1e6:9.1f} us a sample  "
                f"{', '.join(self.jitted) or 'nothing'}",
                *([f"  decoding by {self.kernels}"] if self.kernels else []),
                *(["  the chain was torchvision's, and is translated"] if self.from_torchvision else []),
                *(f"  slower because {reason}" for reason in self.reasons),
                *self._shape_lines(),
                *([] if self.waiting is None else [f"  the loop waited for {self.waiting:.0%} of its time"]),
                *([f"  best change: {self.advice}"] if self.advice else []),
            ]
        )

    def _shape_lines(self) -> list[str]:
        lines = [f"  jit would refuse {field}" for field in self.refused_by_jit]
        if self.shapes < 2:
            return ["  the batches have had 1 shape"] * self.shapes + lines
        return [
            f"  the batches have had {self.shapes} shapes, and a jitted step compiles for each. "
            "pad_last=True fills a short last batch, and collate_fn=PadCollate(...) fixes sizes and counts",
            *lines,
        ]


def explain(options: Options, session: Session) -> Report:
    tally = session.tally
    if not tally.samples and not options.iterable:
        _load_one_batch(options, session)
    report = _of_route(options, session)
    decodes = DECODING in report.step_seconds
    total = tally.waited + tally.worked
    waiting = tally.waited / total if total else None
    is_threaded = not options.num_workers and report.host[0] in ("decode", "load")
    advice = best_change(
        options,
        report.step_seconds,
        waiting,
        scales=not (is_threaded or session.unpicklable or (tally.source is None and not decodes)),
        can_cache=session.open_cache() is None and decodes_files(options.dataset),
    )
    return dataclasses.replace(
        report,
        kernels=kernel_status() if decodes else "",
        waiting=waiting,
        advice=advice,
        shapes=len(tally.shapes),
        refused_by_jit=tuple(tally.shapes.refused.values()),
    )


def _of_route(options: Options, session: Session) -> Report:
    tally, engine = session.tally, session.engines.latest
    seconds = {name: spent / max(tally.samples, 1) for name, spent in tally.seconds.items()}
    on_threads = None if session.refusal or engine is None else engine.explain()
    if on_threads is not None and tally.source is None:
        return Report(
            "whole batches",
            (),
            **on_threads._asdict(),
            samples=tally.samples,
            step_seconds={DECODING: on_threads.host_seconds} if "decode" in on_threads.host else {},
            from_torchvision=session.engines.has_torchvision,
        )
    if on_threads is not None and tally.source == "decode":
        seconds[DECODING] = on_threads.host_seconds
    tails = session.to_device.tails.explain()
    reasons = [session.refusal or (_HOOKED if options.worker_init_fn and tally.source == "" else "")]
    if not tails:
        reasons += [
            f"{name} needs the values of an image, which so can't wait for the batch"
            for name in tally.readers
        ]
    if session.used_jax:
        reasons.append(f"workers are spawned, since they compute with JAX at {session.used_jax}")
    if session.unpicklable:
        reasons.append(f"the dataset can't go to workers: {session.unpicklable}")
    first = tally.source or dataset_call(options.dataset, options.iterable)
    host = first, *tally.steps
    return Report(
        ("whole batches" if tally.source else "deferred") if tails else "eager",
        tuple(filter(None, reasons)),
        tuple(dict.fromkeys((*host, name_of(options.collate_fn)))),
        tuple(step for tail in tails for step in tail.jitted),
        sum(seconds.values()),
        sum(tail.jitted_seconds for tail in tails),
        sum(tail.compiles for tail in tails),
        tally.samples,
        step_seconds=dict(sorted(seconds.items(), key=lambda item: -item[1])),
        from_torchvision=tally.translated_torchvision or bool(on_threads and session.engines.has_torchvision),
    )


def _load_one_batch(options: Options, session: Session) -> None:
    """Leaves the generators, the samplers and the loader's position as they were."""
    samplers = list(options.samplers())
    parts = [
        part
        for each in samplers
        if not sampler_state.are_built_in([each])
        for part in parts_of(each).values()
    ]
    own = [handle for part in parts if (handle := handle_of(part.value))]
    with kept_as_they_are([*all_generators(options).values(), *own]):
        if any(isinstance(part.value, Iterator) and not part.is_helper for part in parts):
            _load_first_samples(options, session)
            return
        helpers = [part.value for part in parts if part.is_helper and not callable(part.value)]
        with sampler_state.left_as_they_are(list({id(each): each for each in samplers + helpers}.values())):
            _load_next_batch(options, session)


def _load_first_samples(options: Options, session: Session) -> None:
    """For a sampler that holds an iterator, which can't be put back."""
    try:
        indices = list(range(min(options.batch_size or 1, len(options.dataset))))
        batches = [indices] if options.batched else None
        _load_next_batch(dataclasses.replace(options, sampler=indices, batch_sampler=batches), session)
    except Exception as error:
        add_context(
            error,
            f"while explain() loaded the first samples, since asking {name_of_sampler(options)} would move "
            "the iterator that it holds. Call explain() after the loop has taken a batch",
        )
        raise


def _load_next_batch(options: Options, session: Session) -> None:
    order = begin(options)
    config = EpochConfig(order.seed, options.like_torch, {}, {}, {})
    next(EpochIterator(options, session, order, config, lambda *_: None, []), None)
