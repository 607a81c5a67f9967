"""The child that fetches `heartbeat_url`. If that fails it prints why, but never the URL."""

import sys
from base64 import b64encode
from http.client import HTTPException
from urllib.error import HTTPError, URLError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from omcd.host.children import read_request


def _fetch(url: str, seconds: float) -> None:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl())
    if login:
        pair = unquote_to_bytes(login if ":" in login else f"{login}:")
        request.add_unredirected_header("Authorization", f"Basic {b64encode(pair).decode()}")
    urlopen(request, timeout=seconds).close()


def _cause_of(error: object) -> str:
    match error:
        case HTTPError():
            return f"the monitor answered HTTP {error.code}"
        case URLError():
            return _cause_of(error.reason)
        case TimeoutError():
            return "the monitor did not answer in time"
        case OSError():
            return f"the monitor cannot be reached: {error.strerror or type(error).__name__}"
    return "it is no valid address, or what answers there is no web server"


if __name__ == "__main__":
    try:
        _fetch(**read_request())
    except (OSError, ValueError, HTTPException) as failure:
        sys.exit(_cause_of(failure))
