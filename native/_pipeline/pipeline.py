"""The pipeline: a source, a graph of stages, and a position in the data."""

import contextlib
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from flax import nnx
from jax.sharding import NamedSharding
from typing_extensions import Unpack

from native._core import checks
from native._core.eager import EagerOnly
from native._core.keys import Key
from native._core.operator import key_from
from native._pipeline import graph, picture, state
from native._pipeline.dag import Dag
from native._pipeline.engine import Engine
from native._pipeline.epochs import NO_BATCH, Epochs
from native._pipeline.explanation import Explanation
from native._pipeline.order import Batching, Order
from native._pipeline.processes import Processes
from native._pipeline.sample_fn import SampleFnLoader
from native._pipeline.scan import run_scan
from native._pipeline.state import Cursor
from native._pipeline.stream import Stream
from native._sources.memory import MemorySource
from native._sources.protocol import Source


def _key_from(rngs: nnx.Rngs | int) -> Key:
    if not isinstance(rngs, nnx.Rngs | Integral):
        raise TypeError(
            f"rngs must be an nnx.Rngs, such as nnx.Rngs(0), or an integer seed, but got {rngs!r}."
        )
    return Key.of(key_from(rngs) if isinstance(rngs, nnx.Rngs) else rngs)


class _Options(TypedDict, total=False):
    """The keywords of `Pipeline`."""

    shuffle: bool | None
    shuffle_buffer: int | None
    drop_last: bool
    pad_last: bool
    order: Order | None
    prefetch: int
    num_threads: int | None
    timeout: float | None
    sharding: NamedSharding | None
    sample_fn: Callable[[Any, Any], Any] | None


