"""The split of a graph into a host part and a jitted tail."""

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from native import host
from native._core.fields import batch_length, finish, put_back, set_aside, with_colours
from native._core.modes import ONE
from native._core.narrowing import narrow_batch
from native._pipeline.explanation import Explanation
from native._pipeline.graph import Graph, name_of
from native._pipeline.host_part import HostPart
from native._pipeline.job import sample_keys
from native._pipeline.placement import put_on_devices
from native._pipeline.program import Program, Relaunch
from native._pipeline.stacking import Stacker
from native._sources.protocol import Rows

_MOST_SHAPES = 2
"""How many shapes of sample a tail is compiled for. A compile costs as much as hundreds of photos."""


class Plan:
    """Runs a graph's first `cut` steps on each sample with NumPy and Pillow, and the rest as one program."""

    def __init__(self, graph: Graph, cut: int, sharding: NamedSharding | None = None) -> None:
        self.graph = graph
        self.cut = cut
        self.host = HostPart(graph, cut)
        self._host_cost = (0.0, 0)
        self.tail = graph.after(cut)
        self.sharding = sharding
        self._program: Program | None = None
        self._shapes: set[Any] = set()
        chain = self.tail.leading_chain() == len(self.tail.nodes)
        self._has_host_form = (
            chain and sharding is None and all(step._is_built_in() for step in self.tail.modules)
        )

    def explain(self, loading: tuple[str, ...] = ()) -> Explanation:
        names = tuple(map(name_of, self.graph.modules))
        seconds, compiles = (
            (self._program.time_again(), self._program.compiles) if self._program else (0.0, 0)
        )
        spent, samples = self._host_cost
        return Explanation(
            loading + names[: self.cut], names[self.cut :], spent / max(samples, 1), seconds, compiles
        )

    def count_host_time(self, seconds: float, samples: int) -> None:
        # Threads may lose each other's counts, which leaves the mean as good as it was.
        self._host_cost = self._host_cost[0] + seconds, self._host_cost[1] + samples

    @functools.cached_property
    def _unconverted_images(self) -> set[Any]:
        converted = {step.field for step in self.host.steps if step._sets_channels}
        return self.graph.image_fields() - converted

    def with_colours(self, sample: Any) -> Any:
        """The sample with its palette and CMYK images as RGB, unless a step on the host converts them."""
        if type(sample) is not dict:
            return sample
        return sample | {
            name: with_colours(sample[name]) for name in self._unconverted_images & sample.keys()
        }

    def send_images(self, batch: Any) -> Any:
        """A host batch with its uint8 images on their way to the devices that the tail runs on."""
        images = batch.get("image") if type(batch) is dict else None
        is_local = self.sharding is None or self.sharding.is_fully_addressable
        if not (is_local and type(images) is np.ndarray and images.dtype == np.uint8):
            return batch
        return {**batch, "image": put_on_devices(images, self.sharding)}

    def run_tail(self, batch: Any, words: np.ndarray) -> Any:
        """`words` are those that `sample_keys` takes."""
        if type(batch) is Rows:
            return self._run_program(batch._replace(fields=narrow_batch(batch.fields)), words)
        batch, aside = set_aside(batch)
        batch = narrow_batch(batch)
        if not self.tail.nodes:
            result = put_on_devices(finish(batch), self.sharding)
        elif self._has_host_form and not self._worth_compiling(batch):
            result = jax.device_put(narrow_batch(self._run_tail_on_host(batch, words)))
        else:
            result = self._run_program(batch, words)
        return put_back(result, aside)

    def relaunch(self, batch: Any, words: np.ndarray) -> Relaunch | None:
        """A quicker way, if there is one, to run the tail on batches like the one that it has just run on."""
        if self._program is None or self.sharding is not None or set_aside(batch)[1]:
            return None
        return self._program.relaunch(batch, words)

    def _run_program(self, batch: Any, words: np.ndarray) -> Any:
        self._program = self._program or Program(self.tail, self.sharding)
        return self._program(batch, words)

    def _worth_compiling(self, batch: Any) -> bool:
        shapes = tuple(leaf.shape[1:] for leaf in jax.tree.leaves(batch))
        if len(self._shapes) < _MOST_SHAPES:
            self._shapes.add(shapes)
        return shapes in self._shapes

    def _run_tail_on_host(self, batch: Any, words: np.ndarray) -> Any:
        length = batch_length(batch)
        stacker = Stacker(length, host.BufferPool(0))
        for row, key in enumerate(sample_keys(words, length).each()):
            stacker.put(
                row,
                row,
                self.tail(jax.tree.map(lambda leaf, row=row: np.asarray(leaf)[row], batch), key, ONE),
            )
        return finish(stacker.batch())
