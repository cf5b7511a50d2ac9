"""Where a loader is in its epochs: what `state_dict` saves, and what `load_state_dict` has set."""

from collections.abc import Mapping
from typing import Any

from datarax_compat.utils.data import _checkpoint, _order, _sampler_state
from datarax_compat.utils.data._checkpoint import Checkpoint
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._rehearsal import Rehearsal
from datarax_compat.utils.data._sampler_pass import SamplerPass
from datarax_compat.utils.data._session import Session

_UNORDERED = (
    "This loader can't resume exactly: with like_torch=True or in_order=False, a batch depends on what the "
    "workers did before it. Leave that option out."
)


class Positions:
    """Starts a loader's epochs, and keeps the checkpoint that follows the latest of them."""

    def __init__(self, options: Options) -> None:
        self._checkpoint = Checkpoint()
        self._initial = _sampler_state.counters(options.samplers())
        self._resumes = False
        self._restores: dict[int, Any] = {}
        self._pass: SamplerPass | None = None
        self._rehearsal: Rehearsal | None = None
        self._unordered = False

    def start_epoch(self, options: Options, session: Session) -> tuple[_order.Order, dict[int, Any]]:
        """The next epoch, or the rest of a stored one; and the states to put back in a stateful dataset."""
        self._note_draws()
        checkpoint, samplers = self._checkpoint, list(options.samplers())
        resumed = checkpoint.epoch if self._resumes else None
        if self._resumes:
            self._restore_counters(samplers)
        checkpoint.counters = self._changed_counters(samplers)
        if not _sampler_state.are_built_in(samplers) and not options.like_torch:
            start = _sampler_state.snapshot(samplers)
            self._rehearsal = Rehearsal(self._rehearsal.first if self._rehearsal else start, start)
        self._resumes, self._unordered = False, options.like_torch or not options.in_order
        order = _order.resume(options, resumed) if resumed else session.begin(options)
        checkpoint.epoch, self._pass = order.epoch, order.sampler
        if options.persistent_workers and options.worker_init_fn and not options.like_torch:
            known = checkpoint.persistent
            checkpoint.persistent = (known[0], known[1] + (not resumed)) if known else (order.seed, 0)
            order = order._replace(persistent=checkpoint.persistent)
        restores = self._restores
        # A pass that had ended gives nothing now, so its state is for the epoch after.
        self._restores = {
            worker: state for worker, state in restores.items() if _has_ended(order.epoch, worker)
        }
        return order, restores

    def carry(self, worker: int, state: Any) -> None:
        """Take note of the state in which a pass has left a dataset that lives on into the next."""
        self._checkpoint.carried[worker] = state

    def _note_draws(self) -> None:
        if self._pass is not None:
            self._checkpoint.drawn_from |= {name for name in self._pass.drawn_from if not name.isdigit()}

    def _changed_counters(self, samplers: list[Any]) -> dict[str, int]:
        """Those that a sampler keeps for itself. One with `set_epoch` is the user's to set."""
        return {
            path: value
            for path, value in _sampler_state.counters(samplers).items()
            if value != self._initial.get(path)
            and not hasattr(samplers[int(path.partition(".")[0])], "set_epoch")
        }

    def _restore_counters(self, samplers: list[Any]) -> None:
        now = _sampler_state.counters(samplers)
        stored = self._checkpoint.counters
        _sampler_state.set_attributes(samplers, {path: stored[path] for path in stored.keys() & now.keys()})

    def dump(self, options: Options) -> dict[str, Any]:
        epoch = self._checkpoint.epoch
        under_way = epoch is not None and not epoch.over
        if options.like_torch or not options.in_order or (under_way and self._unordered):
            raise RuntimeError(_UNORDERED)
        self._note_draws()
        if not self._resumes:
            if not under_way:
                self._checkpoint.counters = self._changed_counters(list(options.samplers()))
            elif epoch is not None and self._rehearsal is not None:
                self._rehearsal.check(options, epoch)
        return _checkpoint.dump(options, self._checkpoint)

    def load(self, options: Options, stored: Mapping[str, Any]) -> None:
        self._checkpoint = _checkpoint.load(options, stored)
        self._resumes, self._restores = True, dict(self._checkpoint.carried)
        self._pass, self._rehearsal, self._unordered = None, None, False


def _has_ended(epoch: _checkpoint.EpochPosition, worker: int) -> bool:
    return worker in epoch.progress and epoch.progress[worker].ended
