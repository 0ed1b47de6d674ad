import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_claim_names_a_test_that_exists():
    page = (TESTS.parent / "docs/threat-model.md").read_text()
    sources = "".join(path.read_text() for path in TESTS.glob("*/test_*.py"))
    named, defined = set(re.findall(r"`(test_\w+[^_])`", page)), set(re.findall(r"def (test_\w+)", sources))
    assert named <= defined
    assert {name for name in defined if name.startswith("test_open_")} <= named
    claims = re.findall(r"\| Claim \| Test \| Limit \|\n\|---\|---\|---\|\n((?:\|.*\n)+)", page)
    assert claims and all("`test_" in row.split("|")[2] for table in claims for row in table.splitlines())
