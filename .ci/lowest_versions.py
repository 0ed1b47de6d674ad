"""Print pip constraints that hold each requirement in pyproject.toml to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirements in [project["dependencies"], *project["optional-dependencies"].values()]:
    for requirement in requirements:
        bound = re.match(r"([\w.-]+)>=([\d.]+)", requirement)
        if bound:
            print(f"{bound[1]}=={bound[2]}")
