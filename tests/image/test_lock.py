import re
import tomllib

from packaging.requirements import Requirement

from tests.image.engines import CHECKOUT


def test_the_lock_meets_the_projects_requirements_and_names_no_host():
    lock = (CHECKOUT / "image.lock").read_text()
    pins = dict(re.findall(r"^([\w-]+)==(\S+) \\\n +--hash=sha256:", lock, re.MULTILINE))
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"]["xlsx"]):
        assert pins[needed.name.lower()] in needed.specifier
    assert "://" not in lock
