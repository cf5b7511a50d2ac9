"""A URL as it is sent, as it tells one file from another, and as messages show it."""

import re
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any

_SIGNATURES = {
    "x-amz-signature": r"x-amz-[\w-]+",
    "x-goog-signature": r"x-goog-[\w-]+",
    "signature": r"signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|x-amz-security-token",
    "sig": r"sig|s[eiprstv]|s(dd|es|ip|pr|rt|cid|[au]oid)|sk([stv]|[ot]id|e)",
}
"""By the parameter that shows a URL to be signed, those that change when the signature is renewed.

They are those of S3, Google Cloud Storage, the older forms of those and CloudFront, and Azure.
"""
_PASSWORD = re.compile(r"(://[^/:@\s]*):[^/\s]*@")
_HTTP_USER = re.compile(r"(https?://)[^/\s]*@", re.I)
_QUERY = re.compile(r"\?\w[\w.-]*=((?!::).)*")
_SHORTEST_SECRET = 6


def is_url(name: str) -> bool:
    return re.match(r"(?!file://)[a-zA-Z][\w+.-]+(://|::)", name) is not None


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def as_sent(url: str) -> str:
    """An HTTP URL with only what can't be sent escaped, since a signature may cover its exact spelling."""
    origin = re.match(r"\w+://[^/?#]*", url)
    assert origin is not None
    return origin[0] + urllib.parse.quote(url[origin.end() :], safe="!#$%&'()*+,/:;=?@[]~^`{|}")


def identity_of(url: str) -> str:
    """The URL without its password and its signature, which change from run to run while the file does not.

    Any other parameter stays, since it may be what names the file.
    """
    address, _, query = _PASSWORD.sub(r"\1@", url).partition("?")
    parts = [(part.partition("=")[0].lower(), part) for part in query.split("&") if part]
    renewed = "|".join(_SIGNATURES[name] for name, _ in parts if name in _SIGNATURES)
    kept = [part for name, part in parts if not (renewed and re.fullmatch(renewed, name))]
    return f"{address}?{'&'.join(kept)}" if kept else address


def shown(url: str) -> str:
    """The URL without its credentials and its query, any part of which may be a key."""
    address, mark, _ = url.partition("?")
    return scrubbed(f"{address}?..." if mark and is_http(url) else url, {})


def scrubbed(text: str, options: Mapping[str, Any]) -> str:
    """Another library's message, without its URLs' credentials and queries or any value of `options`."""
    text = _QUERY.sub("?...", _PASSWORD.sub(r"\1@", _HTTP_USER.sub(r"\1", text)))
    for value in _texts_in(options):
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "...")
    return text


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
