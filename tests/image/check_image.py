"""Build the image and run it as Ocean does. It takes minutes, so pytest runs it only when it is named."""

import hashlib
import io
import json
import re
import subprocess
import tarfile

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import feltalgo
from tests.image.engines import Bubblewrap, Docker
from tests.support import bundled, cut, job

INSPECT = r"""
import json, os, pathlib, re, socket, sys, importlib.util
files = [path for path in pathlib.Path("/venv").rglob("*") if path.is_file() and not path.is_symlink()]
sources = [path for path in [*files, pathlib.Path(json.__file__)] if path.suffix == ".py"]
print(json.dumps({
    "user": [os.getuid(), os.getgid(), os.getcwd()],
    "capabilities": int(re.search(r"CapEff:\s(\w+)", open("/proc/self/status").read())[1], 16),
    "routes": open("/proc/net/route").read().splitlines()[1:],
    "MiB": sum(path.stat().st_size for path in files) / 2**20,
    "not compiled": [str(p) for p in sources if not os.path.exists(importlib.util.cache_from_source(p))],
    "keys": [str(p) for p in files if re.search(rb"feltalgo/key/v\d+:\w{64}", p.read_bytes())],
}))
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    engine = Docker() if Docker.answers() else Bubblewrap(tmp_path_factory.mktemp("image"))
    engine.build()

    def start(argv, mounts=None, variables=None):
        return subprocess.run(engine.command(argv, mounts, variables), capture_output=True, text=True)

    return start


@pytest.fixture
def compute(image, by_hand):
    """One job, from the files under /data. Returns the process and its output folder."""

    def start(argv, files, variables=None):
        data = by_hand.folder(files)
        for name in ("inputs", "outputs"):
            (data / name).mkdir(exist_ok=True)
        (data / "outputs").chmod(0o777)
        return image(argv, {"/data": data}, variables), data / "outputs"

    return start


def _result(done, outputs):
    assert done.returncode == 0, done.stderr
    return (outputs / "model").read_bytes()


def _job(by_hand, *definition, **more):
    return {
        "inputs/algoCustomData.json": json.dumps(
            job(*definition, public_key=by_hand.analyst.public.hex, **more)
        )
    }


def _archive(result):
    packed, member = io.BytesIO(), tarfile.TarInfo("outputs/model")
    member.size = len(result)
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(result))
    return packed.getvalue()


def _load(result, by_hand):
    (by_hand.root / "global").write_bytes(result)
    return feltalgo.load_model(by_hand.root / "global", by_hand.analyst_file)


def test_three_sites_give_the_pooled_model(compute, by_hand):
    table = bundled("diabetes")
    first, second, third = cut(table, (6, 3, 1), by="target")
    workbook = io.BytesIO()
    third.to_excel(workbook, index=False)
    key, ridge = by_hand.aggregator.public, _job(by_hand, "Ridge", "target")
    policy = feltalgo.Policy(aggregation_key=key).dumps()
    planted = {"PYTHONPATH": "/data/planted", "LD_PRELOAD": "/data/planted/missing.so"}

    node, outputs = compute(
        ["/entrypoints/train", "--policy-sha256", hashlib.sha256(policy).hexdigest()],
        ridge | {"inputs/table": first, "transformations/algorithm": policy, "planted/numpy.py": "exit(3)"},
        planted,
    )
    assert node.stderr == ""
    legacy = compute(
        ["sh", "-c", f"/entrypoints/train --aggregation-key {key.hex} | tee /tmp/algorithm.log"],
        ridge | {"inputs/4f2a/0": second.to_parquet(index=False)},
    )
    short = compute(
        ["train", "--aggregation-key", key.hex], ridge | {"persistentStorage/b1/t.xlsx": workbook.getvalue()}
    )
    updates = {
        "inputs/a": _result(node, outputs),
        "inputs/outputs.tar": _archive(_result(*legacy)),
        "persistentStorage/b2/c": _result(*short),
    }
    secret = {"FELTALGO_AGGREGATION_KEY": by_hand.aggregator.dumps()}
    model = _load(_result(*compute(["/entrypoints/aggregate"], updates, secret | planted)), by_hand)

    pooled = Ridge().fit(table.drop(columns="target"), table["target"])
    np.testing.assert_allclose([*model.coef_, model.intercept_], [*pooled.coef_, pooled.intercept_], 1e-8)


def _one_pass(compute, by_hand, asked, tables, *flags):
    train = ["/entrypoints/train", "--aggregation-key", by_hand.aggregator.public.hex, *flags]
    updates = {
        f"inputs/{site}": _result(*compute(train, asked | {"inputs/table": table}))
        for site, table in enumerate(tables)
    }
    secret = {"FELTALGO_AGGREGATION_KEY": by_hand.aggregator.dumps()}
    return _load(_result(*compute(["/entrypoints/aggregate"], updates, secret)), by_hand)


def test_fixed_sums_give_an_approximate_logistic_model(compute, by_hand):
    table = bundled("iris")
    model = _one_pass(compute, by_hand, _job(by_hand, "LogisticRegression", "target"), cut(table, (1, 1)))
    assert model.score(table.drop(columns="target"), table["target"]) > 0.95
    assert "approximation" in model.report_["warnings"][0]


def test_a_network_is_averaged_only_under_weights(compute, by_hand):
    table, asked = bundled("digits"), _job(by_hand, "MLPClassifier", "target", {"max_iter": 30})
    done, outputs = compute(["train", "--single-dataset"], asked | {"inputs/table": table})
    assert done.returncode == 1 and "--weights" in done.stderr and not list(outputs.iterdir())
    model = _one_pass(compute, by_hand, asked, cut(table, (1, 1)), "--weights")
    assert model.score(table.drop(columns="target"), table["target"]) > 0.9


def test_a_refused_job_says_why_and_leaves_nothing(compute):
    done, outputs = compute(["aggregate"], {})
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "no aggregation key" in done.stderr
    assert not list(outputs.iterdir())


def test_the_nodes_du_loads_no_library_from_the_jobs_inputs(compute):
    size = 100_000
    files = {"inputs/extra": "x" * size}
    variables = {"LD_PRELOAD": "/data/inputs/extra", "LD_AUDIT": "/data/inputs/extra", "BLOCKSIZE": "1024"}

    measured, _ = compute(["du", "-sb", "/data/inputs"], files, variables)
    assert (measured.returncode, measured.stderr) == (0, "")
    assert size <= int(measured.stdout.split()[0]) <= size + 4096  # The folder itself may count.
    # Any of Debian's own programs does try to load the file, and says that it is no library.
    listed, _ = compute(["ls", "/data/inputs"], files, variables)
    assert "'/data/inputs/extra' from LD_PRELOAD" in listed.stderr


def test_the_nodes_du_is_the_only_one_on_any_path_that_a_job_may_set(image):
    found = image(["find", "/", "-xdev", "-name", "du", "-executable", "-printf", "%p %l\\n"])
    assert found.stdout == "/usr/bin/du /bin/busybox\n"


def test_the_node_can_read_the_containers_size_from_du(image):
    measured = image(["du", "-sb", "/"])
    # The node takes the first number that a space follows, from both streams.
    assert int(re.search(r"(\d+)\s", measured.stderr + measured.stdout)[1]) > 100 * 2**20


def test_the_demo_runs_in_the_image(image):
    assert "federated, in 1 round" in image(["feltalgo", "demo"]).stdout


def test_the_image_is_small_compiled_and_keyless_and_the_job_is_confined(image):
    found = json.loads(image(["python", "-c", INSPECT]).stdout)
    assert found.pop("MiB") <= 450
    assert found == {
        "user": [1000, 1000, "/"],
        "capabilities": 0,
        "routes": [],
        "not compiled": [],
        "keys": [],
    }
