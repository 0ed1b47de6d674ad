"""The aggregation job. It knows no learner, and imports neither scikit-learn nor a table reader."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from feltalgo.aggregator.inputs import Inputs
from feltalgo.documents import one_of
from feltalgo.protocol.keys import PrivateKey

_SCHEMES = {
    "sum": ("feltalgo.aggregator.sums", "add_up"),
    "match": ("feltalgo.vertical.aggregate", "match_ids"),
    "cross": ("feltalgo.vertical.aggregate", "multiply_blocks"),
}
"""The module and function that combine the updates of each scheme. Only the one in use is imported."""


def aggregate(
    updates: Sequence[Path],
    key: PrivateKey,
    out: Path,
    *,
    min_sites: int = 2,
    names: Mapping[Path, str] | None = None,
) -> None:
    """Combine updates, bare or in Ocean's archives, into the global model `out`. Errors use their `names`."""
    inputs = Inputs(updates, key, names or {})
    module, function = _SCHEMES[_scheme_of(inputs)]
    getattr(import_module(module), function)(inputs, out, min_sites)


def _scheme_of(inputs: Inputs) -> str:
    """The first update's scheme. An update of another one is of another round, and is refused as such."""
    if not inputs.paths:
        return "sum"
    with inputs.open(inputs.paths[0]) as update:
        return update.header.get("scheme", one_of(*_SCHEMES))
