"""Asking a store again after a fault that may pass, and saying what went wrong without any secret."""

import errno
import random
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from native._sources.shards.file import MissingShardError, StorageError
from native._sources.shards.process import require
from native._sources.shards.urls import scrubbed

_T = TypeVar("_T")

STALL_S = 15.0
"""How long a server may send nothing."""
_PAUSES_S = (0.05, 0.2, 0.5, 1, 2, 4, 8, 16)
_LAST_TRY_S = 40.0
"""No try starts later than this after the first, so that with a stall all is over within a minute."""
_OUTAGE_S = 5.0
"""For so long after one read has given up, others fail at once. Each sample would otherwise take as long."""
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_TRANSIENT_ERRORS = re.compile("Connection|Timeout|Payload|Transport|Incomplete|Chunked|Proxy|ResponseStream")
"""What the names of a dropped connection's classes have in them, in the HTTP clients that stores use."""
_BUSY = (errno.EBUSY, errno.EAGAIN)
# Not the global generator, which belongs to the user's seeded code.
_jitter = random.SystemRandom()


class StatusError(Exception):
    """An HTTP server's refusal."""

    def __init__(self, status: int) -> None:
        self.status = status


class Retrier:
    """Makes the requests of one store in one process."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._outage = -_OUTAGE_S, ""
        """When a read last gave up, and why."""

    def __call__(self, ask: Callable[[], _T], name: str) -> _T:
        tenacity = require("tenacity", "Reading from a URL")
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: _is_transient(error) and not self._is_out()),
            wait=lambda state: (
                _PAUSES_S[min(state.attempt_number, len(_PAUSES_S)) - 1] * _jitter.uniform(0.5, 1.5)
            ),
            stop=tenacity.stop_after_attempt(len(_PAUSES_S) + 1) | tenacity.stop_before_delay(_LAST_TRY_S),
            reraise=True,
        )
        kind, problem = StorageError, self._outage[1]
        try:
            if not self._is_out():
                return retrying(ask)
        except (StorageError, ImportError):
            raise
        except Exception as error:
            status = _status_of(error)
            if status == 404 or (
                isinstance(error, FileNotFoundError) and not (status or _is_transient(error))
            ):
                kind, problem = MissingShardError, "(no such file)"
            else:
                reason = f"HTTP status {status}" if status else f"{type(error).__name__}: {error}"
                problem = f"({scrubbed(reason, self._options).strip(': ')})"
            if _is_transient(error):
                if not self._is_out():
                    tries = retrying.statistics["attempt_number"]
                    self._outage = time.monotonic(), f"in {tries} tries {problem}" if tries > 1 else problem
                problem = self._outage[1]
        # Outside the handler, so that no traceback holds the client's error, which has the whole URL.
        raise kind(f"Cannot read {name} {problem}. Check the address, the connection and storage_options.")

    def _is_out(self) -> bool:
        return bool(self._outage[1]) and time.monotonic() - self._outage[0] < _OUTAGE_S


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status_of(error: BaseException) -> int | None:
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        else:
            status = getattr(response, "status_code", None) or getattr(cause, "status", None)
        if isinstance(status := status or vars(cause).get("code"), int) and 400 <= status < 600:
            return status
    return None


def _is_transient(error: BaseException) -> bool:
    if (status := _status_of(error)) is not None:
        return status in _TRANSIENT_STATUSES
    causes = list(_causes(error))
    if any(isinstance(cause, ssl.CertificateError | StorageError) for cause in causes):
        return False
    names = (cls.__name__ for cause in causes for cls in type(cause).__mro__)
    return getattr(error, "errno", None) in _BUSY or any(map(_TRANSIENT_ERRORS.search, names))
