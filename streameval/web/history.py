"""Recent headline metrics, so that a page has something to draw when it is first opened.

Each model and window keeps at most `POINTS` moments for each of `RANGES`, about 130 kB in all.
History lives in memory: a restart forgets it, and Prometheus is the lasting record.
"""

from array import array
from collections import deque
from collections.abc import Iterable

from streameval.result import Result
from streameval.web.views import Point, point

RANGES = {"5m": 300, "1h": 3600, "24h": 86_400}
POINTS = 240


class History:
    def __init__(self) -> None:
        self._rings: dict[tuple[str, str | None, str], deque[array[float]]] = {}
        self._latest: dict[tuple[str, str | None], array[float]] = {}

    def record(self, results: Iterable[Result], time: float) -> None:
        for result in results:
            moment = self._latest[result.model, result.window] = array("d", point(result, time))
            for name, seconds in RANGES.items():
                key = (result.model, result.window, name)
                ring = self._rings.setdefault(key, deque(maxlen=POINTS))
                if not ring or time - ring[-1][0] >= seconds / POINTS:
                    ring.append(moment)

    def recent(self, model: str, window: str | None, range: str) -> list[Point]:
        """The moments of one of `RANGES`, oldest first, up to the very latest."""
        latest = self._latest.get((model, window))
        if latest is None:
            return []
        since = latest[0] - RANGES[range]
        ring = self._rings[model, window, range]
        return [*(each.tolist() for each in ring if since <= each[0] < latest[0]), latest.tolist()]
