"""conda-forge's rdma-core, which is newer than the distribution's."""
import fcntl
import os
import pathlib
import shutil

import pytest

from harness.jobs import Job


def conda_rdma_core():
    """The environment in which programs use it. It is installed in the cache on first use."""
    if not shutil.which("micromamba"):
        pytest.skip("conda-forge's rdma-core needs micromamba")
    shared = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    cache = pathlib.Path(os.environ.get("HICAIN_CACHE") or pathlib.Path(shared, "hicain"))
    prefix = cache / "conda-rdma-core"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "conda.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            Job(["micromamba", "create", "--yes", "--prefix", prefix, "--override-channels", "--channel",
                 "conda-forge", "rdma-core"]).wait(timeout=900)
            (prefix / "complete").touch()
    return {"PATH": f"{prefix}/bin:{prefix}/sbin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{prefix}/lib"}
