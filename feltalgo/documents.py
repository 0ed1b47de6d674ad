"""Strict JSON: the one way in for jobs, policies and the headers of our formats."""

import json
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from feltalgo.errors import FeltError, quoted
from feltalgo.files import PathLike

MAX_DEPTH = 16
MAX_FILE_BYTES = 16 << 20
MAX_ITEMS = 1_000_000
"""Lists, objects and keys. A few bytes of each take a hundred in memory."""


class Rule(NamedTuple):
    """What a value must be: in words, and as a test."""

    words: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.words} or {other.words}", lambda value: self.holds(value) or other.holds(value))


def one_of(*choices: Any) -> Rule:
    # In Python True == 1, which JSON's true and 1 are not.
    def holds(value: Any) -> bool:
        return any(
            value == choice and isinstance(value, bool) == isinstance(choice, bool) for choice in choices
        )

    return Rule(" or ".join(json.dumps(choice) for choice in choices), holds)


def whole(least: int, most: int) -> Rule:
    return Rule(f"a whole number from {least:,} to {most:,}", lambda v: type(v) is int and least <= v <= most)


def hex_bytes(size: int) -> Rule:
    pattern = re.compile(f"[0-9a-fA-F]{{{2 * size}}}")
    return Rule(f"{2 * size} hex digits", lambda v: isinstance(v, str) and bool(pattern.fullmatch(v)))


def list_of(item: Rule, *, least: int = 0, most: int = 1 << 24) -> Rule:
    size = f" ({least:,} to {most:,} of them)" if most < 1 << 24 else ""
    return Rule(
        f"a list, each item {item.words}{size}",
        lambda v: isinstance(v, list | tuple) and least <= len(v) <= most and all(map(item.holds, v)),
    )


def object_of(item: Rule) -> Rule:
    return Rule(
        f"an object, each value {item.words}",
        lambda v: isinstance(v, dict) and all(map(item.holds, v.values())),
    )


NULL = one_of(None)
BOOLEAN = one_of(True, False)
TEXT = Rule("text", lambda v: isinstance(v, str))
NUMBER = Rule("a number", lambda v: type(v) in (int, float) and abs(v) < 1e300)
POSITIVE = Rule("a number above 0", lambda v: NUMBER.holds(v) and v > 0)
NOT_NEGATIVE = Rule("a number from 0 up", lambda v: NUMBER.holds(v) and v >= 0)
FRACTION = Rule("a number from 0 to 1", lambda v: NUMBER.holds(v) and 0 <= v <= 1)
OBJECT = Rule("an object", lambda v: isinstance(v, dict))
HEX32 = hex_bytes(32)
_REQUIRED: Any = object()


class Document:
    """A JSON object whose values are checked as they are taken. No message quotes a value."""

    def __init__(self, values: Any, what: str, error: type[FeltError], remedy: str = "Correct it.") -> None:
        self.what, self.error, self._remedy = what, error, remedy
        if not isinstance(values, dict):
            raise self.fault("must be a JSON object")
        self.values: dict[str, Any] = values

    @classmethod
    def parse(cls, raw: bytes, what: str, error: type[FeltError], remedy: str = "Correct it.") -> "Document":
        def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            if len(values := dict(pairs)) < len(pairs):
                raise error(f"{what} holds a key twice. {remedy}")
            return values

        if raw.count(b"[") + raw.count(b"{") + min(raw.count(b":"), raw.count(b'"') // 2) > MAX_ITEMS:
            raise error(f"{what} holds over {MAX_ITEMS:,} lists, objects and keys. {remedy}")
        try:
            values = json.loads(
                raw.decode("utf-8-sig"), object_pairs_hook=unique, parse_constant=_finite, parse_float=_finite
            )
        except (ValueError, RecursionError) as fault:
            where = f" (line {fault.lineno})" if isinstance(fault, json.JSONDecodeError) else ""
            raise error(f"{what} is not valid JSON in UTF-8{where}. {remedy}") from None
        if _deeper_than(values, MAX_DEPTH):
            raise error(f"{what} is nested more than {MAX_DEPTH} deep. {remedy}")
        return cls(values, what, error, remedy)

    def fault(self, cause: str) -> FeltError:
        return self.error(f"{self.what} {cause}. {self._remedy}")

    def get(self, key: str, rule: Rule, default: Any = _REQUIRED) -> Any:
        """The value of `key`. Where there is a default, null counts as absent."""
        value = self.values.get(key)
        if value is None and default is not _REQUIRED:
            return default
        if not rule.holds(value):
            raise self.fault(f"needs {quoted(key)} to be {rule.words}")
        return value

    def inner(self, values: Any) -> "Document":
        return Document(values, self.what, self.error, self._remedy)

    def allow_only(self, keys: Iterable[str]) -> None:
        known = list(keys)
        for key in self.values:
            if key not in known:
                raise self.fault(f"has the unknown key {quoted(key)}; the known ones are {', '.join(known)}")


def dumps(values: Any) -> bytes:
    """One spelling for each value, so that it can be hashed."""
    return json.dumps(values, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def read_small(path: PathLike, error: type[FeltError]) -> bytes:
    with Path(path).open("rb") as file:
        raw = file.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise error(
            f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for what it should be. Check the path."
        )
    return raw


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _deeper_than(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth + 1):
        inner = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [item for items in inner for item in items]):
            return False
    return True
