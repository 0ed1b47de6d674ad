"""How many cores this process may use. In a container that is its quota, not what the host shows."""

import math
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
MAX_THREADS = 3  # Each thread keeps memory of its own, and one reader cannot feed more.
FEW_PROCESSES = 1024  # Nearly every account has some limit on processes and threads, far above this.


def available() -> int:
    """The cores that affinity and every cgroup above this process leave to it."""
    shown = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([shown, *_quotas()])


def is_capped() -> bool:
    """Whether Linux holds this process to a `ulimit` on memory, or to a tight one on threads."""
    memory = {resource.getrlimit(limit)[0] for limit in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    few_threads = 0 <= resource.getrlimit(resource.RLIMIT_NPROC)[0] < FEW_PROCESSES
    return sys.platform == "linux" and (memory != {resource.RLIM_INFINITY} or few_threads)


def limit_threads() -> None:
    """Size the thread pools and allocators of polars and numpy. Call it before either is imported."""
    os.environ.setdefault("POLARS_MAX_THREADS", str(min(available(), MAX_THREADS)))
    # Between blocks, BLAS's idle threads spin on the cores that parse the next one.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # polars' allocator otherwise keeps what each thread frees, apart, for more than a second.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,dirty_decay_ms:100,muzzy_decay_ms:0")
    # Having freed this much once, glibc reuses the memory of blocks and does not map it anew for each.
    bytes(8 << 20)


def _quotas() -> list[int]:
    groups = {Path()}
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    quotas = []
    for group in groups:
        version_1 = [CGROUPS / "cpu" / group / f"cpu.cfs_{part}_us" for part in ("quota", "period")]
        for files in ([CGROUPS / group / "cpu.max"], version_1):
            with suppress(OSError, ValueError):  # No quota is written "max" or -1.
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas
