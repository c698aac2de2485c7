"""Asks a running monitor over HTTP."""

import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

from streameval.errors import InputError
from streameval.settings import Settings
from streameval.web.address import reachable
from streameval.web.auth import read_token

_TIMEOUT_SECONDS = 60


def ask(settings: Settings, path: str, body: Mapping[str, Any] | None = None) -> Any:
    address = reachable(*settings.listen)
    request = urllib.request.Request(f"http://{address}{path}")
    if body is not None:
        request.data = json.dumps(body).encode()
        request.add_header("Content-Type", "application/json")
    if token := read_token(settings):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    # The monitor is reached directly: a proxy from the environment must not see the token.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        raise InputError(f"{address} answered {error.code}: {_reason(error)}") from error
    except OSError as error:
        raise InputError(
            f"no monitor answers at {address} ({getattr(error, 'reason', error)}); "
            "start 'streameval watch', or give its address with --listen"
        ) from error
    except ValueError as error:
        raise InputError(f"what answers at {address} is not a streameval monitor") from error


def _reason(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["error"])
    except (ValueError, KeyError, TypeError):
        return str(error.reason)
