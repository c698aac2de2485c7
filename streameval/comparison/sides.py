"""An arm's rows as numbers: classes as codes that both sides share, and scores by class."""

import numpy as np
from msgspec import Struct

from streameval.batch import Batch, Floats, Ints, Mask, NameDictionary, Names
from streameval.comparison.arms import FrozenArm
from streameval.comparison.matching import Matched, match
from streameval.result import Result
from streameval.settings import Settings
from streameval.summary import ClassMap
from streameval.summary.summary import IMPLIED, SINGLE
from streameval.values.classes import match_classes


class ModelContext(Struct, frozen=True):
    total: Result  # decides which figures are defined
    class_map: ClassMap
    settings: Settings
    withheld: str | None


class Side(Struct, frozen=True):
    arm: FrozenArm
    name: str
    context: ModelContext

    def score(self, rows: Batch) -> Floats | None:
        """The positive class's score, if that is the kind that the model's AUC is from."""
        kind = self.context.total.resolved.kind
        if kind == IMPLIED and rows.confidence is not None and rows.prediction is not None:
            flagged = self.context.total.scoring.positives(rows.prediction)
            return np.where(flagged, rows.confidence, 1 - rows.confidence)
        return rows.score if kind == SINGLE else None

    def positives(self, rows: Batch) -> Mask:
        return self.context.total.scoring.positives(Names.filled(rows.label, "", rows.size))


Sides = tuple[Side, Side]


def match_sides(sides: Sides, champion: Batch, candidate: Batch) -> Matched:
    return match(champion, candidate, lambda place: sides[place].arm.label_coverage)


class ClassCodes:
    """Two models may spell their classes differently. The champion's spelling is used."""

    def __init__(self, champion: Side) -> None:
        self._known = champion.context.class_map.classes
        self.dictionary = NameDictionary()

    def of(self, side: Side, rows: Batch) -> tuple[Ints, Ints]:
        """The code of each row's label, and of its prediction."""
        class_map = side.context.class_map
        matched = match_classes(class_map.classes, self._known)

        def encode(column: Names | None, spellings: dict[str, str]) -> Ints:
            column = Names.filled(column, "", rows.size)
            classes = (spellings.get(name, name) for name in column.values)
            return column.lookup([self.dictionary.code(matched.get(c, c)) for c in classes], -1)

        return encode(rows.label, class_map.labels), encode(rows.prediction, class_map.predictions)
