"""Files on an HTTP server. Each reply says which version it is of, which fsspec's own reads don't pass on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from native._sources.shards import retrying
from native._sources.shards.file import StorageError
from native._sources.shards.process import require
from native._sources.shards.retrying import StatusError
from native._sources.shards.store import PURPOSE, Pieces, Store, Version
from native._sources.shards.urls import as_sent, shown

_BUFFER_BYTES = 4 << 20
_WITHOUT_HEAD = (400, 403, 405, 501)
"""How a server refuses HEAD where GET may work, as with a signed URL."""
_PAST_THE_END = 416


class _Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    size: int | None
    """That of the whole file, if the headers give it for certain."""
    body: Pieces


class HttpStore(Store):
    """It uses the session of fsspec's file system, so `options` mean what they do there."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(f"{url.partition(':')[0].lower()}://", {"encoded": True, **options})
        stall = retrying.STALL_S
        self._system.client_kwargs = {
            "timeout": require("aiohttp", PURPOSE).ClientTimeout(sock_connect=stall, sock_read=stall),
            "requote_redirect_url": False,
            "read_bufsize": _BUFFER_BYTES,
            **self._system.client_kwargs,
        }

    def read(self, url: str, start: int, stop: int, version: Version) -> tuple[Pieces, bool | None]:
        reply = self._ask("GET", url, range(start, stop))
        if reply.status == _PAST_THE_END or reply.size not in (None, version.size):
            return [], False
        tag = reply.headers.get(version.key)
        return reply.body, None if tag is None else tag == version.tag

    def _facts(self, url: str) -> Mapping[str, Any]:
        try:
            reply = self._ask("HEAD", url)
        except StatusError as error:
            if error.status not in _WITHOUT_HEAD:
                raise
            reply = None
        if reply is None or not reply.size:
            reply = self._ask("GET", url, range(1), wants_body=False)
        return {"size": reply.size, **{key: reply.headers.get(key) for key in ("ETag", "Last-Modified")}}

    def _ask(self, method: str, url: str, wanted: range | None = None, wants_body: bool = True) -> _Reply:
        async def ask() -> _Reply:
            options = dict(self._system.kwargs)
            headers = {"Accept-Encoding": "identity", **options.pop("headers", {})}
            if wanted is not None:
                headers["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"
            session, address = await self._system.set_session(), self._system.encode_url(as_sent(url))
            async with session.request(method, address, headers=headers, **options) as reply:
                if reply.status >= 400 and reply.status != _PAST_THE_END:
                    raise StatusError(reply.status)
                total = reply.headers.get("Content-Range", "").rpartition("/")[2]
                size = int(total) if total.isdecimal() else None
                if wanted is None or not wants_body or reply.status == _PAST_THE_END:
                    is_whole = reply.status == 200 and size is None
                    return _Reply(reply.status, reply.headers, reply.content_length if is_whole else size, [])
                # The length is looked at first, so that a whole shard isn't downloaded only to be refused.
                is_too_long, body = (reply.content_length or 0) > len(wanted), []
                if not is_too_long:
                    body = [piece async for piece, _ in reply.content.iter_chunks()]
                if is_too_long or sum(map(len, body)) > len(wanted):
                    raise StorageError(
                        f"Cannot read {shown(url)}: the server ignores Range requests. Download the "
                        "shards first."
                    )
                return _Reply(reply.status, reply.headers, size, body)

        return require("fsspec.asyn", PURPOSE).sync(self._system.loop, ask)
