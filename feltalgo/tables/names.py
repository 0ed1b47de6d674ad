"""Column names, and the error that concerns one column."""

import unicodedata

from feltalgo.errors import TableError


class ColumnError(TableError):
    """One column cannot be read, and the others may be sound. `column` is the table's own name for it."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


def column_key(name: str) -> str:
    """The form in which names are matched: letter case, stray spaces and Unicode form do not count."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(folded.replace("\ufeff", "").replace("\u200b", "").split())
