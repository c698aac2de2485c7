"""Faults staged in the flights and census data, among fields that have nothing to do with them.

A fault in an input is applied before a model scores the rows. The model is fitted on other rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from testkit.data import DATA

ROWS, FAULTY_ROWS = 40_000, 6_000
INPUTS = {
    "flights": ["dep_delay", "distance", "hour", "carrier", "origin"],
    "census": ["AGEP", "SEX", "upstream"],
    # Here the models take their main input as a word, which can be recoded.
    "coded flights": ["departure", "distance", "hour", "carrier", "origin"],
    "coded census": ["AGEP", "SEX", "outlook"],
}
LOGGED = {data: [*names, "dest"] if "flights" in data else names for data, names in INPUTS.items()}


@dataclass(frozen=True)
class Fault:
    data: str
    kind: str  # zeroed, rescaled, missing, recoded, flipped or everywhere
    field: str | None = None
    where: str | None = None  # a pandas query
    amount: float = 1.0  # a factor, or the share of labels flipped

    def __str__(self) -> str:
        where = f" where {self.where}" if self.where else ""
        amount = f" ×{self.amount:g}" if self.amount != 1 else ""
        return f"{self.data}: {self.field or 'labels'} {self.kind}{amount}{where}"

    @property
    def segment_fields(self) -> set[str]:
        return {name for name in LOGGED[self.data] if name in (self.where or "")}


def _faults(data: str, *rows: tuple) -> list[Fault]:
    return [Fault(data, *row) for row in rows]


# The thresholds were set on these.
TUNING = _faults(
    "flights",
    ("zeroed", "dep_delay"),
    ("zeroed", "dep_delay", "origin == 'EWR'"),
    ("rescaled", "dep_delay", None, 60),
    ("rescaled", "dep_delay", None, 0.1),
    ("missing", "dep_delay", "carrier == 'EV'"),
    ("missing", "dep_delay", "origin == 'JFK'"),
    ("flipped", None, "carrier == 'UA' and origin == 'EWR'", 0.6),
    ("flipped", None, "origin == 'JFK' and hour >= 17", 0.5),
    ("flipped", None, "carrier == 'DL' and distance < 1100", 0.8),
    ("flipped", None, "distance > 1500 and hour < 12", 0.7),
    ("flipped", None, "carrier == 'B6' and dep_delay < 0", 0.5),
    ("everywhere", None, None, 0.1),
    ("everywhere", None, None, 0.25),
) + _faults(
    "census",
    ("zeroed", "upstream"),
    ("zeroed", "AGEP"),
    ("rescaled", "upstream", None, 100),
    ("rescaled", "AGEP", None, 12),
    ("missing", "upstream", "SEX == 'female'"),
    ("missing", "upstream", "AGEP >= 50"),
    ("flipped", None, "SEX == 'female' and AGEP >= 65", 0.6),
    ("flipped", None, "SEX == 'male' and AGEP < 30", 0.5),
    ("flipped", None, "AGEP >= 40 and upstream > 0.8", 0.4),
    ("everywhere", None, None, 0.15),
)
TUNING += _faults(
    "flights",
    ("zeroed", "dep_delay", "hour >= 15"),
    ("zeroed", "dep_delay", "carrier == 'EV'"),
    ("rescaled", "dep_delay", None, 1 / 60),
    ("rescaled", "dep_delay", "origin == 'LGA'", 10),
    ("missing", "dep_delay", "carrier == 'B6'"),
    ("missing", "dep_delay", "origin == 'EWR'"),
    ("flipped", None, "carrier == 'B6' and origin == 'JFK'", 0.5),
    ("flipped", None, "origin == 'LGA' and hour < 10", 0.6),
    ("flipped", None, "carrier == 'EV' and distance > 500", 0.8),
    ("flipped", None, "origin == 'EWR' and distance >= 1400", 0.7),
    ("flipped", None, "carrier == 'UA' and hour >= 15", 0.6),
    ("everywhere", None, None, 0.15),
    ("everywhere", None, None, 0.3),
) + _faults(
    "census",
    ("zeroed", "upstream", "SEX == 'male'"),
    ("zeroed", "upstream", "AGEP < 40"),
    ("rescaled", "upstream", None, 0.01),
    ("rescaled", "upstream", None, -1),
    ("missing", "upstream", "SEX == 'male'"),
    ("missing", "upstream", "AGEP < 35"),
    ("flipped", None, "SEX == 'male' and AGEP >= 60", 0.7),
    ("flipped", None, "SEX == 'female' and 25 <= AGEP < 45", 0.5),
    ("flipped", None, "SEX == 'female' and upstream < 0.1", 0.4),
    ("everywhere", None, None, 0.2),
)
TUNING += [
    Fault("coded flights", "recoded", "departure"),
    Fault("coded census", "recoded", "outlook"),
    Fault("coded flights", "recoded", "departure", "origin == 'EWR'"),
    Fault("coded census", "recoded", "outlook", "SEX == 'female'"),
]
# These were first run after the thresholds were set. Tuning on them calls for new ones.
UNSEEN = _faults(
    "flights",
    ("zeroed", "dep_delay", "origin == 'JFK'"),
    ("zeroed", "dep_delay", "origin != 'LGA'"),
    ("zeroed", "dep_delay", "distance < 800"),
    ("zeroed", "dep_delay", "carrier == 'UA'"),
    ("rescaled", "dep_delay", None, 1000),
    ("rescaled", "dep_delay", None, 0.25),
    ("rescaled", "dep_delay", None, -1),
    ("rescaled", "dep_delay", "origin == 'EWR'", 60),
    ("rescaled", "dep_delay", "carrier == 'B6'", 1 / 60),
    ("missing", "dep_delay", "carrier == 'UA'"),
    ("missing", "dep_delay", "origin == 'LGA'"),
    ("missing", "dep_delay", "hour >= 17"),
    ("missing", "dep_delay", "distance > 1000"),
    ("flipped", None, "carrier == 'EV' and origin == 'EWR'", 0.7),
    ("flipped", None, "carrier == 'DL' and origin == 'LGA'", 0.9),
    ("flipped", None, "carrier == 'B6' and hour < 13", 0.8),
    ("flipped", None, "carrier == 'UA' and distance > 1200", 0.6),
    ("flipped", None, "origin == 'EWR' and hour >= 16", 0.5),
    ("flipped", None, "origin == 'JFK' and distance < 1000", 0.6),
    ("flipped", None, "origin == 'LGA' and dep_delay < -3", 0.5),
    ("flipped", None, "distance < 700 and hour >= 14", 0.4),
    ("everywhere", None, None, 0.12),
    ("everywhere", None, None, 0.2),
    ("everywhere", None, None, 0.4),
) + _faults(
    "census",
    ("zeroed", "upstream", "SEX == 'female'"),
    ("zeroed", "upstream", "AGEP >= 45"),
    ("zeroed", "upstream", "30 <= AGEP < 50"),
    ("rescaled", "upstream", None, 10),
    ("rescaled", "upstream", None, 0.5),
    ("rescaled", "upstream", "SEX == 'female'", 100),
    ("rescaled", "upstream", "SEX == 'male'", 0.1),
    ("rescaled", "AGEP", None, 365),
    ("missing", "upstream"),
    ("missing", "upstream", "AGEP >= 30"),
    ("missing", "upstream", "25 <= AGEP < 55"),
    ("flipped", None, "SEX == 'female' and AGEP < 20", 0.5),
    ("flipped", None, "SEX == 'male' and 35 <= AGEP < 55", 0.6),
    ("flipped", None, "SEX == 'female' and AGEP >= 50", 0.3),
    ("flipped", None, "SEX == 'male' and upstream > 0.7", 0.4),
    ("flipped", None, "SEX == 'male' and upstream < 0.2", 0.5),
    ("flipped", None, "AGEP >= 55 and upstream < 0.3", 0.5),
    ("flipped", None, "AGEP < 40 and upstream > 0.6", 0.6),
    ("everywhere", None, None, 0.08),
    ("everywhere", None, None, 0.3),
)
UNSEEN += [
    Fault("coded flights", "recoded", "departure", "origin == 'JFK'"),
    Fault("coded flights", "recoded", "departure", "carrier == 'EV'"),
    Fault("coded flights", "recoded", "departure", "hour >= 14"),
    Fault("coded census", "recoded", "outlook", "SEX == 'male'"),
    Fault("coded census", "recoded", "outlook", "AGEP >= 40"),
    Fault("coded census", "recoded", "outlook", "AGEP < 30"),
]


@cache
def _prepared(data: str) -> tuple[pd.DataFrame, Callable[[pd.DataFrame], np.ndarray]]:
    if "flights" in data:
        rows = pd.read_parquet(DATA / "nyc-flights" / "predictions.parquet")
        words = np.array(["early", "on time", "late", "very late"])
        rows["departure"] = words[np.digitize(rows["dep_delay"], [0, 15, 40])]
    else:
        folder = DATA / "census-employment"
        rows, labels = (
            pd.concat(map(pd.read_csv, sorted(folder.glob(f"{side}_201[56].csv"))))
            for side in ("predictions", "labels")
        )
        # The data's own score stands in for the features that were dropped from it.
        rows = rows.merge(labels, on="id").rename(
            columns={"employed": "label", "predicted_probability": "upstream"}
        )
        rows["SEX"] = rows["SEX"].map({1: "male", 2: "female"})
        words = np.array(["poor", "fair", "good"])
        rows["outlook"] = words[np.digitize(rows["upstream"], [0.3, 0.7])]
    rows = rows[[*LOGGED[data], "label", *(["timestamp"] if "flights" in data else [])]]
    texts = [name for name in INPUTS[data] if not pd.api.types.is_numeric_dtype(rows[name])]
    rows = rows.astype({name: float for name in INPUTS[data] if name not in texts})
    codes = {name: {v: k for k, v in enumerate(sorted(set(rows[name])))} for name in texts}

    def encoded(some: pd.DataFrame) -> pd.DataFrame:
        return some[INPUTS[data]].assign(**{n: some[n].map(codes[n]) for n in texts}).astype(float)

    fitted = np.arange(len(rows)) % 10 == 0
    model = HistGradientBoostingClassifier(max_iter=25, learning_rate=0.25, random_state=0)
    model.fit(encoded(rows[fitted]), rows["label"][fitted])
    return rows[~fitted], lambda some: model.predict_proba(encoded(some))[:, 1]


def decoys(size: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    """Twenty fields. Half are steady; the rest cycle, wander, or changed long before the fault."""
    place = np.arange(size)

    def noise() -> np.ndarray:
        return random.normal(size=size)

    def walk() -> np.ndarray:
        return noise().cumsum() / size**0.5

    def names(count: int, codes: np.ndarray) -> np.ndarray:
        return np.array([f"v{n}" for n in range(count)])[codes.astype(int) % count]

    found = [
        *(noise() for _ in range(3)),
        random.lognormal(3, 1, size),
        random.poisson(2, size),
        random.integers(0, 2, size),
        np.where(random.random(size) < 0.2, np.nan, noise()),
        *(names(count, random.zipf(1.4, size)) for count in (3, 12, 50)),
        *(noise() + np.sin(2 * np.pi * place / period) for period in (900, 6300, 15_000)),
        *(noise() + scale * walk() for scale in (1, 2)),
        noise() + place / size,
        noise() + (place > random.uniform(0.2, 0.5) * size),
        np.where(random.random(size) < 0.15 + 0.1 * np.sin(place / 1700), np.nan, noise()),
        names(4, np.digitize(noise() + walk(), [-1, 0, 1])),
        noise() + random.normal(0, 0.3, size // 2000 + 1)[place // 2000],
    ]
    return {
        f"decoy{number}": np.round(c, 4) if c.dtype == float else c
        for number, c in enumerate(found)
    }


def staged(fault: Fault, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A log whose last `FAULTY_ROWS` have the fault, and which rows its condition picks out."""
    random = np.random.default_rng(seed)
    rows, score = _prepared(fault.data)
    start = random.integers(len(rows) - ROWS)
    rows = rows.iloc[start : start + ROWS].reset_index(drop=True)
    inside = rows.eval(fault.where).to_numpy() if fault.where else np.ones(ROWS, bool)
    hit = inside & (np.arange(ROWS) >= ROWS - FAULTY_ROWS)
    if fault.field is None:
        rows.loc[hit & (random.random(ROWS) < fault.amount), "label"] ^= 1
    else:
        old = rows.loc[hit, fault.field]
        rows.loc[hit, fault.field] = {
            "zeroed": lambda: 0.0,
            "rescaled": lambda: old * fault.amount,
            "missing": lambda: np.nan,
            "recoded": lambda: old.str.swapcase(),
        }[fault.kind]()
    scores = score(rows)
    rows = rows.assign(prediction=(scores >= 0.5).astype(int), score=scores.round(6))
    return rows.assign(**decoys(ROWS, random)), inside


def matching(rows: pd.DataFrame, where: list[dict]) -> np.ndarray:
    """The rows that a segment's conditions pick out."""
    inside = np.ones(len(rows), bool)
    for each in where:
        column = rows[each["field"]]
        if "value" not in each:
            low, high = each["low"], each["high"]
            inside &= column.between(
                -np.inf if low is None else low, np.inf if high is None else high
            )
        elif each["value"] is None:
            inside &= column.isna()
        else:
            is_number = pd.api.types.is_numeric_dtype(column)
            inside &= column == (float(each["value"]) if is_number else each["value"])
    return np.asarray(inside)
