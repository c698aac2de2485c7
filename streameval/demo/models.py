"""Two river models that learn as their labels arrive, on data sets that come with river.

Requests are drawn at random from each data set, so the stream never ends, and the models have
seen most rows before: their figures show the monitor at work, and say nothing about the models.
"""

from collections.abc import Hashable
from random import Random
from typing import Any, NamedTuple, Protocol

from river import datasets, linear_model, optim, preprocessing

CLIENTS = ("android", "ios", "web")
_CLIENT_SHARES = (0.5, 0.3, 0.2)
RELEASED_CLIENT = "android"
INVERTED_BY_RELEASE = ("empty_server_form_handler", "popup_window", "https")
_LEARNING_RATE = 0.03
# Without it the weights grow for ever, and so the scores really do drift.
_PENALTY = 0.003


class Request(NamedTuple):
    client: str
    features: dict[Hashable, float]
    truth: Any


class Model(Protocol):
    name: str
    requests_per_second: int

    def request(self, random: Random) -> Request: ...

    def predict(self, request: Request) -> dict[str, Any]:
        """The fields that the model adds to its log record."""

    def learn(self, request: Request) -> None: ...


def _client(random: Random) -> str:
    return random.choices(CLIENTS, _CLIENT_SHARES)[0]


class PhishingFilter:
    """Tells phishing pages from others, with one logistic regression for each client."""

    name = "phishing-filter"
    requests_per_second = 600

    def __init__(self) -> None:
        self._rows = list(datasets.Phishing())
        self._learners = {
            client: linear_model.LogisticRegression(optim.SGD(_LEARNING_RATE), l2=_PENALTY)
            for client in CLIENTS
        }
        self._inverted = False

    def release(self) -> None:
        """One client starts to send three features upside down, or stops doing so.

        Either way its model is now wrong, until it has learnt from enough new labels.
        """
        self._inverted = not self._inverted

    def request(self, random: Random) -> Request:
        client = _client(random)
        row, phishing = random.choice(self._rows)
        features = {name: value - 0.5 for name, value in row.items()}
        if self._inverted and client == RELEASED_CLIENT:
            features |= {name: -features[name] for name in INVERTED_BY_RELEASE}
        return Request(client, features, int(phishing))

    def predict(self, request: Request) -> dict[str, Any]:
        score = self._learners[request.client].predict_proba_one(request.features)[True]
        return {"prediction": int(score >= 0.5), "score": round(score, 6)}

    def learn(self, request: Request) -> None:
        self._learners[request.client].learn_one(request.features, bool(request.truth))


class SceneTagger:
    """Names the surface in a patch of a photograph, out of seven. Nothing disturbs it."""

    name = "scene-tagger"
    requests_per_second = 120

    def __init__(self) -> None:
        rows = list(datasets.ImageSegments())
        scaler = preprocessing.StandardScaler()
        for row, _ in rows:
            scaler.learn_one(row)
        self._rows = [(scaler.transform_one(row), surface) for row, surface in rows]
        self._learner = linear_model.SoftmaxRegression(optim.SGD(_LEARNING_RATE))

    def request(self, random: Random) -> Request:
        return Request(_client(random), *random.choice(self._rows))

    def predict(self, request: Request) -> dict[str, Any]:
        scores = self._learner.predict_proba_one(request.features)
        return {
            "prediction": max(scores, key=scores.__getitem__),
            "scores": {str(surface): round(score, 6) for surface, score in scores.items()},
        }

    def learn(self, request: Request) -> None:
        self._learner.learn_one(request.features, request.truth)
