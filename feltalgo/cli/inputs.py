"""Where Ocean puts a job's inputs. Files are known by their content, since Ocean drops extensions."""

import os
from pathlib import Path

from feltalgo.errors import FeltError

JOB = "algoCustomData.json"
MAX_FILES = 100_000


def input_files(inputs: Path, buckets: Path | None) -> list[Path]:
    """Every input but the job: flat files, the legacy `<did>/0` folders, and bucket mounts."""
    if not inputs.is_dir():
        raise FeltError(f"There is no folder {inputs}. Name the job's inputs with --inputs.")
    found = []
    for root in filter(None, (inputs, buckets)):
        for folder, subfolders, names in os.walk(root):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            found += [Path(folder, name) for name in names if not name.startswith(".")]
            if len(found) > MAX_FILES:
                raise FeltError(f"There are over {MAX_FILES:,} inputs. Give the job only what it needs.")
    return sorted((path for path in found if path != inputs / JOB), key=str)
