"""What the join hands on."""

from collections.abc import Sequence
from dataclasses import dataclass

from streameval.batch import Batch
from streameval.status import Rejection

NO_ROWS = Batch(0)


@dataclass(frozen=True, slots=True)
class Joined:
    """Apply these in order. The rows evaluated so far are outcomes − retracted + corrected.

    A label that turns out to belong to another use of its id is retracted with no replacement,
    and that prediction's own label then comes as a correction with nothing to retract.
    """

    predictions: Batch = NO_ROWS  # newly accepted, so no duplicates
    outcomes: Batch = NO_ROWS  # first labels
    retracted: Batch = NO_ROWS  # earlier outcomes, exactly as they were handed on
    corrected: Batch = NO_ROWS
    # Those of ``corrected`` that show a stretch of assumed labels to have been far too many.
    backfilled: Batch = NO_ROWS
    # Edited predictions, as they were handed on and as they now are.
    superseded: Batch = NO_ROWS
    edited: Batch = NO_ROWS
    rejections: Sequence[Rejection] = ()
    # Outcomes as soon as their label is read, even if it is held, where its delay is known.
    first_labels: Batch = NO_ROWS
    # Outcomes once more, when their prediction reaches the age given to `Join.advance`.
    matured: Batch = NO_ROWS
