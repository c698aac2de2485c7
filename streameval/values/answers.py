"""One prediction that may be a language model's answer in free text.

Reading applies ``--map`` and sets aside what cannot be a class. Which class any other answer means
depends on the labels, so `streameval.summary.answers` settles that when a summary is read.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, islice
from struct import pack
from typing import Any

from streameval.errors import InputError
from streameval.utils.limits import MAX_CLASSES, MAX_NAME_LENGTH
from streameval.values.classes import ClassKinds, class_name

INVALID = "(invalid)"
# Stands for an empty answer until it is known whether its row has a score. No class is spelt so.
EMPTY = ""
# Stands for an answer in JSON, or a dict, until `object_answer` settles it.
OBJECT = "{}"

# Each pattern of --map, with its class.
Rules = Sequence[tuple[str, str]]

_CLOSERS = dict(zip("*_`\"'\u201c\u2018([<", "*_`\"'\u201d\u2019)]>", strict=True))
_LEAD = re.compile(r"^(#+ |[-\u2022] |\*\*(?!.*\*))", re.S)
_STOPS = ".!,;\u3002\uff01"
_SAMPLE = 100


def answer_names(values: Sequence[object], rules: Rules = ()) -> list[str | None]:
    """The name of each prediction. Without ``rules``, raises InputError as `class_name` does.

    >>> answer_names(["1.0", "x" * 300, None]), answer_names(["It is SPAM"], [("spam", "1")])
    (['1', '(invalid)', None], ['1'])
    """
    if not rules:
        return list(map(_answer_or_object, values))
    names: list[str | None] = []
    for value in values:
        try:
            names.append(answer_name(value))
        except InputError:
            names.append(INVALID)
    texts = [_text(value) or name or "" for value, name in zip(values, names, strict=True)]
    answered = [name is not None for name in names]
    for pattern, mapped in reversed(rules):
        for row, found in enumerate(search(pattern, texts)):
            if found and answered[row]:
                names[row] = mapped
    return names


def answer_name(value: object) -> str | None:
    text = _text(value)
    if text == "":
        return EMPTY
    # A long list or object is a field chosen wrongly, which `class_name` explains.
    if text and len(text) > MAX_NAME_LENGTH and text[0] + text[-1] not in ("[]", "{}"):
        return INVALID
    return class_name(value)


def _answer_or_object(value: object) -> str | None:
    try:
        return answer_name(value)
    except InputError:
        if isinstance(value, dict) or (_text(value) or "").startswith("{"):
            return OBJECT
        raise


def object_answer(kinds: ClassKinds, lone_text: bool = False) -> str:
    """Among words an object is an invalid answer. Anywhere else it is the caller's mistake.

    A ``lone_text`` may be the model's first answer, so only classes that are numbers refuse it.
    """
    if kinds.answers_in_words or (lone_text and (kinds.text or not any(kinds))):
        return INVALID
    raise InputError(
        "a prediction is an object; pass the class that it holds, or give map= to read it, "
        "or multilabel=True if it holds tags"
    )


def _text(value: object) -> str | None:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text.strip() if isinstance(text, str) else None


def search(pattern: str, texts: Sequence[str]) -> list[bool]:
    """Which texts hold the pattern, in any case. Raises ValueError for a bad pattern.

    Arrow's engine is RE2, whose time is linear in the text for every pattern.
    """
    import pyarrow as pa  # Slow to import, and only --map needs it.
    import pyarrow.compute as pc

    # Arrow's own conversion of a list would import pandas.
    cells = [text.encode(errors="replace") for text in texts]
    bounds = pack(f"{len(cells) + 1}q", 0, *accumulate(map(len, cells)))
    buffers: list[Any] = [None, pa.py_buffer(bounds), pa.py_buffer(b"".join(cells))]
    column = pa.Array.from_buffers(pa.large_string(), len(cells), buffers)
    return list(pc.match_substring_regex(column, pattern, ignore_case=True).to_pylist())


@lru_cache(maxsize=2 * MAX_CLASSES)
def undecorated(name: str) -> str:
    """A name without the Markdown, quotes and final punctuation around it.

    >>> [undecorated(name) for name in ("**Positive**.", '"True."', "A*", "C#", ".5", "...")]
    ['Positive', '1', 'A*', 'C#', '.5', '...']
    """
    text = name
    while True:
        bare = _LEAD.sub("", text).rstrip(_STOPS).strip()
        if len(bare) > 2 and _CLOSERS.get(bare[0]) == bare[-1]:
            bare = bare[1:-1].strip()
        if bare == text or not bare:
            break
        text = bare
    with suppress(InputError):
        return name if text == name else class_name(text) or name
    return name


@lru_cache(maxsize=2 * MAX_CLASSES)
def is_sentence(name: str) -> bool:
    """
    >>> is_sentence("I cannot say."), is_sentence("Positive."), is_sentence("great white shark")
    (True, False, False)
    """
    if name.endswith("\u3002"):  # Chinese and Japanese have no spaces.
        return len(name) > 8
    return len(name.split()) >= 3 and (name.endswith((".", "!", "?", "\u2026")) or "\n" in name)


def stand_ins(
    names: Iterable[str], predictions: Collection[str], labels: Collection[str]
) -> Iterator[str | None]:
    """What each new prediction counts as, once ``predictions`` fill the limit on classes.

    None unless it is a label or they are free text, since ids and scores are no answers.
    """
    free_text = 2 * sum(" " in each for each in islice(predictions, _SAMPLE)) >= _SAMPLE
    for name in names:
        if name == INVALID or name in labels:
            yield name
        elif free_text:
            bare = undecorated(name)
            spellings = (bare, bare.lower(), bare.capitalize(), bare.upper())
            yield next(
                (each for each in spellings if each in labels or each in predictions), INVALID
            )
        else:
            yield None
