"""The choice of what calls a dataset."""

from datarax_compat.utils.data._fetch import EpochConfig, Fetcher, WorkerConfig
from datarax_compat.utils.data._iterable import ResumablePass, StreamPass
from datarax_compat.utils.data._old_stream import OldPass


def fetcher_for(config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> Fetcher:
    if not config.iterable:
        return Fetcher(config, epoch, worker)
    kind = StreamPass if epoch.like_torch else OldPass if epoch.old_seeds else ResumablePass
    return kind(config, epoch, worker)
