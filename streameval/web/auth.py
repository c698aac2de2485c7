"""Access control.

Only programs on this machine, or holders of the token, can change state or read ids. A web page
can neither post nor, by pointing its own DNS name at this address, read. Scrapers need nothing.
"""

import hmac
import ipaddress
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from streameval.errors import SettingsError
from streameval.settings import Settings

TOKEN_REMEDY = "give --token-file or set STREAMEVAL_TOKEN"
EXAMPLES_PATH = "/api/examples"
_SCRAPED_PATHS = ("/metrics", "/healthz")
# No one can register a name under these, so no page from the internet can be served by one.
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".svc")
# Scripts may not set Via or Sec-*, and browsers send Sec-Fetch-Site to a public name only over
# HTTPS, which this server does not speak. So either one proves that a proxy took the request.
_PROOF_OF_PROXY = ("Via", "Sec-Fetch-Site")
_SIGNS_OF_PROXY = ("Via", "Forwarded", "X-Forwarded-For", "X-Real-IP")
# A script can change the value of Accept-Language, but cannot leave it out.
_SIGNS_OF_BROWSER = ("Accept-Language", "Origin", "Referer")


class Refusal(NamedTuple):
    status: int
    reason: str


def read_token(settings: Settings) -> str | None:
    """The bearer token from --token-file, else from the environment."""
    if settings.token_file is None:
        token, origin = os.environ.get("STREAMEVAL_TOKEN", "").strip(), "STREAMEVAL_TOKEN"
        if not token:
            return None
    else:
        origin = f"--token-file {settings.token_file}"
        try:
            token = Path(settings.token_file).read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise SettingsError(f"cannot read {origin}: {error.strerror}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise SettingsError(f"{origin} must hold the token as one line of ASCII text")
    return token


class Auth:
    """Checks a request's method, path and headers. Header names must be case-insensitive."""

    def __init__(self, settings: Settings) -> None:
        host = settings.listen[0].lower()
        address = _address(host)
        self._loopback = address.is_loopback if address else host == "localhost"
        self._token = read_token(settings)
        self._names = {name.lower() for name in (host, socket.gethostname(), *settings.allow_host)}

    @property
    def allows_writes(self) -> bool:
        """Whether anyone at all could push or reset."""
        return self._loopback or self._token is not None

    def refusal(self, method: str, path: str, headers: Mapping[str, str]) -> Refusal | None:
        is_write = method not in ("GET", "HEAD")
        if is_write and "Origin" in headers:
            return Refusal(403, "web pages may not post here; send this from a program")
        if self._has_token(headers):
            return None
        is_guarded = is_write or path == EXAMPLES_PATH
        if is_guarded and self._token is not None:
            fault = "wrong" if "Authorization" in headers else "missing"
            return Refusal(401, f"the token is {fault}; send 'Authorization: Bearer TOKEN'")
        if is_guarded and (not self._loopback or _any(headers, _SIGNS_OF_PROXY)):
            what = "changes" if is_write else "requests for example rows"
            return Refusal(403, f"{what} from other addresses need a token; {TOKEN_REMEDY}")
        name = _host_name(headers.get("Host", ""))
        if not self._is_known_host(name) and self._may_be_rebound(path, headers):
            return Refusal(403, f"if {name!a:.100} is this monitor's name, give it in --allow-host")
        return None

    def _has_token(self, headers: Mapping[str, str]) -> bool:
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        return (
            self._token is not None
            and scheme.lower() == "bearer"
            and given.isascii()
            and hmac.compare_digest(given.strip(), self._token)
        )

    def _is_known_host(self, name: str) -> bool:
        return (
            name in self._names
            or "." not in name
            or name.endswith(_PRIVATE_DOMAINS)
            or _address(name) is not None
        )

    def _may_be_rebound(self, path: str, headers: Mapping[str, str]) -> bool:
        """Whether a request under an unknown public name could be a web page's."""
        if _any(headers, _PROOF_OF_PROXY):
            return False
        if _any(headers, _SIGNS_OF_BROWSER) or headers.get("User-Agent", "").startswith("Mozilla"):
            return True
        # Only a scraper or a proxy has a reason to call loopback by a public name.
        return self._loopback and path not in _SCRAPED_PATHS and not _any(headers, _SIGNS_OF_PROXY)


def _any(headers: Mapping[str, str], names: tuple[str, ...]) -> bool:
    return any(name in headers for name in names)


def _host_name(header: str) -> str:
    """
    >>> [_host_name(each) for each in ("Example.com.:80", "[::1]:80", "[::1]")]
    ['example.com', '::1', '::1']
    """
    if header.startswith("["):
        return header[1:].partition("]")[0]
    return header.partition(":")[0].lower().removesuffix(".")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
