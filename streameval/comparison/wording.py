"""A comparison's verdict as a sentence."""

from collections.abc import Mapping

from streameval.metrics import CATALOGUE
from streameval.status.comparisons import Comparison, Verdict


def verdict_text(comparison: Comparison, deciding: Mapping[str, Verdict]) -> str:
    """``deciding`` has the verdict of each metric that the overall one rests on."""
    champion, candidate, verdict = comparison.champion, comparison.candidate, comparison.verdict
    better, worse = (
        _joined([_name(key) for key in deciding if deciding[key] == wanted])
        for wanted in ("better", "worse")
    )
    if verdict == "worse":
        though = f", though better in {better}" if better else ""
        return f"{candidate} is worse than {champion} in {worse}{though}."
    if verdict == "better":
        return f"{candidate} is better than {champion} in {better}."
    if verdict == "equivalent":
        names = _joined([_name(key) for key in deciding])
        return f"{candidate} is within {comparison.tolerance:g} of {champion} in {names}."
    text = f"It is not yet clear whether {candidate} is better or worse than {champion}."
    if better:
        text = f"{candidate} is better than {champion} in {better}, but may be worse in the rest."
    if comparison.outcomes_needed is None:
        return text
    unit = "pairs of outcomes" if comparison.paired else "outcomes"
    return f"{text} About {comparison.outcomes_needed:,} more {unit} should settle it."


def _name(key: str) -> str:
    title = CATALOGUE[key].title
    return "AUC" if key == "roc_auc" else title[0].lower() + title[1:]


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
