"""The version of a JSON file's format."""

import re

from feltalgo.documents import Document


def format_version(document: Document, kind: str, newest: int) -> int:
    """The version in a "format" such as feltalgo/policy/v1."""
    found = document.values.get("format")
    match = re.fullmatch(rf"feltalgo/{kind}/v(\d{{1,6}})", found) if isinstance(found, str) else None
    if not match:
        raise document.fault(f"is not in the format feltalgo/{kind}/v{newest}")
    if not 1 <= int(match[1]) <= newest:
        raise document.error(f"{document.what} has the unknown format version {match[1]}. Upgrade feltalgo.")
    return int(match[1])
