"""The real launcher files, beside this Python or a probe in its place. They need a static /bin/busybox."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.image.engines import CHECKOUT
from tests.support import bundled, cut, job

pytestmark = pytest.mark.skipif(not Path("/bin/busybox").exists(), reason="needs Debian's busybox-static")

SECRETS = {"train": "FELTALGO_STATE_KEY", "aggregate": "FELTALGO_AGGREGATION_KEY"}
PROBE = """
import json, sys
environment = dict(pair.split("=", 1) for pair in open("/proc/self/environ").read().split("\\0")[:-1])
print(json.dumps({"arguments": sys.argv[1:], "environment": environment}))
"""


@pytest.fixture
def launchers(tmp_path):
    return Path(shutil.copytree(CHECKOUT / "entrypoints", tmp_path / "entrypoints"))


def _place_python(launchers, script):
    python = launchers.parent / "venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(script)
    python.chmod(0o755)


@pytest.fixture
def probed(launchers):
    """What Python is started with."""
    _place_python(launchers, f"#!{sys.executable} -I\n{PROBE}")

    def start(argv, environment):
        done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=True)
        assert done.stderr == ""  # The dynamic loader complains here of a library that it was asked for.
        seen = json.loads(done.stdout)
        for name in ("PWD", "SHLVL", "PATH"):  # The shell sets these itself.
            assert seen["environment"].pop(name, "") != environment.get(name)
        return seen

    return start


@pytest.mark.parametrize("name", SECRETS)
def test_only_the_launchers_own_secret_reaches_python(launchers, probed, name):
    names = ["LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "GCONV_PATH", "PYTHONPATH", "PYTHONHOME", "PATH"]
    names += ["PYTHONINSPECT", "POLARS_VERBOSE", "TMPDIR", "HOME", "IFS", "PS4", "secret", "odd.name"]
    environment = dict.fromkeys(names, "/missing/library.so") | {v: f"for {k}" for k, v in SECRETS.items()}
    seen = probed([launchers / name], environment)
    assert seen["environment"] == {SECRETS[name]: f"for {name}"}
    assert seen["arguments"] == ["-I", "-X", "utf8", "-m", "feltalgo", name]


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_sets_no_variable(launchers, probed, name):
    assert probed([launchers / name], {})["environment"] == {}


@pytest.mark.parametrize(
    "secret", ["$(echo run) `echo run` $HOME", "a\nEND\necho run", "' \" \\ * -i", "x" * 100_000], ids=len
)
def test_secrets_and_arguments_stay_text(launchers, probed, secret):
    seen = probed([launchers / "train", secret, "", "a=b"], {"FELTALGO_STATE_KEY": secret})
    assert seen["environment"] == {"FELTALGO_STATE_KEY": secret}
    assert seen["arguments"][-3:] == [secret, "", "a=b"]


def test_a_launcher_starts_from_the_path_and_under_the_legacy_shell(launchers, probed):
    seen = probed(["/bin/sh", "-c", "train --single-dataset | /bin/cat"], {"PATH": str(launchers)})
    assert seen["arguments"][-2:] == ["train", "--single-dataset"]


def test_planted_code_is_not_run_and_the_exit_code_comes_back(launchers, by_hand, tmp_path):
    _place_python(launchers, f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    planted, mark = tmp_path / "planted", tmp_path / "mark"
    planted.mkdir()
    for module in ("sitecustomize", "feltalgo", "numpy"):
        (planted / f"{module}.py").write_text(f"open({str(mark)!r}, 'w')")
    (planted / "profile").write_text(f": > {mark}")
    environment = {"PYTHONPATH": planted, "ENV": planted / "profile", "BASH_ENV": planted / "profile"}
    updates = by_hand.updates(job("Ridge", -1), cut(bundled("diabetes")))
    inputs = by_hand.folder({f"update-{i}": update for i, update in enumerate(updates)})
    argv = [launchers / "aggregate", "--inputs", inputs, "--outputs", tmp_path / "outputs"]

    assert subprocess.run(argv, env=environment, cwd=planted).returncode == 1
    environment["FELTALGO_AGGREGATION_KEY"] = by_hand.aggregator.dumps()
    assert subprocess.run(argv, env=environment, cwd=planted).returncode == 0
    assert (tmp_path / "outputs/model").read_bytes() == by_hand.aggregate(updates)[1].read_bytes()
    assert not mark.exists()

    subprocess.run([sys.executable, "-c", ""], env=environment, check=True)
    assert mark.exists()  # Without the launcher, it does run.
