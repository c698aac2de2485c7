"""Every dashboard as the JSON that is committed."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana import fleet, model, pipeline

FOLDER = Path(__file__).parent / "dashboards"


def rendered():
    """The text of each file, by its name."""
    files = {}
    for module in (fleet, model, pipeline):
        built = module.dashboard().build()
        for number, panel in enumerate(built.panels, 1):
            panel.id_val = number
        for link in built.links:
            link.placement = None  # The SDK always sets one, which hides the link in a menu.
        plain = json.loads(JSONEncoder().encode(built))
        name = f"{built.uid.removeprefix('streameval-')}.json"
        files[name] = json.dumps(plain, indent=2, sort_keys=True) + "\n"
    return files
