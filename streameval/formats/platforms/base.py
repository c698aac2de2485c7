"""What a platform is: a reader of single lines, which leaves alone those that are not its own."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import msgspec

from streameval.formats.rejections import RecordError
from streameval.formats.usual_names import role_of
from streameval.settings.schema import OPTIONS, Role, Settings

Row = dict[str, Any]

# What reading a line may raise. A TypeError comes of a list as a class.
BAD_RECORD = (RecordError, ValueError, OverflowError, RecursionError, TypeError, KeyError)

decode_json = msgspec.json.Decoder().decode


class PlatformState(msgspec.Struct, omit_defaults=True):
    """What a platform remembers across lines and restarts. Stored under these field names."""

    # Unfinished lines, by stdout or stderr. None marks one that is being skipped as too large.
    fragments: dict[str, bytearray | None] = {}
    # By model: how far fractions outnumber whole numbers among its recent answers.
    fractions: dict[str, int] = {}
    # By model: the classes of its response's columns.
    classes: dict[str, tuple[str, ...]] = {}


class Platform:
    name: ClassVar[str]  # for --format
    # Found in the platform's lines. A line that cannot be parsed is rejected if it has this.
    mark: ClassVar[re.Pattern[bytes]]
    all_marked: ClassVar[bool] = True  # `read` takes no other line, unless it was requested

    def __init__(self, settings: Settings, role: Role, requested: bool) -> None:
        self.settings = settings
        self.role = role
        # An option names this platform, so it also takes lines that could pass for plain ones.
        self.requested = requested
        self.named = named_fields(settings)
        self.state = PlatformState()

    def read(self, line: bytes) -> Any:
        """What a line holds, or None if it is not this platform's. Raises for a bad record."""
        raise NotImplementedError

    def may_hold(self, data: bytes) -> bool:
        """False if `read` would take none of these lines, which then pass at no cost."""
        return self.requested or not self.all_marked or self.mark.search(data) is not None

    def is_common(self, own: int, lines: list[bytes]) -> bool:
        """Whether so many lines of a sample show that the log is in this format."""
        return own > 0

    def has_answer(self, keys: Iterable[str]) -> bool:
        """Whether a record with these keys has a label, a prediction or a score of its own."""
        settings = self.settings
        scores = dict(settings.score_field).values()
        given = filter(None, (settings.label_field, settings.prediction_field, *scores))
        named = {key for path in given for key in (path, path.split(".")[0])}
        answers = ("label", "prediction", "score", "scores")
        return any(key in named or role_of(key) in answers for key in keys)


def parse(text: str | bytes) -> Any:
    """One JSON document. Python's bare NaN and Infinity come back as text."""
    try:
        return decode_json(text)
    except msgspec.DecodeError:
        return json.loads(text, parse_constant=str)


def decode_as(kind: type) -> Callable[[bytes | msgspec.Raw], Any]:
    """A decoder to this struct which, like `parse`, takes a bare NaN."""
    strict: Any = msgspec.json.Decoder(kind).decode

    def decode(text: bytes | msgspec.Raw) -> Any:
        try:
            return strict(text)
        except msgspec.DecodeError:
            return msgspec.convert(parse(bytes(text)), kind)

    return decode


def named_fields(settings: Settings) -> frozenset[str]:
    """Every field that an option names."""
    keys = (key for key in OPTIONS if key.endswith("_field") and key != "score_field")
    single = (getattr(settings, key) for key in keys)
    scores = (name for _, name in settings.score_field)
    return frozenset(
        filter(None, (*single, *scores, *dict(settings.where), *settings.slice_fields()))
    )
