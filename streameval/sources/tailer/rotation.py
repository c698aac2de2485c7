"""What an unknown file is to a known log: the log itself under a new name, a copy, or neither."""

from dataclasses import dataclass
from enum import Enum, auto

from streameval.sources import fingerprint
from streameval.sources.content import Plain, uncompressed_name
from streameval.sources.paths import ListedFile, family
from streameval.sources.tailer.log import Log, signature

# A file changed this recently may be a copy or a rewrite that is still being made.
SETTLING_SECONDS = 2.0


class Relation(Enum):
    SUCCESSOR = auto()  # the log goes on in this file
    COPY = auto()  # it holds nothing but what the log gives
    UNSETTLED = auto()  # too soon to tell


@dataclass(frozen=True)
class UnknownFile:
    """An open file that no log is known to be in."""

    found: ListedFile
    content: Plain
    opening: list[int]
    fresh: bool

    def relation_to(self, log: Log) -> Relation | None:
        """The caller has checked that their openings agree as far as both go."""
        if log.position.skipped and not self.found.named and self.opening != log.position.opening:
            return None
        path, other = self.found.real_path, log.position.real_path
        if path != other and uncompressed_name(path) == uncompressed_name(other):
            return self._as_twin(log)
        if log.lost or log.deleted:
            return self._as_rewrite(log) if path == other else self._as_rotation(log)
        if not self.found.rotated or family(other) != other:
            return None
        # Unless its log is truncated next, a few equal lines do not make a file a copy.
        relation = self._as_copy(log)
        if relation is Relation.COPY and not fingerprint.is_telling(self.opening):
            return Relation.UNSETTLED if self.fresh else None
        return relation

    def _as_twin(self, log: Log) -> Relation | None:
        """One is the other, compressed. While both exist, the plain one is read."""
        if log.lost or log.deleted or log.compressed:
            return self._as_rotation(log)
        return Relation.COPY if len(self.opening) <= len(log.position.opening) else None

    def _as_rotation(self, log: Log) -> Relation | None:
        if not self.found.rotated and self._may_be_coincidence(log) and self._is_live_name(log):
            return None
        return Relation.SUCCESSOR if self._continues(log) else self._as_copy(log)

    def _as_rewrite(self, log: Log) -> Relation | None:
        position = log.position
        if position.replaced or position.edited or self._may_be_coincidence(log):
            return None
        if self._continues(log):
            return Relation.SUCCESSOR
        return Relation.UNSETTLED if self.fresh and self._is_shorter_than(log) else None

    def _as_copy(self, log: Log) -> Relation | None:
        known = log.position.opening
        if not self.opening:
            return Relation.UNSETTLED if self.fresh else None
        if len(self.opening) > len(known):
            return None
        if log.tail_in(self.content) is None and not self._is_shorter_than(log):
            return None
        if fingerprint.is_repetitive(known):
            return Relation.UNSETTLED if self.fresh else None
        return Relation.COPY

    def _continues(self, log: Log) -> bool:
        has_opening = len(self.opening) >= len(log.position.opening)
        return has_opening and log.tail_in(self.content) is not None

    def _is_shorter_than(self, log: Log) -> bool:
        offset = log.position.cursor.offset
        return offset > 0 and not self.content.read_at(offset - 1, 1)

    def _is_live_name(self, log: Log) -> bool:
        return log.position.real_path.startswith(self.found.real_path)

    def _may_be_coincidence(self, log: Log) -> bool:
        """Whether the log was seen to end, and a new one could well have the same lines."""
        position = log.position
        untouched = signature(self.found.stat) == position.read_to_end
        plain = len(position.opening) < 3 or fingerprint.is_repetitive(position.opening)
        return position.seen_gone and plain and not untouched
