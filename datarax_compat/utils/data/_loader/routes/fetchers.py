"""The choice of what calls a dataset."""

from datarax_compat.utils.data._loader.messages import EpochConfig, WorkerConfig
from datarax_compat.utils.data._loader.routes.fetch import Fetcher
from datarax_compat.utils.data._loader.routes.old_streams import OldPass
from datarax_compat.utils.data._loader.routes.streams import ResumablePass, StreamPass


def fetcher_for(config: WorkerConfig, epoch: EpochConfig, worker: int = 0) -> Fetcher:
    if not config.iterable:
        return Fetcher(config, epoch, worker)
    kind = StreamPass if epoch.like_torch else OldPass if epoch.old_seeds else ResumablePass
    return kind(config, epoch, worker)
