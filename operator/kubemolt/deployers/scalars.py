"""What an unquoted YAML value means to Kubernetes, whose parser differs from PyYAML's YAML 1.1 in a few places."""

import base64
import re
from contextlib import suppress

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


def plain(text: str) -> Scalar:
    """A date, `=` and 1:30 are strings. y and n are booleans, and 1e3 is a number."""
    if text in _WORDS or not text:
        return _WORDS.get(text)
    if text[0] not in "0123456789+-.":
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        return int(digits, 8 if match[1] else 0)
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("JSON has no such number")
    if _FLOAT.fullmatch(digits):
        # One that is too large for a float stays a string.
        with suppress(OverflowError):
            number = float(digits)
            return int(number) if int(number) == number else number
    return text


def tagged(tag: str, text: str) -> Scalar:
    wanted = {"int": int, "float": int | float, "bool": bool, "null": type(None)}.get(tag.rpartition(":")[2])
    if tag.endswith(":binary"):
        return base64.b64decode(text).decode(errors="replace")
    if wanted and not isinstance(plain(text), wanted):
        raise ValueError("a value does not fit its tag")
    return plain(text) if wanted else text


def as_key(value: object) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, int | float):
        raise ValueError("a key is empty, or is a list or a map")
    return str(value).lower()
