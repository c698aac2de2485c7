"""Remember the rows counted from each log, so that a rewrite or a copy adds only what changed."""

from streameval.journal.journal import Journal, budget_for_join

__all__ = ["Journal", "budget_for_join"]
