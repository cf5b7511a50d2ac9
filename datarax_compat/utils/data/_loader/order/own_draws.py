"""Draws of a sampler or a stream from generators that the rest of the program draws from too.

Resuming runs such code again from the start of its pass. A validation pass or the training loop may have
drawn in between, and that can't be run again. So the code always finds each generator as it left it, and what
it does depends only on the generators' states at the start.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from datarax_compat.utils.data._loader.order.generators import Handle


class OwnDraws:
    """While nothing else draws from a generator, the code's draws move it on, as they do in torch.

    Args:
        parted: gains the generators from which the code has drawn after something else had.

    Attributes:
        states: by name, each generator as the code left it.
        drawn_from: the names of those that it has drawn from.
    """

    def __init__(self, handles: Mapping[str, Handle], parted: set[str]) -> None:
        self.handles = handles
        self.parted = parted
        self.drawn_from: set[str] = set()
        self.follow()

    def follow(self) -> None:
        """Have the code go on from the generators as they are now."""
        self.states = self.read()

    def read(self) -> dict[str, Any]:
        return {name: handle.get() for name, handle in self.handles.items()}

    def write(self, states: Mapping[str, Any]) -> None:
        for name in states.keys() & self.handles.keys():
            self.handles[name].set(states[name])

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Where another has drawn meanwhile, swap the code's states in, and the other's back afterwards."""
        shared = {name: now for name, now in self.read().items() if now != self.states[name]}
        self.write({name: self.states[name] for name in shared})
        try:
            yield
        finally:
            before, self.states = self.states, self.read()
            for name in (name for name in before if before[name] != self.states[name]):
                self.drawn_from.add(name)
                if name in shared and name not in self.parted:
                    # The others would draw what this code has drawn, and so would its own next pass.
                    self.parted.add(name)
                    shared[name] = self.handles[name].stirred(shared[name])
            self.write(shared)
