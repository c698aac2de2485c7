"""The monitor's address. No redirect or proxy is followed, so the token goes only there."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit

import msgspec

from streameval.errors import SettingsError

_REQUEST_SECONDS = 60.0
_MAX_REPLY_BYTES = 300
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


class _Error(msgspec.Struct, forbid_unknown_fields=True):
    error: str


class Endpoint:
    def __init__(self, url: str, token: str) -> None:
        try:
            parts = urlsplit(url)
            self._connect = _CONNECTIONS[parts.scheme]
            self._connect(parts.netloc)
            # This loads the codec now. A fork while the sender loaded it would break it for good.
            host = (parts.hostname or "").encode("idna")
            valid = bool(host) and parts.username is None and parts.port != 0
        except (KeyError, ValueError, http.client.InvalidURL):
            valid = False
        if not valid:
            raise SettingsError("give the monitor's URL as http://HOST:PORT, with no password")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise SettingsError("the token must be one line of ASCII text")
        self._host, self._path = parts.netloc, parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, role: str, body: bytes, key: str) -> tuple[int | None, str]:
        """The status, if there was a reply, and what happened in words."""
        headers = {**self._headers, "Idempotency-Key": key}
        try:
            with closing(self._connect(self._host, timeout=_REQUEST_SECONDS)) as connection:
                connection.request("POST", f"{self._path}/v1/{role}", body, headers)
                response = connection.getresponse()
                cause = _monitors_error(response.read(_MAX_REPLY_BYTES))
                return response.status, f"{self._host} answered {response.status} {cause!r}"
        except Exception as error:  # Whatever went wrong, the sending thread must live to retry.
            cause = str(error) if isinstance(error, OSError) else type(error).__name__
            return None, f"{self._host}: {cause}"


def _monitors_error(reply: bytes) -> str:
    """Any other reply stays out of the log, as another server's may quote the records."""
    try:
        return msgspec.json.decode(reply, type=_Error).error
    except ValueError:
        return ""