class Pipeline(picture.Drawable):
    """Batches from a source, through stages that run as one compiled program.

    >>> import numpy as np
    >>> from native import BrightnessOperator, MemorySource
    >>> source = MemorySource({"image": np.zeros((10, 8, 8, 3), np.float32)})
    >>> pipeline = Pipeline(source, [BrightnessOperator((0, 0.2))], batch_size=4, rngs=nnx.Rngs(0))
    >>> [len(batch["image"]) for batch in pipeline]
    [4, 4, 2]

    A sample's draws depend on the seed, the epoch and its position in the epoch alone. Where images differ in
    size, the first operators run on the host's threads, up to the one that gives them all one size.

    Args:
        source: anything with `__len__` and `__getitem__`. Any other iterable is a stream: of samples with
            a `batch_size`, and of whole batches without.
        stages: modules that take and return a batch, and may hold state or parameters.
        rngs: an `nnx.Rngs` or an integer, from which one seed is taken.
        shuffle: give each epoch an order of its own. The default is the source's setting, or else False.
        shuffle_buffer: shuffle a stream of samples, by drawing each from among the next so many. With
            `shuffle=True` the default is 1,000.
        drop_last: leave out the short last batch.
        pad_last: fill it by repeating its samples. After the stages, every batch gains `"valid"`, a bool for
            each sample.
        order: in place of `batch_size`, `shuffle` and `drop_last`, a function from an epoch's number to the
            indices of each of its batches.
        prefetch: how many batches the host prepares ahead. 0 starts no thread.
        num_threads: the default is the number of cores, up to 32, for the built-in sources, and 1 for others,
            which may not be thread-safe.
        timeout: the seconds to wait for the threads before a batch is a `TimeoutError`.
        sharding: a `NamedSharding` that splits the batch axis. It must divide every batch. If it spans
            processes, each loads only its own share of every batch, and all follow the first's `rngs`.
        sample_fn: `(sample, key) -> sample`, which runs untraced on the host before the stages, to decode
            or pad. The key is a JAX key. It runs on one thread, unless `num_threads` says otherwise.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if any("__call__" in vars(base) for base in cls.__mro__):
            raise TypeError(
                f"{cls.__name__} defines __call__, which a pipeline never runs. Put that code in an "
                "nnx.Module and pass it as a stage, or build the graph with native.dag."
            )

    def __init__(
        self,
        source: Any,
        stages: Sequence[Any] = (),
        batch_size: int | None = None,
        rngs: nnx.Rngs | int = 0,
        *,
        shuffle: bool | None = None,
        shuffle_buffer: int | None = None,
        drop_last: bool = False,
        pad_last: bool = False,
        order: Order | None = None,
        prefetch: int = 2,
        num_threads: int | None = None,
        timeout: float | None = None,
        sharding: NamedSharding | None = None,
        sample_fn: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        if hasattr(source, "iloc"):
            # pandas would look each index up among its labels.
            source = MemorySource(source) if hasattr(source, "columns") else list(source)
        shuffles, own = source._shuffling() if isinstance(source, Source) else (False, None)
        self._source = source
        self._batching = batching = Batching(
            source, batch_size, shuffle, drop_last, order, sharding, shuffles, pad_last, shuffle_buffer
        )
        has_samples = batching.indexed or batching.streams_samples
        prefetch = checks.count("prefetch", prefetch, 0)
        if (num_threads is not None or timeout is not None) and not (prefetch and has_samples):
            raise ValueError("num_threads and timeout need a source of samples and a prefetch above 0.")
        if timeout is not None and not batching.indexed:
            raise ValueError("timeout can't interrupt a stream. Set one on whatever the stream reads from.")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0, or None, but got {timeout!r}.")
        one_size = self._batching.batch_size not in (1, None)
        if sample_fn is not None and not has_samples:
            raise ValueError("sample_fn needs a batch_size: without one, a stream yields whole batches.")
        stream = None if batching.indexed else Stream(source, batching, prefetch)
        source = stream if batching.streams_samples else source
        threads = 1 if sample_fn is not None and num_threads is None else num_threads
        self._engine = Engine(stages, source, sharding, threads, one_size)
        if sample_fn is not None:
            self._engine.loader = SampleFnLoader(source, sample_fn)
        self._epochs = Epochs(self._engine, batching, stream, prefetch, timeout)
        self._names = [f"stage {index}" for index in range(len(stages))]
        key = _key_from(rngs)
        self._seeds = [*key.words, *(key.child(2**31 - 1) if own is None else _key_from(own)).words]
        if (processes := Processes(sharding)).are_several:
            processes.check_alike(self._batching.settings())
            self._seeds = processes.of_first(np.array(self._seeds, np.uint32)).tolist()
        self._check_palettes()
        self._eager = EagerOnly()
        self._cursor = Cursor()
        self._looping = False
        self._stepper: Iterator[Any] | None = None

    @classmethod
    def from_dag(
        cls,
        source: Any,
        nodes: Mapping[str, Any] | Dag,
        edges: Mapping[str, Sequence[str]] | None = None,
        sink: str | None = None,
        batch_size: int | None = None,
        rngs: nnx.Rngs | int = 0,
        **options: Unpack[_Options],
    ) -> "Pipeline":
        """A pipeline whose stages form a graph. `options` are the keywords of `Pipeline`.

        A node whose `edges` are `[]` takes the source's batch. Any other gets its predecessors' outputs as
        positional arguments, in the order listed. Each node runs once, and the result is `sink`'s output.
        `nodes` may also be a `native.dag`, which has its own edges and sink.
        """
        if isinstance(nodes, Dag) and edges is None and sink is None:
            built, names = nodes.graph, list(nodes.nodes)
        elif not isinstance(nodes, Dag) and edges is not None and sink is not None:
            built, names = graph.from_edges(nodes, edges, sink)
        else:
            raise TypeError(
                "Pass nodes, edges and sink, or else a native.dag alone and batch_size=... by name."
            )
        pipeline = cls(source, (), batch_size, rngs, **options)
        pipeline._engine.graph = built
        pipeline._names = names
        pipeline._check_palettes()
        return pipeline

    def _check_palettes(self) -> None:
        palettes = (
            getattr(self._source, "_palettes", None) if isinstance(self._source, MemorySource) else None
        )
        if palettes and (fields := palettes & self._engine.graph.image_fields()):
            raise ValueError(
                f"The stages take {sorted(fields)} for images, but MemorySource holds their palettes' "
                "indices, as for a mask. Convert each with image.convert('RGB'), or name the field 'image'."
            )

    @property
    def source(self) -> Any:
        return self._source

    @property
    def batch_size(self) -> int | None:
        return self._batching.batch_size

    @property
    def stages(self) -> list[Any]:
        """The modules in the order that they run: topological, with ties in order of name."""
        return list(self._engine.graph.modules)

    def train(self) -> None:
        """Put the stages in training mode, as `nnx.Module.train` does. See `train_only`."""
        self._engine.graph.train()

    def eval(self) -> None:
        """Put the stages in evaluation mode, from the next batch on."""
        self._engine.graph.eval()

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return self._batching.count_batches()

    def __iter__(self) -> Iterator[Any]:
        """One epoch. After `step`, `scan` or `load_state_dict`, the rest of the epoch that they stopped in.

        A loop that is left early gives up the rest of its epoch, and the next loop starts the next epoch.
        Only an iterator, which can't start again, goes on where it stopped.
        """
        self._eager.check("Iterating")
        left_early = self._looping and self._cursor.position.batches > 0 and not self._batching.is_iterator
        self._move_to(Cursor(self._cursor.epoch + 1) if left_early else self._cursor.copy())
        self._looping = True
        return self._eager.each(self._epochs.batches(self._cursor, self._seeds))

    def _move_to(self, cursor: Cursor) -> None:
        self._cursor, self._looping, self._stepper = cursor, False, None

    def step(self) -> Any:
        """The next batch, going on into the next epoch when this one is over."""
        self._eager.check("step()")
        for _ in range(2):
            if self._stepper is None:
                self._move_to(self._cursor.copy())
                self._stepper = self._epochs.batches(self._cursor, self._seeds)
            stepper, self._stepper = self._stepper, None
            for batch in stepper:
                if not self._batching.turn_if_over(self._cursor):
                    self._stepper = stepper
                return batch
        raise ValueError(NO_BATCH)

    def load(
        self, batches: Iterable[Sequence[int]], *, seed: int, start: int = 0
    ) -> Generator[Any, None, None]:
        """The batches with these indices, under the draws of a first epoch with this seed.

        `start` samples of that epoch come before them. It leaves the pipeline's own position alone.
        """
        jobs = self._batching.jobs(batches, Key.of(seed).child(0), start)
        with contextlib.closing(self._epochs.run(jobs, may_differ=True)) as results:
            yield from map(operator.attrgetter("batch"), results)

    def explain(self) -> Explanation:
        """Which steps run on the host and which are jitted, and what each part has cost."""
        return self._engine.explain()

    def scan(
        self,
        step_fn: Callable[..., Any],
        *,
        length: int | None = None,
        modules: Sequence[Any] = (),
        init_carry: Any = None,
        wrt: nnx.Module | None = None,
    ) -> Any:
        """Run `step_fn` on the next `length` batches, or on the rest of the epoch, in one compiled program.

        `step_fn(*modules, batch)` returns an output, and the outputs come back stacked. With `init_carry`,
        `step_fn(carry, *modules, batch)` returns `(carry, output)`, and the result is `(carry, outputs)`.
        Updates to the stages and to `modules`, such as a model and its optimizer, show afterwards.

        For gradients that reach the stages, name in `wrt` one of `modules` that is a stage or holds some.
        `step_fn` then gets a function in place of the batch. Called inside the loss with that module, it
        runs the stages and gives the batch.

        The samples that it covers go to the device together, so they must fit there.
        """
        self._eager.check("scan()")
        if length is not None:
            checks.count("length", length)
        if not isinstance(modules, Sequence):
            raise TypeError(f"modules must be a list or tuple of modules, but got {type(modules).__name__}.")
        cursor = self._cursor.copy()
        plan, inputs = self._epochs.scan_inputs(cursor, self._seeds, length)
        result = run_scan(plan.tail, inputs, step_fn, modules, init_carry, self._engine.sharding, wrt)
        self._move_to(cursor)
        return result

    def state_dict(self, *, arrays: bool = False) -> dict[str, Any]:
        """The seed, the position after the last batch, and the stages' variables, as plain JSON values.

        With `arrays`, the variables stay arrays, and the whole is a pytree for Orbax's `StandardSave`.
        """
        settings = self._batching.settings()
        return state.dump(self._cursor, list(self._seeds), settings, self._engine.graph, arrays)

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        """Go on from the batch after the one at which `stored` was taken."""
        cursor, self._seeds = state.load(
            stored, self._batching.settings(), self._engine.graph, self._batching.check_cursor
        )
        self._move_to(cursor)

    def _boxes(self) -> list[picture.Box]:
        return picture.boxes(self._engine.graph, self._names, self.source)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return "Pipeline(\n" + "".join(f"  {line}\n" for line in self.to_text().splitlines()) + ")"
