"""Where a loader is in its epochs: what `state_dict` saves, and what `load_state_dict` has set."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from datarax_compat.utils.data._loader.messages import GO_ON, EpochConfig, Progress
from datarax_compat.utils.data._loader.options import Options, is_stateful
from datarax_compat.utils.data._loader.order import resuming, sampler_state, start
from datarax_compat.utils.data._loader.order.checkpoint import (
    Checkpoint,
    EpochPosition,
    all_generators,
    dump_checkpoint,
    load_checkpoint,
)
from datarax_compat.utils.data._loader.order.old_order import check_for_batches
from datarax_compat.utils.data._loader.order.remembered import Remembered, nothing_remembered, to_resume_from
from datarax_compat.utils.data._loader.order.sampler_pass import Bookmark
from datarax_compat.utils.data._loader.order.stream_memory import StreamMemory

_UNORDERED = (
    "This loader can't resume exactly: with like_torch=True or in_order=False, a batch depends on what the "
    "workers did before it. Leave that option out."
)


class Positions:
    """Starts a loader's epochs, and keeps the checkpoint that follows the latest of them."""

    def __init__(self, options: Options) -> None:
        self._checkpoint = Checkpoint()
        self._initial = sampler_state.counters(options.samplers())
        self._first: tuple[dict[str, Any], int] | None = None
        """The samplers before anything ran them: a snapshot, and a checksum of their own states."""
        self._resumes = self._unordered = self._in_workers = self._has_loaded = False
        self._strict, self._seed = True, 0
        self._restores: dict[int, Any] = {}
        self._order: start.Order | None = None
        self._memory = StreamMemory() if options.iterable and not is_stateful(options.dataset) else None
        self._counted: dict[str, int] = {}
        """As in `SamplerPass`, over all passes."""
        self._left = _fingerprint_if_told(list(options.samplers()))
        self._is_prepared = False
        """Whether `set_epoch` has been seen to change more than counters, which a replay can't put back."""

    @property
    def resumes_old_epoch(self) -> bool:
        return self._resumes and self._checkpoint.epoch is not None and self._checkpoint.epoch.old_seeds

    def start_epoch(self, options: Options, has_workers: bool) -> tuple[start.Order, EpochConfig]:
        """The next epoch, or the rest of a stored one. `has_workers` is whether any have persisted."""
        checkpoint, samplers = self._checkpoint, list(options.samplers())
        checkpoint.first_states = self._as_built(samplers)[1]
        self._close_pass(samplers)
        resumed, strict = checkpoint.epoch if self._resumes else None, self._strict
        if self._resumes:
            sampler_state.set_attributes(samplers, self._stored_counters(samplers, with_set_epoch=False))
        checkpoint.counters = self._changed_counters(samplers)
        self._resumes, self._unordered = False, options.like_torch or not options.in_order
        self._strict, self._in_workers = True, bool(options.num_workers)
        # torch draws a seed only when it starts workers.
        kept_seed = self._seed if options.like_torch and has_workers else None
        if resumed:
            order = resuming.resume(options, resumed, strict)
        else:
            order = start.begin(options, kept_seed, self._has_loaded)
        # The rest of an epoch that had ended doesn't run the sampler.
        self._has_loaded = bool(resumed and resumed.sampler and resumed.sampler.ended)
        self._order, self._seed = order, order.seed
        checkpoint.epoch = order.epoch
        persists = options.persistent_workers and not options.like_torch
        if persists and (options.worker_init_fn or options.iterable) and not order.epoch.old_seeds:
            known = checkpoint.persistent
            checkpoint.persistent = (known[0], known[1] + (not resumed)) if known else (order.seed, 0)
        is_old, checkpoint.is_old = checkpoint.is_old or order.epoch.old_seeds, False
        config = EpochConfig(
            order.seed,
            options.like_torch,
            order.epoch.progress,
            self._restores,
            {},
            persistent=checkpoint.persistent if persists else None,
            stream_generators=dict(checkpoint.stream_generators),
            old_seeds=order.epoch.old_seeds,
            strict=strict,
            memory=self._memory,
            check=check_for_batches(options) if is_old and strict else None,
        )
        # A pass that had ended gives nothing now, so its state is for the epoch after.
        self._restores = {
            worker: state for worker, state in self._restores.items() if _has_ended(order.epoch, worker)
        }
        return order, config

    def carry(self, worker: int, progress: Progress) -> None:
        """Take note of how a pass leaves a stream and its generators, which live on into the next."""
        checkpoint = self._checkpoint
        if self._memory is not None:
            self._remember(worker, progress.state)
        elif progress.ended and progress.state is not None:
            checkpoint.carried[worker] = progress.state
        if (draws := progress.draws) is None:
            return
        checkpoint.stream_drew |= bool(draws.now)
        if self._in_workers:
            checkpoint.stream_generators[worker] = draws.start | draws.now
        else:
            checkpoint.drawn_from |= draws.now.keys() - {"0"}

    def _remember(self, worker: int, remembered: Remembered | None) -> None:
        self._checkpoint.remembered.pop(worker, None)
        if remembered and any(remembered.values()):
            self._checkpoint.remembered[worker] = remembered

    def dump(self, options: Options) -> dict[str, Any]:
        checkpoint, samplers = self._checkpoint, list(options.samplers())
        under_way = checkpoint.epoch is not None and not checkpoint.epoch.over
        if options.like_torch or not options.in_order or (under_way and self._unordered):
            raise RuntimeError(_UNORDERED)
        if not self._resumes:
            checkpoint.first_states = self._as_built(samplers)[1]
            if not under_way:
                self._close_pass(samplers)
                checkpoint.counters = self._changed_counters(samplers)
            elif self._order is not None:
                _set_bookmark(self._order, samplers)
                self._note_draws(self._order)
            checkpoint.samplers = sampler_state.read_states(samplers)
            if self._memory is not None and not options.num_workers:
                remembered = checkpoint.remembered.get(0) or nothing_remembered()
                self._remember(0, self._memory.at_checkpoint(options.dataset, remembered))
        return dump_checkpoint(options, checkpoint)

    def load(self, options: Options, stored: Mapping[str, Any], strict: bool) -> None:
        samplers = list(options.samplers())
        attributes, first_states = self._as_built(samplers)
        self._checkpoint = checkpoint = load_checkpoint(options, stored, first_states, strict)
        self._resumes, self._strict, self._restores = True, strict, checkpoint.carried | checkpoint.remembered
        self._counted |= self._order.sampler.counted if self._order else {}
        self._order, self._unordered, self._has_loaded = None, False, True
        self._restore_memory(options, strict)
        self._is_prepared |= _fingerprint_if_told(samplers) != self._left
        own = self._initial | self._counted
        told = {path for path, value in sampler_state.counters(samplers).items() if value != own.get(path)}
        if checkpoint.earlier:
            sampler_state.set_attributes(samplers, sampler_state.copied(attributes))
            # An epoch that is under way has its own check, and what `set_epoch` sets up is left to the user.
            is_checked = checkpoint.epoch is None and not any(hasattr(each, "set_epoch") for each in samplers)
            _replay_earlier(options, checkpoint.earlier, strict and is_checked)
        # A sampler may put its generator back to the epoch's start, but the next epoch goes on from here.
        handles = all_generators(options).items()
        stored_generators = [
            each for name, each in handles if name.isdigit() or name in checkpoint.drawn_from
        ]
        with start.kept_as_they_are(stored_generators):
            sampler_state.write_states(samplers, checkpoint.samplers)
        # A call of `set_epoch` wins over a sampler's own count, whether it was before this or is to come.
        counts = self._stored_counters(samplers, with_set_epoch=True)
        self._counted |= counts
        sampler_state.set_attributes(samplers, {path: counts[path] for path in counts.keys() - told})
        self._left = _fingerprint_if_told(samplers)

    def _restore_memory(self, options: Options, strict: bool) -> None:
        if self._checkpoint.carried if self._memory else self._checkpoint.remembered:
            if strict:
                raise ValueError(
                    f"The state is from a stream {'with' if self._memory else 'without'} state_dict, unlike "
                    f"this {type(options.dataset).__name__}. Build it as it was. {GO_ON}"
                )
            self._restores = {}
        if self._memory is None:
            return
        progress = self._checkpoint.epoch.progress if self._checkpoint.epoch else {}
        for worker, remembered in self._restores.items():
            is_under_way = worker in progress and not progress[worker].ended
            self._restores[worker] = to_resume_from(options.dataset, remembered, is_under_way, strict)
        if not options.num_workers:
            self._memory.expect(options.dataset, self._restores.pop(0, nothing_remembered()))

    def _as_built(self, samplers: list[Any]) -> tuple[dict[str, Any], int]:
        if self._first is None:
            states = json.dumps(sampler_state.read_states(samplers))
            self._first = sampler_state.snapshot(samplers), zlib.crc32(states.encode())
        return self._first

    def _note_draws(self, order: start.Order) -> None:
        self._checkpoint.drawn_from |= {name for name in order.sampler.draws.drawn_from if not name.isdigit()}

    def _close_pass(self, samplers: list[Any]) -> None:
        order, self._order = self._order, None
        if order is None:
            return
        self._note_draws(order)
        order.sampler.close()
        self._counted |= order.sampler.counted
        self._is_prepared |= order.sampler.found != self._left
        self._left = order.sampler.left
        # What `set_epoch` did can be done again only if the sampler tells which epoch it was given.
        can_repeat = not self._is_prepared or all(
            f"{depth}.epoch" in order.epoch.counters
            for depth, sampler in enumerate(samplers)
            if hasattr(sampler, "set_epoch")
        )
        if (
            order.sampler.left_state
            and can_repeat
            and (record := order.epoch.sampler)
            and not self._unordered
        ):
            drawn_from = self._checkpoint.drawn_from
            record.start = {name: state for name, state in record.start.items() if name in drawn_from}
            self._checkpoint.earlier.append(order.epoch)

    def _changed_counters(self, samplers: list[Any]) -> dict[str, int]:
        """Those that a sampler keeps for itself. With `set_epoch`, only those that its passes have moved."""
        stateful = sampler_state.read_states(samplers)
        return {
            path: value
            for path, value in sampler_state.counters(samplers).items()
            if value != self._initial.get(path)
            and (depth := path.partition(".")[0]) not in stateful
            and (path in self._counted or not hasattr(samplers[int(depth)], "set_epoch"))
        }

    def _stored_counters(self, samplers: list[Any], with_set_epoch: bool) -> dict[str, int]:
        """The checkpoint's, for the samplers that have `set_epoch` or for the others."""
        initial = {path: self._initial[path] for path in self._counted.keys() & self._initial.keys()}
        stored = initial | self._checkpoint.counters
        return {
            path: value
            for depth, sampler in enumerate(samplers)
            if hasattr(sampler, "set_epoch") == with_set_epoch and hasattr(sampler, "__dict__")
            for path, value in stored.items()
            # Until its first pass, a count may be an attribute of the class, or of nothing.
            if path.startswith(f"{depth}.") and type(getattr(sampler, path.partition(".")[2], 0)) is int
        }


