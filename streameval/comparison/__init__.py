"""Whether a candidate model is better than a champion. docs/decisions.md states the rules.

The `consumer` keeps a `sample` of the outcomes of each of the `arms`: a model or one version.
When someone asks, `comparer` chooses which arms to compare, `matching` makes their rows comparable,
`estimates`, `tags`, `scores` and `auc` measure the differences, and `verdict` judges them.
"""

from streameval.comparison.comparer import Comparer
from streameval.comparison.consumer import ArmConsumer
from streameval.comparison.sides import ModelContext

__all__ = ["ArmConsumer", "Comparer", "ModelContext"]
