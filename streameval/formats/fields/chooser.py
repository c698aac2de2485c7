"""Choosing which field plays which part. What is ambiguous is never guessed."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from msgspec import Struct, field

from streameval.formats.fields import (
    answer_as_truth,
    class_scores,
    label_sources,
    layouts,
    score_columns,
    tag_columns,
)
from streameval.formats.fields.view import EXTRAS, FieldView, dotted
from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import (
    DOUBTFUL_LABELS,
    LABEL_TIMES,
    ROLES,
    is_input,
    listing,
    matching,
    normalised,
)
from streameval.settings.schema import Role, Settings
from streameval.values.classes import ClassKinds
from streameval.values.lists import has_flags

# Rows that a field must have served to be preferred to a rival that appears later.
_ESTABLISHED_ROWS = 10
_DEMOTED = 50  # more than any rank
_OUTPUTS = re.compile(r"predictions?|pred|outputs?|results?|response")
_NESTED_ROLES = ("label", "prediction", "score", "scores", "confidence")
PREDICTING = ("prediction", "score", "scores")
_RANKING = re.compile(r"ranking|ranked(classes|labels)?|top(k|\d+)(classes|labels|predictions)?")
UsageSignature = tuple[dict[tuple[str, str], bool], dict[str, str], ClassKinds]


class Fields(Struct, frozen=True):
    by_role: dict[str, str]
    class_scores: dict[str, str] = {}  # each class's field
    slices: dict[str, str] = {}  # by the name given to --by
    optional_id: str | None = None  # outside a join, where it tells edits and pairs models

    @property
    def score_path(self) -> str | None:
        """The field of one score, or of an array or object of them."""
        return self.by_role.get("scores") or self.by_role.get("score")


class FieldUsage(Struct):
    """What a source's records have used so far."""

    rows: Counter[tuple[str, str]] = field(default_factory=Counter)  # by role and field
    class_scores: dict[str, str] = {}
    kinds: ClassKinds = field(default_factory=ClassKinds)

    def learn(self, other: FieldUsage) -> None:
        self.rows.update(other.rows)
        self.class_scores = other.class_scores or self.class_scores
        self.kinds = self.kinds.merged(other.kinds)

    def copy(self) -> FieldUsage:
        return FieldUsage(self.rows.copy(), self.class_scores, self.kinds)

    def signature(self) -> UsageSignature:
        """All that a choice of fields can depend on."""
        uses = {use: rows >= _ESTABLISHED_ROWS for use, rows in self.rows.items()}
        return uses, self.class_scores, self.kinds

    def most_used(self) -> dict[str, str]:
        """The most used field of each role."""
        return {role: name for (role, name), _ in reversed(self.rows.most_common())}


def option(role: str) -> str:
    return "--score-field" if role == "scores" else f"--{role}-field"


