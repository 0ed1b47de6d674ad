"""What the speed tables share: made-up data, the peers' environments, and the timing of one process."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from feltalgo import files
from feltalgo.jobs.catalogue import FIXED_QUERIES
from feltalgo.jobs.job import Job
from feltalgo.protocol.keys import PrivateKey
from feltalgo.site.pack import open_dataset
from feltalgo.site.policy import Policy
from feltalgo.site.train import train
from tests.image.engines import CHECKOUT, Bubblewrap

Command = Sequence[Any]
Rows = dict[str, Callable[["Bench"], Sequence[Any]]]
FELTALGO = [sys.executable, "-m", "feltalgo"]
SCRIPTS = CHECKOUT / "benchmarks/scripts.py"
PEERS = {"feltlabs": ("python3.10", "feltlabs==0.5.2"), "flower": (sys.executable, "flwr==1.42.0")}
_REPEATS = 9


class Failed(Exception):
    pass


class Cost(NamedTuple):
    seconds: float
    mib: float
    printed: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:,.0f} MiB"


class Shape(NamedTuple):
    """A made-up table: `columns` of numbers, `text` columns of 12 words each, and the target "y"."""

    rows: int
    columns: int
    labels: bool = False
    text: int = 0
    form: str = "csv"

    def frame(self, rows: int, seed: Sequence[int]) -> pl.DataFrame:
        random = np.random.default_rng(seed)
        X = random.standard_normal((rows, self.columns))
        y = X @ np.cos(np.arange(self.columns)) / np.sqrt(self.columns) + random.standard_normal(rows)
        words = pl.Series([f"category {letter}" for letter in "abcdefghijkl"])
        text = {f"t{i}": words.gather(random.integers(0, 12, rows)) for i in range(self.text)}
        numbers = pl.DataFrame(X, schema=[f"x{i}" for i in range(self.columns)], orient="row")
        return numbers.with_columns(**text, y=pl.Series((y > 0).astype(int) if self.labels else y))


def job(name: str, params: dict[str, Any] | None = None, **more: Any) -> dict[str, Any]:
    kind = "analytics" if name in ("Std", "Summary") else "sklearn"
    definition = {"model_type": kind, "model_name": name, "init_params": params or {}}
    return {"model_definition": definition, "target_column": -1, **more}


def _needs_weights(job: dict[str, Any]) -> bool:
    """Every other job is timed under the default policy."""
    return Job.parse(job).model.query not in FIXED_QUERIES


class Bench:
    seconds = 2.5

    def __init__(self, folder: Path, *, cpu: bool) -> None:
        self.folder, self.engine, self._cpu = folder, Bubblewrap(folder / "image"), cpu
        self._work, self._made = folder / "work", dict[str, Any]()
        self.clear()
        self.analyst, self.aggregator = PrivateKey.generate(), PrivateKey.generate()
        self.keys = self.scratch()
        self.analyst.save(self.keys / "analyst")
        self.aggregator.save(self.keys / "aggregator")
        # A forced BLAS kernel would slow every side. Flower is not to report its use.
        self._variables = {
            k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
        }
        self._variables["FLWR_TELEMETRY_ENABLED"] = "0"

    def clear(self) -> None:
        shutil.rmtree(self._work, ignore_errors=True)

    def scratch(self) -> Path:
        self._work.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self._work))

    def once(self, key: Any, make: Callable[[], Any]) -> Any:
        """What several rows of this run need."""
        if repr(key) not in self._made:
            self._made[repr(key)] = make()
        return self._made[repr(key)]

    def measure(self, command: Command, **variables: str) -> Cost:
        """The median of as many runs as fit in a short time, and at least one."""
        costs: list[Cost] = []
        end = time.perf_counter() + self.seconds
        while not costs or (len(costs) < _REPEATS and time.perf_counter() + costs[-1].seconds < end):
            costs.append(self._measure(command, variables))
        return sorted(costs)[(len(costs) - 1) // 2]

    def _measure(self, command: Command, variables: dict[str, str]) -> Cost:
        # GNU time stands between, as a child of this process would inherit its peak memory.
        usage = self._work / "usage"
        argv = list(map(str, ["time", "--format=%U %S %M", f"--output={usage}", *command]))
        start = time.perf_counter()
        done = subprocess.run(
            argv, env=self._variables | variables, cwd=CHECKOUT, capture_output=True, text=True
        )
        wall = time.perf_counter() - start
        if done.returncode:
            raise Failed((done.stderr.strip() or f"exit {done.returncode}").splitlines()[-1])
        user, system, kib = map(float, usage.read_text().split())
        return Cost(user + system if self._cpu else wall, kib / 1024, done.stdout)

    def table(self, shape: Shape, site: int = 0) -> Path:
        path = self.folder / "data" / f"{'-'.join(map(str, [site, *shape[:-1]]))}.{shape.form}"
        if not path.exists():
            with files.writing(path) as file:
                if shape.form == "parquet":
                    shape.frame(shape.rows, [site, 0]).write_parquet(file)
                elif shape.form == "csv.gz":
                    file.write(gzip.compress(self.table(shape._replace(form="csv"), site).read_bytes(), 6))
                for start in range(0, shape.rows if shape.form == "csv" else 0, 500_000):
                    frame = shape.frame(min(500_000, shape.rows - start), [site, start])
                    file.write(frame.write_csv(include_header=not start, float_precision=6).encode())
        return path

    def inputs(self, job: dict[str, Any], paths: Sequence[Path]) -> tuple[Path, Path]:
        """A job's input and output folders, in the legacy layout, which feltlabs needs."""
        folder = self.scratch()
        for name in ("outputs", "inputs", *(f"inputs/{i}" for i in range(len(paths)))):
            (folder / name).mkdir()
        for i, path in enumerate(paths):
            os.link(path, folder / f"inputs/{i}/0")
        (folder / "inputs/algoCustomData.json").write_text(json.dumps(job))
        return folder / "inputs", folder / "outputs"

    def train(self, job: dict[str, Any], shape: Shape) -> Command:
        inputs, outputs = self.inputs(job | {"public_key": self.analyst.public.hex}, [self.table(shape)])
        level = ["--weights"] if _needs_weights(job) else []
        return [
            "train",
            "--inputs",
            inputs,
            "--outputs",
            outputs,
            "--aggregation-key",
            self.aggregator.public.hex,
            *level,
        ]

    def aggregate(self, updates: Sequence[Path]) -> Command:
        inputs, outputs = self.inputs({}, updates)
        return ["aggregate", "--inputs", inputs, "--outputs", outputs, "--key-file", self.keys / "aggregator"]

    def updates(self, job: dict[str, Any], shape: Shape, count: int) -> list[Path]:
        """From `count` different tables. They are made anew in each run, by the code under test."""
        paths = self.once(("updates", job, shape), list)
        parsed = Job.parse(job | {"public_key": self.analyst.public.hex})
        policy = Policy(aggregation_key=self.aggregator.public, weights=_needs_weights(job))
        for site in range(len(paths), count):
            paths.append(self.scratch() / "update")
            with paths[-1].open("wb") as out:
                train(open_dataset(shape.frame(shape.rows, [site, 0])), parsed, None, policy, out)
        return paths[:count]

    def script(self, name: str, *args: Any, python: Any = sys.executable) -> Cost:
        return self.once(
            (name, args), lambda: self.measure([python, "-I", SCRIPTS, name, json.dumps(args, default=str)])
        )

    @cached_property
    def image(self) -> Bubblewrap:
        if not self.engine.root.exists():
            self.engine.build()
        return self.engine

    def in_image(self, argv: Command) -> Cost:
        inside = [str(word).replace(str(self.folder), "/data") for word in argv]
        return self.measure(self.image.command(inside, {"/data": self.folder}))

    def peer(self, name: str) -> Path:
        """The Python of a peer's own environment."""
        (python, requirement), home = PEERS[name], self.folder / name
        if not (home / "installed").exists():
            if not shutil.which(python):
                raise Failed(f"{name} needs {python} on the PATH")
            subprocess.run([python, "-m", "venv", "--clear", home], check=True)
            subprocess.run(
                [home / "bin/pip", "install", "--quiet", requirement], check=True, stdout=sys.stderr
            )
            (home / "installed").touch()
        return home / "bin/python"
