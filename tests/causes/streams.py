"""A log in which one carrier's delays go missing, and its predictions with them."""

import numpy as np
import pandas as pd

ONSET, ROWS = 9000, 12_000


def flights(rows=ROWS, onset=ONSET, seed=0, fault="missing"):
    random = np.random.default_rng(seed)
    late = np.arange(rows) >= onset
    table = pd.DataFrame(
        {
            "id": [f"order-{n}-x" for n in range(rows)],
            "label": random.integers(2, size=rows),
            "carrier": random.choice(["UA", "DL", "AA", "B6"], rows),
            "delay": random.exponential(20, rows).round(1),
            "seats": random.integers(50, 200, rows),
        }
    )
    hit = late & (table["carrier"] == "UA")
    if fault == "missing":
        table.loc[hit, "delay"] = np.nan
    elif fault == "pair":
        hit &= table["seats"] >= 120
    else:
        hit = late & (random.random(rows) < 0.25)
    wrong = random.random(rows) < np.where(hit, 0.8, 0.1)
    return table.assign(prediction=table["label"] ^ wrong.astype(int))


def records(table):
    return [{k: v for k, v in row.items() if v == v} for row in table.to_dict("records")]


def assert_names_the_fault(explanation, carrier="carrier", delay="delay"):
    [segment], [feature] = explanation.segments, explanation.features
    assert segment.where == ({"field": carrier, "value": "UA"},) == feature.where
    assert segment.share > 0.9
    assert abs(segment.baseline - 0.9) < 0.04
    assert abs(segment.current - 0.2) < 0.07
    assert (feature.field, feature.change) == (delay, "missing")
    assert explanation.text.endswith(explanation.cause)
    assert f"extra errors have {carrier}=UA" in explanation.cause
