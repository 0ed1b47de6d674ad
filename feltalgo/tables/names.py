"""Column names."""

import unicodedata


def column_key(name: str) -> str:
    """The form in which names are matched: letter case, stray spaces and Unicode form do not count."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(folded.replace("\ufeff", "").replace("\u200b", "").split())
