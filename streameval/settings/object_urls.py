"""The URLs of object storage. They are shown and stored, so they may hold no secret."""

import re

from streameval.errors import SettingsError

_BUCKET = re.compile(r"[\w$][\w.-]*", re.ASCII)
_QUERY = re.compile(r"\?[a-z][\w-]*=", re.IGNORECASE)


def is_object_url(source: str) -> bool:
    return source.startswith(("s3://", "gs://", "az://"))


def check_object_url(url: str) -> None:
    scheme, _, path = url.partition("://")
    if not _BUCKET.fullmatch(path.partition("/")[0]) or _QUERY.search(path):
        bucket = "CONTAINER" if scheme == "az" else "BUCKET"
        raise SettingsError(
            f"give {scheme}://{bucket}/PATH, with no login or query, and any glob after the "
            f"{bucket.lower()}; credentials and the endpoint come from the environment"
        )
