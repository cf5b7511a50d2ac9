"""Fetches a URL into an open file."""

import http.client
import sys
import time
import urllib.error
import urllib.request
from typing import IO, Any

_TIMEOUT_S = 60
_CHUNK_BYTES = 1 << 18


def fetch(url: str, file: IO[bytes], name: str, max_redirect_hops: int) -> None:
    """Copies the response's body, with progress on stderr. A body that ends early raises `URLError`."""
    with _open(url, max_redirect_hops) as response:
        length = response.headers.get("Content-Length", "")
        progress = _ProgressBar(name, int(length) if length.isdecimal() else None)
        try:
            while chunk := _read(response, url, progress.done):
                file.write(chunk)
                progress.advance(len(chunk))
        finally:
            progress.finish()
    if progress.total is not None and progress.done < progress.total:
        raise _interrupted_error(url, f"{progress.done} of {progress.total}")


def _open(url: str, max_redirect_hops: int) -> Any:
    """By `urlopen`, so that an installed opener applies. That follows ten redirects, which is one hop."""
    address = url
    for _ in range(max(max_redirect_hops, 1)):
        request = urllib.request.Request(address, headers={"User-Agent": "datarax-compat"})
        try:
            response = urllib.request.urlopen(request, timeout=_TIMEOUT_S)
        except urllib.error.HTTPError as error:
            error.close()
            if str(error.msg).startswith(urllib.request.HTTPRedirectHandler.inf_msg):
                address = error.url
                continue
            error.msg = f"{error.msg}, for {url}"
            raise
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            raise urllib.error.URLError(f"cannot reach {url}: {reason}. Check the connection.") from error
        address = response.url
        if max_redirect_hops > 0 or address == url:
            return response
        response.close()
    raise RecursionError(
        f"{url} redirects too often, last to {address}. Use that address, or raise max_redirect_hops."
    )


def _read(response: IO[bytes], url: str, done: int) -> bytes:
    try:
        return response.read(_CHUNK_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise _interrupted_error(url, str(done)) from error


def _interrupted_error(url: str, count: str) -> urllib.error.URLError:
    return urllib.error.URLError(f"the download of {url} broke off after {count} bytes. Try again.")


class _ProgressBar:
    """A download's progress, as one line on stderr."""

    def __init__(self, name: str, total: int | None) -> None:
        self.name, self.total, self.done = name, total, 0
        self._show()

    def advance(self, count: int) -> None:
        self.done += count
        if time.monotonic() - self._shown_at > 1:
            self._show()

    def finish(self) -> None:
        self._show(end="\n")

    def _show(self, end: str = "") -> None:
        share = f" of {self.total / 1e6:.1f} MB ({self.done / self.total:.0%})" if self.total else " MB"
        print(
            f"\rDownloading {self.name}: {self.done / 1e6:.1f}{share}", end=end, file=sys.stderr, flush=True
        )
        self._shown_at = time.monotonic()
