"""A model as lines for a terminal."""

from collections.abc import Iterator

from feltalgo.models.standalone import Model
from feltalgo.report.contents import Section, facts, sections, shown, title


def lines(model: Model) -> Iterator[str]:
    yield title(model)
    yield "   ".join(f"{name}: {shown(value)}" for name, value in facts(model).items())
    yield from (f"Note: {shown(note)}" for note in model.report.get("warnings", ()))
    for section in sections(model):
        if section.rows:
            note = section.note.strip()
            yield ""
            yield shown(f"{section.title}. {note}" if note else section.title)
            yield from _table(section)


def _table(section: Section) -> Iterator[str]:
    cells = [[shown(value) for value in row] for row in (section.header, *section.rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    sides = ["<" if isinstance(value, str) else ">" for value in section.rows[0]]
    for row in cells:
        padded = [f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)]
        yield "  " + "  ".join(padded).rstrip()
