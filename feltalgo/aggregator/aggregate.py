"""The aggregation job. It knows no learner, and imports neither scikit-learn nor a table reader."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from feltalgo import outputs
from feltalgo.protocol import archive
from feltalgo.protocol.keys import PrivateKey
from feltalgo.protocol.opening import Opened
from feltalgo.protocol.total import Total


def are_sums(updates: Sequence[Path], key: PrivateKey, names: Mapping[Path, str] | None = None) -> bool:
    """Whether these updates are for `aggregate`, going by the first. Most of a vertical job's are not."""
    for path in updates[:1]:
        with archive.result(path) as file:
            return Opened(file, key, (names or {}).get(path, str(path))).header.values.get("scheme") == "sum"
    return True


def aggregate(
    updates: Sequence[Path],
    key: PrivateKey,
    out: Path,
    *,
    min_sites: int = 2,
    names: Mapping[Path, str] | None = None,
) -> None:
    """Add updates, bare or in Ocean's archives, into the global model `out`. Errors use their `names`."""
    total = Total(min_sites)
    for path in updates:
        with archive.result(path) as file:
            total.add(Opened(file, key, (names or {}).get(path, str(path))))
    with outputs.GLOBAL_MODEL.writing(out) as file:
        total.write(file)
