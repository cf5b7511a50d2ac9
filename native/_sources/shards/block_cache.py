"""`BlockCache`, the base of the two places for downloaded blocks."""

import abc
import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from native._sources.shards.store import Pieces
from native.host._disk import locked

LOCKS = 4096
"""Blocks share so many locks, which keeps the files few and two blocks seldom under one."""
LONGEST_WAIT_S = 10
"""How long a reader waits for another's download of a block, before it asks for its own sample."""


class Block(NamedTuple):
    """A range of a remote shard's bytes."""

    number: int
    """Among the blocks of all shards of one source."""
    file: str
    """Text that tells this version of the shard from every other file. It may be secret."""
    start: int
    stop: int


class BlockCache(abc.ABC):
    """At most `limit` bytes of blocks, which every thread and process of a machine shares."""

    limit: int
    _writes = True

    @abc.abstractmethod
    def read(self, block: Block, offset: int, length: int) -> bytes | None:
        """Bytes from an offset in a block, or None if the block is not here."""

    def fill(self, block: Block, download: Callable[[], Pieces], waits: bool = True) -> Pieces | None:
        """Has the block here if it can be kept, and gives it if it was new. Only `download` raises.

        Only one reader downloads a block. `waits` says whether to wait for another that is doing so.
        """
        if self._size_of(block) > self.limit or not self._writes:
            return None
        data, is_wanted = None, False
        with contextlib.ExitStack() as held:
            with self._giving_up():
                if not self._refresh(block):
                    held.enter_context(locked(self._lock_of(block), LONGEST_WAIT_S * waits))
                    is_wanted = not self._refresh(block)
            if is_wanted:
                data = download()
                with self._giving_up():
                    self._put(block, data)
        return data

    def _size_of(self, block: Block) -> int:
        return block.stop - block.start

    @abc.abstractmethod
    def _refresh(self, block: Block) -> bool:
        """Whether the block is here. If so, it is kept from being the next to go."""

    @abc.abstractmethod
    def _lock_of(self, block: Block) -> str:
        """The path of the file that is locked while the block is downloaded."""

    @abc.abstractmethod
    def _put(self, block: Block, data: Pieces) -> None: ...

    @contextlib.contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, TimeoutError):
            # The folder was deleted, as a scratch folder is at exit, or another reader's download is slow.
            pass
        except OSError as error:
            self._writes = False
            warnings.warn(
                f"Cannot keep blocks on disk, so each sample is requested alone: {error}. Set cache_dir to a "
                "folder that has room and can be written to.",
                stacklevel=2,
            )
