"""The conditions under which ``streameval report`` exits with 1."""

import math
from collections.abc import Iterator

from streameval.comparison.consumer import MAX_VERSIONS, VERSIONS_LIMIT
from streameval.errors import SettingsError
from streameval.metrics import CATALOGUE
from streameval.settings import Settings, did_you_mean
from streameval.snapshot import Snapshot
from streameval.values.classes import printable

_DEFAULT_MAX_REJECTED = 0.05


def check_options(settings: Settings) -> None:
    for each in (settings, *map(settings.for_model, settings.models)):
        for key, _ in each.fail_under:
            if key not in CATALOGUE:
                hint = did_you_mean(key, CATALOGUE)
                raise SettingsError(f"--fail-under names no metric {key!r}; {hint}")
            if not CATALOGUE[key].higher_is_better:
                raise SettingsError(
                    f"--fail-under {key} would fail good models, since a lower {key} is better; "
                    "gate on a metric such as accuracy, f1_macro or roc_auc"
                )


def failures(settings: Settings, snapshot: Snapshot) -> list[str]:
    checks = (_failed_gates, _worse_candidates, _too_many_rejected)
    return [failure for check in checks for failure in check(settings, snapshot)]


def _failed_gates(settings: Settings, snapshot: Snapshot) -> Iterator[str]:
    most = _max_rejected(settings)
    gated = [name for name, table in settings.models.items() if table.get("fail_under")]
    for model in dict.fromkeys([*snapshot.models, *gated]):
        whose = f" of {model}" if len(snapshot.models) > 1 or model in gated else ""
        for key, floor in settings.for_model(model).fail_under:
            value = getattr(snapshot.result(model), key) if model in snapshot.models else math.nan
            if math.isnan(value):
                yield f"{key}{whose} is undefined, and must be at least {floor}"
            elif value < floor and not math.isclose(value, floor, rel_tol=1e-12):
                shown = f"{value:.4f}" if round(value, 4) < floor else repr(value)
                yield f"{key}{whose} is {shown}, under {floor}"
            elif CATALOGUE[key].from_scores:
                total = snapshot.result(model)
                left_out = total.outcomes - (
                    scores.rows if (scores := total.resolved.scores) else 0
                )
                if left_out / total.outcomes > most:
                    yield (
                        f"{key}{whose} leaves out {left_out:,} of {total.outcomes:,} outcomes, "
                        f"which have no usable score; --max-rejected allows {most:g}"
                    )


def _worse_candidates(settings: Settings, snapshot: Snapshot) -> Iterator[str]:
    """As with an undefined metric, the gate also fails if a newest version cannot be judged."""
    if not settings.fail_if_worse:
        return
    comparisons = snapshot.comparisons
    yield from (printable(each.text) for each in comparisons if each.verdict == "worse")
    if not comparisons:
        yield "--fail-if-worse has nothing to compare; give --version-field or --compare"
    if snapshot.limits_hit.get(VERSIONS_LIMIT):
        yield f"only {MAX_VERSIONS} versions are compared at once; name two with --compare"
    newest = {each.model: each for each in comparisons}
    for each in comparisons if settings.compare else newest.values():
        if not each.metrics:
            yield printable(f"{each.candidate} against {each.champion}: {each.text}")


def _max_rejected(settings: Settings) -> float:
    return _DEFAULT_MAX_REJECTED if settings.max_rejected is None else settings.max_rejected


def _too_many_rejected(settings: Settings, snapshot: Snapshot) -> Iterator[str]:
    """A gate says little about a model when much of its log was not evaluated.

    A rejected record names no model, so models that share their sources are judged together.
    """
    most = _max_rejected(settings)
    owners = {feed.source: feed.model for feed in settings.feeds()}
    sources = [each.name for each in snapshot.sources if each.role == "predictions"]
    for owner in dict.fromkeys(map(owners.get, sources)):
        models = [owner] if owner else [m for m in snapshot.models if m not in owners.values()]
        gated = settings.fail_if_worse or any(
            settings.for_model(name).fail_under for name in models
        )
        if not gated and settings.max_rejected is None:
            continue
        own = [name for name in sources if owners.get(name) == owner]
        rejections = [each for each in snapshot.rejections if each.source in own]
        rejected = sum(each.count for each in rejections)
        read = rejected + sum(
            snapshot.models[m].predictions for m in models if m in snapshot.models
        )
        if rejected and rejected / read > most:
            yield (
                f"{rejected:,} of {read:,} predictions{f' of {owner}' if owner else ''} "
                f"({rejected / read:.1%}) were rejected, most often as "
                f"{max(rejections, key=lambda each: each.count).reason}; "
                f"--max-rejected allows {most:g}"
            )
