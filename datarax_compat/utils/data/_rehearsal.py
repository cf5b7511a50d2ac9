"""Trying out the replay of a user's sampler when a state is taken, and not only when it is needed.

The trial runs in a fork, so that whatever the sampler changes as it goes is left as it was.
"""

import dataclasses
from typing import Any

from datarax_compat import distributed
from datarax_compat.utils.data import _sampler_state
from datarax_compat.utils.data._checkpoint import EpochPosition
from datarax_compat.utils.data._options import Options
from datarax_compat.utils.data._order import name_of_sampler, open_sampler, rewind
from datarax_compat.utils.data._workers.processes import call_in_fork
from native._pipeline.engine import replay

_MOST_SECONDS = 30.0


@dataclasses.dataclass
class Rehearsal:
    """Tells whether a new process could replay one epoch of a sampler.

    Attributes:
        first, start: snapshots of the samplers' attributes, before their first pass and before this one.
    """

    first: dict[str, Any]
    start: dict[str, Any]
    _passed_at: int = 0

    def check(self, options: Options, epoch: EpochPosition) -> None:
        """Raises if it couldn't. It tries again whenever the epoch has grown fourfold."""
        stored = epoch.position
        # A sampler may talk to the other ranks, which aren't taking part.
        if stored.samples <= 4 * self._passed_at or distributed.get_world_size() > 1:
            return
        trial = call_in_fork(lambda: self._replay(options, epoch), _MOST_SECONDS)
        if trial is not None and trial[0] != (stored.samples, stored.checksum):
            name = name_of_sampler(options)
            again = call_in_fork(lambda: self._replay(options, epoch), _MOST_SECONDS)
            if again is not None and again[0] != trial[0]:
                raise RuntimeError(
                    f"Can't resume exactly: {name} gives another order each time, so it draws from a "
                    "generator with no seed. Draw from datarax_compat's, or from one that is seeded."
                )
            # In a first pass, whatever it has used up is there again in a new process.
            if self.start is not self.first:
                carried = f" in {' and '.join(trial[1])}" if trial[1] else ""
                raise RuntimeError(
                    f"Can't resume exactly: {name}'s order depends on what its earlier epochs left{carried}, "
                    "which a new process won't have. Have __iter__ build each epoch's order afresh."
                )
        self._passed_at = stored.samples

    def _replay(self, options: Options, epoch: EpochPosition) -> tuple[tuple[int, int], list[str]]:
        """The samples and checksum that a replay reaches, and the attributes that iterating changes."""
        samplers = list(options.samplers())
        now = _sampler_state.attributes(samplers)
        changed = [
            name
            for name, value in self.start.items()
            if type(value) is not int and name in self.first and _sampler_state.differs(now.get(name), value)
        ]
        _sampler_state.set_attributes(samplers, self.start | {name: self.first[name] for name in changed})
        rewind(options, epoch)
        reached = replay(open_sampler(options, epoch)[2], samples=epoch.position.samples)[0]
        return (reached.samples, reached.checksum), [name.partition(".")[2] for name in changed]
