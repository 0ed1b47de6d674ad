"""The usual scheme: updates are added one at a time, so only one is ever open."""

from pathlib import Path

from feltalgo import outputs
from feltalgo.aggregator.inputs import Inputs
from feltalgo.protocol.total import Total


def add_up(inputs: Inputs, out: Path, min_sites: int) -> None:
    total = Total(min_sites)
    for path in inputs.paths:
        with inputs.open(path) as update:
            total.add(update)
    with outputs.GLOBAL_MODEL.writing(out) as file:
        total.write(file)
