"""A listening address as it is written in a URL."""

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def reachable(host: str, port: int) -> str:
    """Where a program on this machine finds a server that listens there.

    >>> reachable("::", 80)
    '[::1]:80'
    """
    return authority(_LOOPBACK.get(host, host), port)
