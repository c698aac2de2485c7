"""The one HTML document behind the live page and the report.

Its content security policy admits only its own script and style, by hash, and nothing from
another host. Data reaches it as JSON, never as markup.
"""

import base64
import gzip
import hashlib
import re
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

import msgspec

CHART_LIBRARY = "plotly.min.js"
_STATIC = files("streameval.web") / "static"


def chart_library() -> Path:
    """plotly.js as the plotly package ships it. Importing that package would only cost time."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the page needs the plotly package", name="plotly")
    return Path(spec.origin).parent / "package_data" / CHART_LIBRARY


@cache
def live_document() -> str:
    """The page of a running monitor, which fetches its charts and its data from there."""
    return _document("", "'self'", "'self'")


def report_document(data: dict[str, Any]) -> str:
    """A page that holds everything it shows, and may fetch nothing."""
    library, library_hash = _embedded_library()
    embedded = _embedded("data", msgspec.json.encode(data))
    return _document(f"{embedded}\n{library}", library_hash, "'none'")


@cache
def _embedded_library() -> tuple[str, str]:
    library = chart_library().read_text(encoding="utf-8")
    return _embedded("plotly", library.encode()), _hashed(library)


def _embedded(id: str, content: bytes) -> str:
    packed = base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()
    return f'<script type="application/gzip" id="{id}">{packed}</script>'


def _document(embedded: str, script_source: str, connect_source: str) -> str:
    style, app = _static("page.css"), _script()
    policy = (
        f"default-src 'none'; script-src {script_source} {_hashed(app)}; "
        # plotly.js adds its rules to a style element that is empty.
        f"style-src {_hashed(style)} {_hashed('')}; img-src data:; "
        f"connect-src {connect_source}; base-uri 'none'; form-action 'none'"
    )
    return Template(_static("index.html")).substitute(
        policy=policy, style=style, map_style=_map_style_id(), embedded=embedded, app=app
    )


def _script() -> str:
    """One module: lib/ declares shared names, each panel has its own block, and app.js starts."""
    panels = (f"{{\n{source}}}" for source in _sources("panels"))
    return "\n".join([*_sources("lib"), *panels, _static("app.js")])


def _sources(folder: str) -> list[str]:
    names = sorted(each.name for each in (_STATIC / folder).iterdir() if each.name.endswith(".js"))
    return [_static(f"{folder}/{name}") for name in names]


def _map_style_id() -> str:
    """plotly.js injects a style sheet for maps, against the policy, unless this id is taken."""
    found = re.search(rb'getElementById\("([0-9a-f]{64})"\)', chart_library().read_bytes())
    return found[1].decode() if found else "maps"


def _static(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
