"""The project's own rules, and the commands that its manual shows."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import feltalgo
from tests.pooled import ESTIMATORS
from tests.support import bundled, command, cut

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A package may import only from the layers below its own.
LAYERS = [
    "errors cores",
    "files",
    "documents outputs",
    "versions",
    "protocol tables",
    "rows",
    "sums jobs",
    "estimators",
    "solvers",
    "queries",
    "site aggregator learners",
    "models",
    "analyst report export",
    "rounds",
    "ocean service vertical",
    "api",
    "cli __init__",
    "__main__",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_imports_point_one_way():
    layer = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
    for path in (ROOT / "feltalgo").rglob("*.py"):
        own = path.relative_to(ROOT).with_suffix("").parts[1]
        for other in {name.split(".")[1] for name in imports(path) if name.startswith("feltalgo.")}:
            assert other == own or layer[other] < layer[own], f"{path} imports {other}"


def test_nothing_that_runs_at_a_site_imports_a_learner():
    """The layers say so of import statements. This covers modules that are imported by name too."""
    for folder in ("site", "queries", "sums", "rows", "jobs", "solvers", "estimators", "tables", "protocol"):
        for path in (ROOT / "feltalgo" / folder).glob("*.py"):
            assert not re.search(r"feltalgo\.(learners\.\w|analyst)", path.read_text()), path


def block(page, heading, language):
    section = (ROOT / page).read_text().partition(heading)[2]
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


def test_the_readme_shows_the_demos_output():
    assert command("demo").stdout == block("README.md", "# feltalgo", "text")


def test_one_pass_by_hand_as_the_manual_has_it(tmp_path):
    table = bundled("diabetes")
    (tmp_path / "tables").mkdir()
    for name, site in zip(("north", "south"), cut(table, (1, 1)), strict=True):
        site.to_csv(tmp_path / "tables" / f"{name}.csv", index=False)
    script = f'feltalgo() {{ "{sys.executable}" -m feltalgo "$@"; }}\n' + block(
        "docs/running.md", "## One pass", "sh"
    )
    subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    expected = ESTIMATORS["Ridge"]().fit(table.drop(columns="target"), table.target).coef_
    assert feltalgo.load_model(tmp_path / "model.json").coef_ == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], anchor
