"""What comes back for a job, by either route."""

from typing import Any, NamedTuple, Protocol

from native._pipeline.engine import Executor, Job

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
    """Of the last batch, by which a replay knows that it has come to the same point."""
    state: Any
    """The dataset's own, if it has `state_dict`."""
    ended: bool = False
    """Whether the pass has run to its end, so that `state` is what the dataset has between two passes."""
    draws: StreamDraws | None = None
    """None under `like_torch`, and in a pass that has the seeds of a state before version 3."""
    state_before_last: Any = None
    """The dataset's own, before its latest sample."""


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
