"""One id, however it is typed. No id passes through a float."""

import re
from numbers import Rational, Real

from streameval.errors import InputError
from streameval.utils.limits import MAX_NAME_LENGTH
from streameval.values.classes import is_missing, native

_EXACT_FLOATS = 2**53
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_ROUNDED = re.compile(r"-?\d[.,]\d+[eE]\+?\d+|-?\de\+\d+")
# pandas, R, SQL and BentoML write these where there is no id. Joining on them would pair strangers.
_SPELLINGS = dict.fromkeys(("", "nan", "none", "null", "na", "<na>", "\\n")) | {
    "true": "true",
    "false": "false",
}

# Every text that `id_text` would change matches this, is too long, or is a short word.
MAY_CHANGE = r"^[^0-9A-Za-z]|[^0-9A-Za-z]$|[^ -~]|[.,]0+$|[.,]\d+[eE]\d+$|[eE]\+\d+$"
SHORT = max(map(len, _SPELLINGS))
WORD_INITIALS = frozenset(word[0] for word in _SPELLINGS if word)


def id_text(value: object, hexadecimal: bool = False) -> str | None:
    """An id as text, or None for no id. Raises InputError, which never quotes the id.

    >>> [id_text(value) for value in (42, 42.0, " 42.0", "007", "null")], id_text("2a", True)
    (['42', '42', '42', '007', None], '42')
    """
    text = value.strip() if type(value) is str else _as_text(value).strip()
    if len(text) <= SHORT and text.lower() in _SPELLINGS:
        return _SPELLINGS[text.lower()]
    if len(text) > MAX_NAME_LENGTH:
        raise InputError(f"an id is over {MAX_NAME_LENGTH} characters long")
    if _ROUNDED.fullmatch(text):
        raise InputError("an id was rounded, as floats and spreadsheets do; give ids as text")
    if hexadecimal:
        try:
            return str(int(text, 16))
        except ValueError:
            raise InputError("an id is not hexadecimal (--id-base)") from None
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _as_text(value: object) -> str:
    if type(value) is int:
        return str(value)
    if isinstance(value := native(value), bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | dict | set):
        raise InputError(f"an id must be text or a number, not a {type(value).__name__}")
    if isinstance(value, Real) and not isinstance(value, Rational):
        # From 2**53 a float has lost digits, and this spelling marks it as rounded.
        return f"{float(value):.16e}" if abs(float(value)) >= _EXACT_FLOATS else str(value)
    return "" if is_missing(value) else str(value)
