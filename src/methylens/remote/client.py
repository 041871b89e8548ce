"""HTTP requests with retries, whose failures become `DownloadError`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError
from urllib3.util import Retry

from methylens.remote.services import DownloadError, is_offline

MAX_RETRIES = 5
INITIAL_BACKOFF_SECONDS, MAX_RETRY_AFTER_SECONDS = 1.0, 120.0
CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS = 6.0, 60.0
RETRY_STATUS_CODES = (429, 500, 502, 503, 504)

CONNECTION_ERRORS = (HTTPError, requests.RequestException)
"""Raised while reading a response if the connection is interrupted."""


class _BoundedRetry(Retry):
    """Backs off before the first retry too, and caps a server's Retry-After."""

    def get_backoff_time(self) -> float:
        return INITIAL_BACKOFF_SECONDS * 2 ** (len(self.history) - 1)

    def parse_retry_after(self, retry_after: str) -> float:
        return min(super().parse_retry_after(retry_after), MAX_RETRY_AFTER_SECONDS)


@contextmanager
def open_response(
    url: str, *, params: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
) -> Iterator[requests.Response]:
    """Send a GET and yield the streaming response.

    The statuses in `RETRY_STATUS_CODES` are retried. Connection failures are not, so that a user
    who is offline gets the error at once.
    """
    if is_offline():
        raise DownloadError(f"METHYLENS_OFFLINE is set, so {redact_url(url)} was not requested.")
    retry = _BoundedRetry(
        MAX_RETRIES, connect=0, other=0, status_forcelist=RETRY_STATUS_CODES, raise_on_status=False
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        session.headers["User-Agent"] = f"methylens/{version('methylens')}"
        try:
            response = session.get(
                url,
                params=params,
                headers=headers,
                stream=True,
                timeout=(CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS),
            )
        except CONNECTION_ERRORS as error:
            raise DownloadError(
                f"{redact_url(url)} cannot be reached ({type(error).__name__}). Check the "
                "connection and any proxy or mirror."
            ) from error
        with response:
            if not response.ok:
                message = f"{redact_url(url)} returned {response.status_code} {response.reason}."
                if response.status_code in RETRY_STATUS_CODES:
                    message += " It is busy: try again later."
                raise DownloadError(message, response.status_code)
            yield response


def get_bytes(url: str, params: Mapping[str, Any] | None = None) -> bytes:
    """Return the body of a short response, retrying if it is truncated."""
    for _ in iterate_attempts():
        with open_response(url, params=params) as response:
            try:
                return response.content
            except CONNECTION_ERRORS:
                continue
    raise DownloadError(
        f"The connection to {redact_url(url)} was interrupted repeatedly. Try again later."
    )


def iterate_attempts() -> Iterator[int]:
    """Yield attempt numbers, with exponential backoff between them."""
    yield 0
    for retry in range(MAX_RETRIES):
        time.sleep(INITIAL_BACKOFF_SECONDS * 2**retry)
        yield retry + 1


def redact_url(url: str) -> str:
    """Return `url` without a mirror's credentials."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
