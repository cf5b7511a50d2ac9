"""What the stages of a loader tell each other: what a worker and an epoch need, and what a job gives."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from native import ImageCache, Key
from native._pipeline.job import Job
from native._pipeline.prefetch import Executor

GO_ON = "Or go on from the same count in a new order, with load_state_dict(state, strict=False)."


class StreamDraws(NamedTuple):
    """The states of the generators that a stream draws from, by name."""

    start: dict[str, Any]
    """Of all of them, when its pass began. The others hold only those that it has drawn from."""
    before_last: dict[str, Any]
    after_last: dict[str, Any]
    """Around its latest sample, if it has `state_dict`."""
    now: dict[str, Any]
    parted: list[str]
    """As in `OwnDraws`."""


class Progress(NamedTuple):
    """How far one worker's pass over an iterable dataset has come."""

    samples: int
    digest: int
    """Of each batch's last sample, by which a replay knows that it has come to the same point."""
    state: Any
    """The dataset's own if it has `state_dict`, and otherwise what it remembers, as in `StreamMemory`."""
    ended: bool = False
    """Whether the pass has run to its end, so that `state` is what the dataset has between two passes."""
    draws: StreamDraws | None = None
    """None under `like_torch`, and in a pass that has the seeds of a state before version 3."""
    earlier_states: list[Any] | None = None
    """If it draws, the dataset's own at the start of the pass, and before its last sample."""


class WorkerConfig(NamedTuple):
    """All that a worker needs from the loader."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    batched: bool
    iterable: bool
    batch_size: int | None
    drop_last: bool
    pad_last: bool
    skips: bool
    refills: bool
    fills_gaps: bool
    stand_ins: Callable[[Any], Iterator[int]] | None
    """Where a batch may not be left out, the indices that could stand in for one of its own."""
    worker_init_fn: Callable[[int], Any] | None
    cache: ImageCache | None
    channels_last: bool = False


class EpochConfig(NamedTuple):
    """What changes from one epoch to the next. The mappings are by worker."""

    seed: int
    like_torch: bool
    progress: Mapping[int, Progress]
    """Where a pass over an iterable dataset goes on from."""
    carried: Mapping[int, Any]
    """The `Progress.state` that a stream's last pass left, where it must be put back."""
    generators: Mapping[int, Any]
    """Under `like_torch`, what the generators of a worker that has been replaced had come to."""
    whole_batches: bool = False
    """Whether workers are to load a built-in dataset a batch at a time."""
    persistent: tuple[int, int] | None = None
    """For persistent workers with a stream or a `worker_init_fn`: the seed that they start with, and the
    number of passes that they have made. A resumed run's new workers must draw as the old ones would."""
    hooked: Mapping[str, Key] = {}
    """In a worker, a key in place of the epoch's for each generator that `worker_init_fn` has set."""
    stream_generators: Mapping[int, Any] = {}
    """What the generators of a stream's persistent worker had come to, as in `StreamDraws`."""
    old_seeds: bool = False
    """Whether a stream's pass goes on from a state before version 3."""
    strict: bool = True
    """Whether a stream that doesn't repeat what it gave before is an error."""
    memory: Any = None
    """The `StreamMemory` of a stream that has no `state_dict`. A worker keeps its first, if it persists."""
    check: Callable[[], None] | None = None
    """Is called after each batch, where that was loaded. It raises if the batch must not be delivered."""


class Cost(NamedTuple):
    """What the user's side took for a batch."""

    seconds: dict[str, float]
    """In each piece of work."""
    steps: list[str]
    readers: list[str]
    """The pieces of work that asked for the values of a pending tensor."""
    translated_torchvision: bool
    source: str
    """How the engine loaded the batch's images. Empty if the dataset was called for them."""


class Loaded(NamedTuple):
    """A job's batch, or the error that it ended in."""

    job: Job
    batch: Any = None
    error: BaseException | None = None
    size: int = 0
    """How many samples of the batch aren't padding."""
    worker: int = 0
    progress: Progress | None = None
    cost: Cost | None = None
    generators: Any = None
    """Under `like_torch`, the states of the worker's generators after this batch."""
    retry: bool = False
    """Whether the route has stepped aside, so that another must do this job and those after it."""
    refusal: str = ""
    """Why the next route must be of another kind, if it must."""
    is_computing: bool = False
    """Whether `batch[0]` is the engine's `jax.Array`, whatever kind the loader returns."""
    failed: dict[int, str] | None = None
    """By this process's row of the job, why its sample is skipped."""

    @property
    def is_dropped(self) -> bool:
        """Whether there is no batch, because none of its samples has loaded."""
        return bool(self.failed) and not self.size

    @property
    def is_empty(self) -> bool:
        """Whether it only says that a pass over an iterable dataset has ended."""
        return self.progress is not None and not self.size


class Route(Executor[Loaded], Protocol):
    """A way to load an epoch's jobs."""

    @property
    def runs_ahead(self) -> bool:
        """Whether to launch a batch's program before the batch in front of it is delivered."""

    @property
    def exhausted(self) -> bool:
        """Whether every pass over an iterable dataset has ended."""

    def finish(self, loaded: Loaded) -> Loaded:
        """A collected batch as the user gets it."""
