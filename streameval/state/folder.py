"""Where state lives when ``--state`` is not given: a per-user folder, keyed by the sources."""

import hashlib
import os
import re
from pathlib import Path

from platformdirs import user_state_path

from streameval.settings import Settings
from streameval.sources.paths import source_key


def state_folder(settings: Settings) -> Path:
    if settings.state:
        return Path(settings.state).expanduser()
    feeds = sorted({(f.role, f.model or "", source_key(f.source)) for f in settings.feeds()})
    key: list[object] = [feeds]
    # These name no data, so two monitors are told apart by the port they listen on.
    if any(source in ("-", "http") for *_, source in feeds):
        key += [settings.listen[1]]
    if queries := [
        " ".join(f.query.split()) for f in settings.feeds() if f.is_database and f.query
    ]:
        key += sorted(queries)
    hint = re.sub(r"[^A-Za-z0-9]+", "-", os.path.basename(feeds[-1][-1])).strip("-")[:32]
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:16]
    return user_state_path("streameval") / f"{hint or 'logs'}-{digest}"
