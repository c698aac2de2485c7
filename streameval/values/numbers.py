"""One number, as people and spreadsheets write it."""

import math
import re
import unicodedata

COMMA_NUMBER = re.compile(r"[+-]?\d+,\d+(?:[eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}\b)")


def parse_number(text: str) -> float:
    """The number, or NaN.

    >>> [parse_number(text) for text in ("0,25", "25 %", "[0.25]", "1,250")]
    [0.25, 0.25, 0.25, nan]
    """
    text = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    text = _SPACED_THOUSANDS.sub("", text).removeprefix("[").removesuffix("]").strip('"')
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").strip()
    if _THOUSANDS.fullmatch(text):
        # 1,250 could be either of two numbers; 1,250.5 could not.
        text = "" if COMMA_NUMBER.fullmatch(text) else text.replace(",", "")
    try:
        return float(text.replace(",", ".")) / scale
    except ValueError:
        return math.nan


def is_number(value: object) -> bool:
    return isinstance(value, str | int | float) and not math.isnan(parse_number(str(value)))
