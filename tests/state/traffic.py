"""The seeded records behind the saved states. Changing them invalidates those states."""

import random

NOW = 1_768_003_200.0
SAVED_ROWS, LATER_ROWS = 6_000, 500
TOPICS = ("billing", "login", "other")
_SPACING_SECONDS = 16  # so that the saved rows overfill a 24h window
_DROP_FROM = 5_000


def rows(model, broken=True):
    """Records with their labels. The first `SAVED_ROWS` end just before `NOW`."""
    chance = random.Random(f"{model} {broken}")
    made = []
    for row in range(SAVED_ROWS + LATER_ROWS):
        record = {
            "id": f"{model}-{row}",
            "model": model,
            "version": "v1" if row % 4 else "v2",
            "region": ("east", "west", "north")[row % 3],
            "timestamp": min(NOW - (SAVED_ROWS - row + 2) * _SPACING_SECONDS, NOW - 20),
        }
        record |= _topic(chance) if model == "topics" else _binary(chance)
        if model == "fraud":
            record["weight"] = (1.0, 2.5, 0.5)[int(chance.random() * 3)]
            if broken and row >= _DROP_FROM and chance.random() < 0.4:
                record["label"] = 1 - record["label"]
        made.append(record)
    return made


def _binary(chance):
    label = int(chance.random() < 0.3)
    score = round(0.4 * label + 0.3 * (chance.random() + chance.random()), 4)
    return {"label": label, "prediction": int(score >= 0.5), "score": score}


def _topic(chance):
    label = TOPICS[int(chance.random() * 3)]
    raw = {topic: chance.random() + 0.6 * (topic == label) for topic in TOPICS}
    scores = {topic: round(value / sum(raw.values()), 4) for topic, value in raw.items()}
    return {"label": label, "prediction": max(scores, key=scores.get), "scores": scores}


def predictions(records):
    return [{key: value for key, value in each.items() if key != "label"} for each in records]


def labels(records, delay=10):
    return [
        {"id": each["id"], "timestamp": each["timestamp"] + delay, "label": each["label"]}
        for each in records
    ]


def labels_before_saving(records):
    """Every tenth label is still missing, and some came wrong before they were corrected."""
    known = [each for row, each in enumerate(records[:SAVED_ROWS]) if row % 10]
    wrong = {each["id"]: _another(each["label"]) for each in known[::100]}
    first = labels([each | {"label": wrong.get(each["id"], each["label"])} for each in known])
    return first + labels(known[::100], delay=15)


def labels_after_saving(records):
    return labels(records[:SAVED_ROWS:10] + records[SAVED_ROWS:])


def _another(label):
    return 1 - label if label in (0, 1) else TOPICS[TOPICS.index(label) - 1]
