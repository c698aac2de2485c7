"""The one HTML document behind the live page and the report.

Its content security policy admits only its own script and style, by hash, and nothing from
another host. Data reaches it as JSON, never as markup.
"""

import base64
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
_SCRIPTS = ("elements.js", "charts.js", "quality.js", "health.js", "app.js")


def chart_library() -> Path:
    """plotly.js as the plotly package ships it. Importing that package would only cost time."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the page needs the plotly package", name="plotly")
    return Path(spec.origin).parent / "package_data" / CHART_LIBRARY


@cache
def live_document() -> str:
    """The page of a running monitor, which fetches its charts and its data from there."""
    return _document(f'<script src="{CHART_LIBRARY}" defer></script>', "'self'", "'self'")


def report_document(data: dict[str, Any]) -> str:
    """A page that holds everything it shows, and may fetch nothing."""
    library = chart_library().read_text(encoding="utf-8")
    # Without "<", no name can close the element that holds it.
    inert = msgspec.json.encode(data).decode().replace("<", r"\u003c")
    scripts = f'<script type="application/json" id="data">{inert}</script>\n'
    return _document(f"{scripts}<script>{library}</script>", _hashed(library), "'none'")


def _document(scripts: str, script_source: str, connect_source: str) -> str:
    style = _static("page.css")
    app = "\n".join(map(_static, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {script_source} {_hashed(app)}; "
        # plotly.js adds its rules to a style element that is empty.
        f"style-src {_hashed(style)} {_hashed('')}; img-src data:; "
        f"connect-src {connect_source}; base-uri 'none'; form-action 'none'"
    )
    return Template(_static("index.html")).substitute(
        policy=policy, style=style, map_style=_map_style_id(), scripts=scripts, app=app
    )


def _map_style_id() -> str:
    """plotly.js injects a style sheet for maps, against the policy, unless this id is taken."""
    found = re.search(rb'getElementById\("([0-9a-f]{64})"\)', chart_library().read_bytes())
    return found[1].decode() if found else "maps"


def _static(name: str) -> str:
    return (files("streameval.web") / "static" / name).read_text(encoding="utf-8")


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
