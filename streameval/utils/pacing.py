"""Rests in proportion to cost, so that recurring work takes a fixed share of the time."""

from math import inf
from time import monotonic


class Pacer:
    """Rests last from ``least`` to ``most`` seconds. Work of up to ``free`` seconds earns none.

    >>> pacer = Pacer(share=0.1, free=0.01)
    >>> pacer.note_work(0.01)
    >>> pacer.is_due()
    True
    >>> pacer.note_work(2)
    >>> pacer.is_due(), round(pacer.seconds_left())
    (False, 20)
    """

    def __init__(
        self, share: float, least: float = 0.0, most: float = inf, free: float = 0.0
    ) -> None:
        self.share, self._least, self._most, self._free = share, least, most, free
        self._due_at = -inf

    def note_work(self, seconds: float) -> None:
        """Begin the rest that work of this length has earned."""
        rest = seconds / self.share if seconds > self._free else 0.0
        self._due_at = monotonic() + min(max(rest, self._least), self._most)

    def seconds_left(self) -> float:
        """Negative once the rest is over."""
        return self._due_at - monotonic()

    def is_due(self) -> bool:
        return self.seconds_left() <= 0

    def end_rest(self) -> None:
        self._due_at = -inf
