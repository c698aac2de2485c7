"""Connect to each cloud as its own tools would, and say what went wrong without any secret."""

import os
import re
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

_CONNECT_SECONDS = 5
_SILENT_SECONDS = 20
_SECRETS = re.compile(r"(AWS|AZURE)_\w*(KEY|KEY_ID|TOKEN|SECRET|CONNECTION_STRING)")
_WHERE_CREDENTIALS_ARE = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or the machine's role",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS, or the machine's service account",
    "az": "AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN, or the machine's identity",
}
_REFUSED = re.compile(
    r"access.?denied|permission.?denied|signature|accesskey|access_key|expiredtoken|forbidden"
    r"|authenticat|authoriz|credential",
    re.IGNORECASE,
)
_UNREACHABLE = re.compile(r"network_connection|curl|unavailable|connect|timeout", re.IGNORECASE)
_NOISE = re.compile(r"^.*(?=(AWS|Azure) Error)| \(Request ID: \w*\)| error_info=.*")
_SHORTEST_SECRET = 8  # a placeholder such as "x" would blot out the message
_MOST_CHARACTERS = 300


def connect(scheme: str, bucket: str) -> Any:
    """A file system of Arrow's."""
    from pyarrow import fs  # It is slow to load, and most runs need none of it.

    return _s3(fs, bucket) if scheme == "s3" else _gcs(fs) if scheme == "gs" else _azure(fs)


def _s3(fs: Any, bucket: str) -> Any:
    # Arrow ignores these variables, and does not follow a redirect to the bucket's region.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not endpoint:
        with suppress(OSError):  # A private network may reach only its own region.
            region = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(
        region=region or "us-east-1",
        endpoint_override=endpoint or None,
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENT_SECONDS,
    )


def _gcs(fs: Any) -> Any:
    limit = timedelta(seconds=_CONNECT_SECONDS)  # By default it retries for 15 minutes.
    if host := os.environ.get("STORAGE_EMULATOR_HOST"):
        scheme, _, address = host.rpartition("://")
        return fs.GcsFileSystem(
            anonymous=True,
            scheme=scheme or "http",
            endpoint_override=address,
            retry_time_limit=limit,
        )
    return fs.GcsFileSystem(retry_time_limit=limit)


def _azure(fs: Any) -> Any:
    given = _connection_string()
    account = given.get("AccountName") or os.environ.get("AZURE_STORAGE_ACCOUNT")
    options = {}
    if endpoint := given.get("BlobEndpoint"):
        url = urlsplit(endpoint)
        # An emulator has the account in the path, and Azure at the start of the host.
        first, dot, domain = url.netloc.partition(".")
        in_path = url.path.strip("/")
        account, host = account or in_path or first, url.netloc if in_path else dot + domain
        options = {"blob_storage_scheme": url.scheme, "blob_storage_authority": host}
        options["dfs_storage_scheme"] = url.scheme
        options["dfs_storage_authority"] = host.replace(".blob.", ".dfs.")
    elif suffix := given.get("EndpointSuffix"):
        options = {f"{kind}_storage_authority": f".{kind}.{suffix}" for kind in ("blob", "dfs")}
    if not account:
        raise OSError("set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
    if key := given.get("AccountKey") or os.environ.get("AZURE_STORAGE_KEY"):
        options["account_key"] = key
    elif token := given.get("SharedAccessSignature") or os.environ.get("AZURE_STORAGE_SAS_TOKEN"):
        options["sas_token"] = "?" + token.lstrip("?")
    return fs.AzureFileSystem(account, **options)


def _connection_string() -> dict[str, str]:
    parts = os.environ.get("AZURE_STORAGE_CONNECTION_STRING", "").split(";")
    return dict(part.strip().partition("=")[::2] for part in parts)


def explain(scheme: str, error: Exception) -> str:
    """The kind of failure, then the first line of what the cloud's library said."""
    text = str(error).partition("\n")[0]
    secrets = [value for name, value in os.environ.items() if _SECRETS.fullmatch(name)]
    for secret in (*secrets, _connection_string().get("AccountKey", "")):
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
    text = re.sub(r"(?<=://)[^/\s]*@|\?\w+=\S*", "", text)  # a URL's login, and its signature
    text = _NOISE.sub("", text).strip()[:_MOST_CHARACTERS]
    if _REFUSED.search(text):
        return f"access was refused; check {_WHERE_CREDENTIALS_ARE[scheme]} ({text})"
    return f"the server cannot be reached ({text})" if _UNREACHABLE.search(text) else text