def _fingerprint_if_told(samplers: list[Any]) -> Any:
    return any(hasattr(each, "set_epoch") for each in samplers) and sampler_state.fingerprint(samplers)


def _set_bookmark(order: start.Order, samplers: list[Any]) -> None:
    record = order.epoch.sampler
    if record is None or not record.states:
        return
    sampler, delivered = order.sampler, order.epoch.position.samples
    # The state as it is now also holds whatever the training loop has told the sampler since its last batch.
    live = (delivered, sampler_state.read_states(samplers)) if sampler.samples == delivered else None
    # Only asking tells whether the sampler has ended, and so whether its state is that of the next epoch.
    record.ended = not order.jobs.peek() and order.jobs.error is None and sampler.samples == delivered
    mark = (live or sampler.latest_mark()) if sampler.holds_position else None
    record.bookmark = mark and Bookmark(*mark, resuming.checksum_of_next(order.jobs))


def _replay_earlier(options: Options, epochs: list[EpochPosition], strict: bool) -> None:
    samplers = list(options.samplers())
    counters = sampler_state.counters(samplers)
    try:
        for epoch in epochs:
            is_other = epoch.rank != options.rank()
            names = [path for path in epoch.counters if not is_other or path.endswith(".epoch")]
            _set_counters(samplers, {path: epoch.counters[path] for path in names})
            reached = resuming.replay_epoch(options, epoch, is_other)[1]
            if strict and reached.checksum != epoch.position.checksum:
                raise resuming.another_order(options, epoch, "an earlier epoch, on which its next depends")
            epoch.rank, epoch.position.checksum = options.rank(), reached.checksum
    finally:
        _set_counters(samplers, counters)


def _set_counters(samplers: list[Any], counters: dict[str, int]) -> None:
    for depth, sampler in enumerate(samplers):
        if hasattr(sampler, "set_epoch") and (epoch := counters.get(f"{depth}.epoch")) is not None:
            sampler.set_epoch(epoch)
    sampler_state.set_attributes(samplers, counters)


def _has_ended(epoch: EpochPosition, worker: int) -> bool:
    return worker in epoch.progress and epoch.progress[worker].ended
