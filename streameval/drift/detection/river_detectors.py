"""river's detectors, for those who prefer one. They see the whole model's errors, unweighted."""

from __future__ import annotations

from typing import Any

from streameval.batch import Array


def _detector(name: str) -> Any:
    from river import drift  # It takes a second to import.

    makers = {
        "adwin": drift.ADWIN,
        "ddm": drift.binary.DDM,
        "eddm": drift.binary.EDDM,
        "hddm_a": drift.binary.HDDMA,
        "hddm_w": drift.binary.HDDMW,
        "page_hinkley": lambda: drift.PageHinkley(mode="up"),
    }
    return makers[name]()  # type: ignore[operator]


class RiverDetector:
    def __init__(self, name: str, position: int) -> None:
        self._detector = _detector(name)
        self.position = position

    def alarms(self, wrong: Array) -> list[int]:
        """Take in the next rows, and give the length of the stream at each change that is found."""
        found = []
        for count, error in enumerate(wrong.tolist(), self.position + 1):
            self._detector.update(error)
            if self._detector.drift_detected:
                found.append(count)
        self.position += len(wrong)
        return found
