"""The spellings of each level that an export knows, since it cannot match labels loosely as feltalgo does."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from feltalgo.models.features import is_text
from feltalgo.rows.labels import answers_among, words_of
from feltalgo.rows.schema import Schema
from feltalgo.tables.values import GAPS, TEXT_GAPS


def text_spellings(schema: Schema, i: int) -> dict[str, int]:
    """For column i, a category of text: each known spelling, and the position of its level."""
    column = schema.columns[i]
    texts = [str(level) for level in column.levels if level is not None]
    if schema.version > 1:
        texts += [*(str(alias) for alias, _ in column.same), *answers_among(column.levels)]
        texts = [form for text in texts for form in (text, text.lower(), text.upper(), text.title())]
    positions = _positions(schema, i, texts)
    # A word such as "NA" is a gap unless the model names it in just that spelling.
    gaps = (GAPS if schema.version == 1 else TEXT_GAPS) - set(words_of(column.levels, column.same))
    for gap in sorted(gaps):
        positions.pop(gap, None)
        if None in column.levels:
            positions[gap] = column.levels.index(None)
    return positions


def number_spellings(schema: Schema, i: int) -> dict[float, int]:
    """For column i, any category: each number that stands for a level, and the position of that level."""
    column = schema.columns[i]
    if not is_text(column):
        return _positions(schema, i, _numbers_among([*column.levels, *(alias for alias, _ in column.same)]))
    if schema.version == 1:
        return {}
    # In a column of text, a number is read as its shortest spelling.
    texts = text_spellings(schema, i)
    shortest = {number: str(number).removesuffix(".0") for number in _numbers_among(texts)}
    return {number: texts[text] for number, text in shortest.items() if text in texts}


def _numbers_among(labels: Iterable[Any]) -> list[float]:
    numbers = []
    for label in labels:
        with suppress(TypeError, ValueError):
            numbers.append(float(label))
    return list(filter(math.isfinite, numbers))


def _positions(schema: Schema, i: int, labels: list[Any]) -> dict[Any, int]:
    found = schema.level_positions(i, labels, unseen=True).tolist()
    return {label: position for label, position in zip(labels, found, strict=True) if position >= 0}
