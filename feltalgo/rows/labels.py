"""The values of a category or a class, and how they are matched across sites."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from feltalgo.documents import BOOLEAN, NULL, NUMBER, TEXT
from feltalgo.errors import TableError, quoted

Label = str | int | float | bool | None
"""None is a gap."""
Aliases = tuple[tuple[Label, Label], ...]
"""Labels that a job takes for other labels, as pairs such as ("M", "male")."""

LABEL = TEXT | NUMBER | BOOLEAN | NULL
MAX_LEVELS = 1000
MAX_LABEL_BYTES = 250
POOLED_FLOOR = 3
"""A model or a table names no level, and shows no cell, that fewer rows hold over all sites."""
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_WORDS = {"yes": True, "no": False, "true": True, "false": False}
_LETTERS = {"y": True, "n": False}
_DIGITS = {"1": True, "0": False, "1.0": True, "0.0": False}


def ordered(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Distinct labels as scikit-learn sorts them, with the gap last."""
    return tuple(sorted(set(labels), key=lambda label: (label is None, isinstance(label, str), label)))


def is_class_list(labels: Sequence[Label]) -> bool:
    text = all(isinstance(label, str) for label in labels)
    whole_numbers = all(
        isinstance(label, int | float) and abs(label) < 2**53 and label % 1 == 0 for label in labels
    )
    return 2 <= len(labels) <= MAX_LEVELS and (text or whole_numbers)


def no_classes(target: str | None) -> TableError:
    return TableError(
        f"Column {quoted(target)} does not hold classes: there must be 2 to {MAX_LEVELS:,}, all text or all whole "
        "numbers, each with enough rows. If it is a measurement, use a regressor."
    )


def answers_among(labels: Iterable[Label]) -> dict[str, bool]:
    """The spellings that mean yes or no in a column. N beside S does not, and neither does 1 beside 2."""
    spellings = {_spelling(label) for label in labels}
    answers = dict(_WORDS)
    if all(text in _LETTERS for text in spellings if len(text) == 1 and text.isalpha()):
        answers |= _LETTERS
    if all(text in _DIGITS for text in spellings if _PLAIN_NUMBER.fullmatch(text)):
        answers |= _DIGITS
    return answers


class Lookup:
    """Finds a label among levels: as it is spelt, or else loosely if only one level fits.

    Loosely, letter case does not count, a number matches its plain spelling, and yes, Y, true and 1 are one
    answer. Two texts are never compared as numbers, except by the rule of a `version` 1 schema.
    """

    def __init__(
        self, levels: Sequence[Label], same: Aliases = (), version: int = 2, *, among: Sequence[Label] = ()
    ) -> None:
        """`among` are labels that may be added later."""
        self._version = version
        self.answers = answers_among([*levels, *among])
        self._exact: dict[Label, int] = {}
        self._loose: dict[Hashable, set[int]] = defaultdict(set)
        for position, level in enumerate(levels):
            self.add(level, position)
        for alias, level in same:
            if (position := self.find(level)) >= 0:
                self.add(alias, position)

    def add(self, label: Label, position: int) -> None:
        self._exact[label] = position
        for key in self._keys(label, "text" if isinstance(label, str) else "number"):
            self._loose[key].add(position)

    def find(self, label: Label) -> int:
        """The label's position, or -1."""
        if label in self._exact:
            return self._exact[label]
        for key in self._keys(label, "number" if isinstance(label, str) else "text"):
            if len(positions := self._loose.get(key, ())) == 1:
                return min(positions)
        return -1

    def _keys(self, label: Label, stored_as: str) -> list[Hashable]:
        """What a label may match on, the closest first. A value is keyed with how its level is stored."""
        if label is None:
            return []
        text = _spelling(label)
        if self._version == 1:
            return [_as_version_1(text)]
        keys: list[Hashable] = [text]
        if _PLAIN_NUMBER.fullmatch(text):
            keys.append((stored_as, float(text)))
        if text in self.answers:
            keys.append(self.answers[text])
        return keys


def renamed(labels: Sequence[Label], same: Aliases) -> list[Label]:
    """Each label, or the one that the job takes it for."""
    aliases = Lookup([alias for alias, _ in same])
    positions = [aliases.find(label) for label in labels]
    return [label if at < 0 else same[at][1] for label, at in zip(labels, positions, strict=True)]


def words_of(levels: Iterable[Label], same: Aliases) -> list[str]:
    """The texts that these levels and their aliases name. In their column none is a gap, not even NA."""
    return [label for label in (*levels, *(alias for alias, _ in same)) if isinstance(label, str)]


def _spelling(label: Label) -> str:
    return str(label).strip().casefold()


def _as_version_1(text: str) -> Hashable:
    try:
        number = float(text)
    except ValueError:
        return {"true": 1, "false": 0}.get(text, text)
    return number if math.isfinite(number) else text