@dataclass(frozen=True)
class FieldChooser:
    settings: Settings
    role: Role
    joining: bool
    wants_ids: bool = False  # even with no join

    @cached_property
    def reading(self) -> Settings:
        return self.settings.for_reading()

    @cached_property
    def roles(self) -> tuple[str, ...]:
        if self.role == "labels":
            return ("id", "time", "weight", "label", "model", "version")
        shared = ("label", *PREDICTING, "confidence", "weight", "time", "model", "version")
        return ("id", *shared) if self.joining else shared

    @cached_property
    def given(self) -> dict[str, str]:
        """The field that an option names, for each role that has one."""
        settings = self.settings
        given = {role: getattr(settings, f"{role}_field", None) for role in self.roles}
        # One CLASS=FIELD is a single score, and names the positive class.
        given["score"] = settings.score_field[0][1] if len(settings.score_field) == 1 else None
        if self.role == "labels":
            given["id"] = settings.label_id_field or settings.id_field
            given["time"] = settings.label_time_field or settings.time_field
        return {role: name for role, name in given.items() if name and role in self.roles}

    @cached_property
    def _named_keys(self) -> frozenset[str]:
        settings = self.settings
        names = [*self.given.values(), *settings.slice_fields(), *dict(settings.where)]
        names += [path for _, path in settings.score_field]
        names += [EXTRAS] if names else []
        return frozenset(
            normalised(key) for name in names for key in (name, dotted(name).split(".")[0])
        )

    def matters(self, key: str) -> bool:
        """Whether having this key could change which fields are chosen."""
        name = normalised(key)
        if name in ROLES or name in self._named_keys or name in layouts.TOOL_COLUMNS:
            return True
        if self.settings.multilabel:
            usual = (name for names in tag_columns.USUAL_FIELDS.values() for name in names)
            names = (*usual, *self.given.values(), "*")
            return any(n == key or matching(n, [key], self.settings.classes) for n in names)
        return self._is_ranking(key)

    def find(self, view: FieldView, name: str) -> str | None:
        """As `FieldView.find`, but a pattern such as ``true_*`` may name a column for each tag."""
        settings = self.settings
        if settings.multilabel and matching(name, view.table.keys, settings.classes):
            return name
        return view.find(name)

    def choose(self, view: FieldView, usage: FieldUsage) -> Fields:
        """The fields of these records. Raises RecordError if they cannot be evaluated."""
        settings = self.settings
        chosen = {
            role: path for role, name in self.given.items() if (path := self.find(view, name))
        }
        given = (
            settings.score_field if self.role == "predictions" and "score" not in self.given else ()
        )
        per_class = {name: path for name, each in given if name and (path := view.find(each))}
        candidates = self._candidates(view, {*chosen.values(), *per_class.values()})
        if known := self._tool_fields(view, chosen, candidates, usage):
            chosen |= known
            candidates = self._candidates(view, {*chosen.values(), *per_class.values()})
        for role in self.roles:
            if role not in chosen and self._may_guess(role) and role in candidates:
                chosen[role] = self._pick(role, candidates[role], usage)
        if settings.multilabel:
            per_class = self._add_tag_fields(view, chosen) or per_class
        if self.role == "labels":
            return Fields(label_sources.complete(view, chosen, settings, usage.rows))
        ranked = (key for key in view.table.keys if self._is_ranking(key))
        if path := next((k for k in ranked if class_scores.holds_vectors(view.column(k))), None):
            chosen["ranking" if "prediction" in chosen else "prediction"] = path
        is_new = not usage.rows["label", chosen.get("label", "")]
        answer_as_truth.refuse(view, chosen, settings, is_new)
        if not settings.multilabel:
            layouts.add_scores(view, chosen, self._may_guess)
            if self._may_guess("label") and "label" not in chosen and not self.joining:
                chosen |= {"label": path} if (path := layouts.one_hot_label(view)) else {}
            if not settings.score_field and "scores" not in chosen:
                per_class = score_columns.find(view, chosen, settings, usage.class_scores)
            if per_class or "scores" in chosen:
                chosen.pop("score", None)
        if not (per_class or chosen.keys() & PREDICTING):
            raise RecordError(
                "missing_prediction",
                f"found no prediction or score among {listing(view.table.example)}; "
                "give --prediction-field or --score-field",
            )
        slices = {name: path for name in settings.slice_fields() if (path := view.find(name))}
        optional_id = None
        # A comparison pairs rows by their ids.
        if not self.joining and (self.wants_ids or "version" in chosen or settings.compare):
            optional_id = self._optional_id(view, candidates.get("id"))
        return Fields(chosen, per_class, slices, optional_id)

    def _is_ranking(self, key: str) -> bool:
        return bool(self.reading.top_k and _RANKING.fullmatch(normalised(key)))

    def _add_tag_fields(self, view: FieldView, chosen: dict[str, str]) -> dict[str, str]:
        """Returns each tag's column of scores."""
        settings = self.settings
        for role in filter(self.roles.__contains__, tag_columns.USUAL_FIELDS):
            # In a join, a prediction's own "tags" are not its truth.
            is_elsewhere = role == "label" and self.role == "predictions" and settings.labels
            is_wanted = role not in chosen and self._may_guess(role) and not is_elsewhere
            if is_wanted and (path := tag_columns.usual_field(view, role, settings.classes)):
                chosen[role] = path
        patterns = (chosen.get(role, "") for role in ("scores", "score"))
        return next(
            filter(None, (matching(p, view.table.keys, settings.classes) for p in patterns)), {}
        )

    def _tool_fields(
        self,
        view: FieldView,
        chosen: dict[str, str],
        candidates: dict[str, dict[int, list[str]]],
        usage: FieldUsage,
    ) -> dict[str, str]:
        if self.role != "predictions" or self.settings.multilabel:
            return {}
        named = {role: [*chain(*ranked.values())] for role, ranked in candidates.items()}
        named |= {role: [path] for role, path in chosen.items()}
        found = layouts.tool_fields(view, named, self._may_guess)
        # Others use the same names for the positive class's score.
        path, fields = found.get("confidence", ""), chosen | found
        if path and "prediction" in fields and usage.rows["confidence", path] < _ESTABLISHED_ROWS:
            positive = self.settings.positive
            if usage.rows["score", path] or layouts.is_positive_score(view, fields, positive):
                del found["confidence"]
        return found

    def _optional_id(self, view: FieldView, ranked: dict[int, list[str]] | None) -> str | None:
        if self.settings.id_field:
            return view.find(self.settings.id_field)
        return min(ranked[min(ranked)]) if ranked else None

    def _may_guess(self, role: str) -> bool:
        if role in ("score", "scores"):
            return not self.settings.score_field
        if self.role == "labels" and role in ("id", "time"):
            # --id-field and --time-field may well describe only the predictions.
            return getattr(self.settings, f"label_{role}_field") is None
        return role not in self.given

    def _candidates(self, view: FieldView, taken: set[str]) -> dict[str, dict[int, list[str]]]:
        """The fields with a usual name, by role and then by rank."""
        candidates: dict[str, dict[int, list[str]]] = {}
        for path in dict.fromkeys([*view.table.keys, *view.table.example]):
            if path not in taken and (part := self._usual_part(view, path)):
                candidates.setdefault(part[0], {}).setdefault(part[1], []).append(path)
        return candidates

    def _usual_part(self, view: FieldView, path: str) -> tuple[str, int] | None:
        """The role that a field's name suggests, and its rank among rivals."""
        parent, _, leaf = ("", "", path) if normalised(path) in ROLES else path.rpartition(".")
        if normalised(leaf) not in ROLES:
            return None
        (role, rank), example = ROLES[normalised(leaf)], view.table.example.get(path)
        if isinstance(example, dict) and role not in ("score", "scores"):
            tagged = self.settings.multilabel and role in ("label", "prediction")
            if not (tagged and has_flags(example)):
                return None
        if parent and not _is_meaningful(view, parent, leaf, role):
            return None
        if role == "scores" and example in (None, ""):
            return (role, rank) if view.filled(path).any() else None
        if role == "scores" and not class_scores.is_vector(example):
            role = "score"
        has_other_truth = self.joining if self.role == "predictions" else self.settings.label_value
        if has_other_truth and normalised(leaf) in DOUBTFUL_LABELS:
            return None
        if self.role == "predictions":
            rank += _DEMOTED * (normalised(leaf) in LABEL_TIMES)
        return role, rank + 2 * _DEMOTED * bool(parent)

    def _pick(self, role: str, ranked: dict[int, list[str]], usage: FieldUsage) -> str:
        best = ranked[min(ranked)]
        if len(best) == 1:
            return best[0]
        used = [path for path in best if usage.rows[role, path] >= _ESTABLISHED_ROWS]
        if len(used) == 1:
            return used[0]
        flag = "--label-id-field" if (self.role, role) == ("labels", "id") else option(role)
        raise RecordError(
            "ambiguous_field",
            f"{' and '.join(map(repr, best[:5]))} could each be the {role}; choose with {flag}",
        )


def _is_meaningful(view: FieldView, parent: str, leaf: str, role: str) -> bool:
    """Whether a usual name means the usual thing inside this object."""
    if role not in _NESTED_ROLES or is_input(f"{parent}.{leaf}"):
        return False
    if not _OUTPUTS.fullmatch(normalised(parent.rpartition(".")[2])):
        return True
    # A model's output of {"label", "score"} is its winning class and that class's confidence.
    return role != "label" and not (
        normalised(leaf) == "score" and f"{parent}.label" in view.table.example
    )
