"""Where the decoder keeps what it has learnt of each JPEG."""

import functools


class JpegIndex:
    """The place and the limit, in bytes, of the marks of JPEG files."""

    def __init__(self, directory: str | None = None, limit: int | None = None) -> None:
        self.directory, self.limit = directory, limit


@functools.cache
def default_index() -> JpegIndex:
    """The index of this process."""
    return JpegIndex()
