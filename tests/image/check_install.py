"""Install the core outside the checkout and run the demo. It needs a package index, so it too must be named."""

import subprocess
import sys

import pytest

from tests.image.engines import CHECKOUT


def _run(*argv, cwd):
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_demo_matches_pooling(source, tmp_path):
    _run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    commands, package = tmp_path / "venv/bin", f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        _run(commands / "pip", "wheel", "--quiet", "--no-deps", CHECKOUT, cwd=tmp_path)
        [package] = tmp_path.glob("feltalgo-*.whl")
    _run(commands / "pip", "install", "--quiet", "--no-compile", package, cwd=tmp_path)

    where = _run(commands / "python", "-c", "import feltalgo; print(feltalgo.__file__)", cwd=tmp_path)
    assert where.startswith(str(tmp_path))
    scores = {
        line.split()[0]: line.split()[-1]
        for line in _run(commands / "feltalgo", "demo", cwd=tmp_path).splitlines()
    }
    assert float(scores["federated,"]) == float(scores["pooled,"]) > 0.3
