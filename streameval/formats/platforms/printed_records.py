"""Text logs whose records are not JSON: Python's printed dicts, and ``key=value`` pairs.

Such text also fills ordinary log lines, so only a line with a label or a prediction is a record.
"""

import ast
import re
from contextlib import suppress

import msgspec

from streameval.formats.platforms.base import Row
from streameval.formats.platforms.text_logs import FILTERED, Prefixed
from streameval.formats.rejections import RecordError

# Python's parser takes some hundred bytes of memory for each that it reads.
MAX_PRINTED_BYTES = 1 << 17


class Printed(Prefixed):
    def fields(self, text: str) -> Row:
        raise NotImplementedError

    def read(self, line: bytes) -> bytes | None:
        if self._JSON.match(line):
            return None
        if not self.mark.search(line):
            return FILTERED
        record = self.fields(line.decode(errors="replace").strip())
        if not (self.has_answer(record) or (self.role == "labels" and record)):
            return FILTERED
        if "log_time" in self.named and (time := self._TIME.search(line)):
            record.setdefault("log_time", time[0].replace(b",", b".").decode())
        return msgspec.json.encode(record)

    def is_common(self, own: int, lines: list[bytes]) -> bool:
        """A log that has JSON records may well repeat them in words."""
        if any(b'{"' in line for line in lines):
            return False
        for line in lines:
            with suppress(RecordError, TypeError):
                if self.read(line):
                    return True
        return False


class PythonDict(Printed):
    name = "dict"
    mark = re.compile(rb"\{'")
    # NumPy's scalars and arrays and PyTorch's tensors print inside their type's name.
    _WRAPPED = re.compile(
        r"""('[^']*'|"[^"]*")|\b(?:np\.\w+|array|tensor)\(|\b(nan|inf)\b|np\.(True|False)_"""
    )

    def fields(self, text: str) -> Row:
        if len(text) > MAX_PRINTED_BYTES:
            raise RecordError("too_large", f"a printed dict is over {MAX_PRINTED_BYTES >> 10} KiB")
        text = self._WRAPPED.sub(
            lambda found: found[1] or found[3] or ("None" if found[2] else "("),
            text[text.index("{'") : text.rfind("}") + 1],
        )
        try:
            record = ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            record = None
        if type(record) is not dict:
            if not self.has_answer(re.findall(r"'(\w+)':", text)):
                return {}
            raise RecordError("malformed", "a printed dict holds more than plain values")
        return {str(key): value for key, value in record.items()}


class Logfmt(Printed):
    name = "logfmt"
    mark = re.compile(rb"=")
    _PAIR = re.compile(
        r"""(?<![^\s,;(|])([\w.-]++)=("(?:[^"\\]|\\.)*+"|'[^']*+'|\[[^\[\]]*+\]|[^\s;|]*+)"""
    )

    def fields(self, text: str) -> Row:
        return {key: _unquoted(value) for key, value in self._PAIR.findall(text)}


def _unquoted(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1].replace('\\"', '"') if is_quoted else value.rstrip(",")
