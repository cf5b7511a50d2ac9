"""Fetches a URL into an open file."""

import http.client
import urllib.error
import urllib.request
from typing import IO, Any

from tqdm import tqdm

_TIMEOUT_S = 60
_CHUNK_BYTES = 1 << 18


def fetch(url: str, file: IO[bytes], name: str, max_redirect_hops: int) -> None:
    """Copies the response's body, with progress on stderr. A body that ends early raises `URLError`."""
    with _open(url, max_redirect_hops) as response:
        length = response.headers.get("Content-Length", "")
        total, done = int(length) if length.isdecimal() else None, 0
        with tqdm(desc=f"Downloading {name}", total=total, unit="B", unit_scale=True) as progress:
            while chunk := _read(response, url, done):
                file.write(chunk)
                progress.update(len(chunk))
                done += len(chunk)
    if total is not None and done < total:
        raise _interrupted_error(url, f"{done} of {total}")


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
