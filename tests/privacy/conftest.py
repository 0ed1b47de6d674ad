import itertools

import pytest

from feltalgo.cli import main


@pytest.fixture
def policy(by_hand, capfd):
    """Writes a policy from flags as an owner would. Returns the training command's flags that pin it."""
    numbers = itertools.count()

    def write(*flags):
        path = by_hand.root / f"policy-{next(numbers)}.json"
        key = () if "--single-dataset" in flags else ("--aggregation-key", by_hand.aggregator.public.hex)
        assert main(["policy", "--out", str(path), *key, *map(str, flags)]) == 0
        return "--policy", path, *capfd.readouterr().out.split()[-2:]

    return write


@pytest.fixture
def packed(tmp_path, capfd):
    """Packs a frame. Returns the packed file and the site's roster entry."""
    numbers = itertools.count()

    def write(table, *flags):
        path = tmp_path / f"site-{next(numbers)}.csv"
        path.write_text(table if isinstance(table, str) else table.to_csv(index=False))
        assert main(["pack", str(path), "--out", f"{path}.pack", *map(str, flags)]) == 0
        return path.with_suffix(".csv.pack"), capfd.readouterr().out.split()[-1]

    return write
