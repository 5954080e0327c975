"""The kernel's own RDMA users, set up by the manual's recipes, with fio checking the data."""
import contextlib
import os
import re

import pytest

from harness import BIN, PROJECT, Job, wait_until
from harness.traffic import BAD_CABLE, adapter_counters, faults

slow = pytest.mark.slow
MIB = 1 << 20
CASES = [pytest.param("roce", 16 * MIB, {}, id="good cable"),
         pytest.param("roce", 4 * MIB, {**BAD_CABLE, "corrupt": "0.5%"}, id="bad cable"),
         pytest.param("roce", 64 * MIB, {**BAD_CABLE, "duplicate": "1%"}, id="bad cable, long", marks=slow)]
INFINIBAND_CASES = [
    pytest.param("infiniband", 4 * MIB, {}, id="infiniband, good cable"),
    pytest.param("infiniband", 4 * MIB, {**BAD_CABLE, "corrupt": "0.5%"}, id="infiniband, bad cable",
                 marks=slow)]


@contextlib.contextmanager
def recipe(lab, heading):
    """Runs the first block of commands under that heading of the manual, and afterwards the second."""
    section = (PROJECT / "docs/interop.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    set_up, remove = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "HICAIN_RUN_DIR": str(lab.run_dir)}
    Job(["sh", "-exc", set_up], env=environment, cwd="/").wait()
    yield
    Job(["sh", "-exc", remove], env=environment, cwd="/").wait()


def fio(node, file, size, *options):
    """Short blocks travel inside commands, and long ones by RDMA read and write."""
    job = node.run(["fio", "--name=check", f"--filename={file}", f"--size={size}", "--rw=randwrite",
                    "--bssplit=4k/40:12k/20:64k/30:256k/10", "--verify=crc32c", "--verify_fatal=1",
                    "--verify_state_save=0", "--output-format=json", *options], timeout=900)
    return job.json()["jobs"][0]


def check_data(lab, size, chances, client_file, server_file):
    before = adapter_counters(lab.node2)
    with faults(lab.node2, **chances) as struck, lab.carries(bytes=2 * size):
        result = fio(lab.node2, client_file, size, "--direct=1", "--ioengine=libaio", "--iodepth=16")
    print(f"{size // MIB} MiB written and read in {result['job_runtime']} ms; faults: {struck}")
    assert (result["error"], result["write"]["io_bytes"], result["read"]["io_bytes"]) == (0, size, size)
    after = adapter_counters(lab.node2)
    for name in "rx_read_requests", "rx_write_requests":
        assert after[name] > before[name], name

    # A fault that writing and reading share would cancel out, so the server checks its own copy.
    result = fio(lab.node1, server_file, size, "--verify_only")
    assert (result["error"], result["read"]["io_bytes"]) == (0, size)


@pytest.mark.parametrize("link, size, chances", CASES + INFINIBAND_CASES)
def test_nvme_over_fabrics(linked_lab, size, chances):
    lab = linked_lab
    with recipe(lab, "NVMe over Fabrics"):
        wait_until(lambda: lab.node2.run("test -b /dev/nvme0n1", check=False).status == 0, "the disk")
        check_data(lab, size, chances, "/dev/nvme0n1", "/dev/shm/disk")
        assert "error recovery" not in lab.node2.dmesg()


@pytest.mark.parametrize("link, size, chances", CASES)
def test_nfs_over_rdma(linked_lab, size, chances):
    lab = linked_lab
    with recipe(lab, "NFS over RDMA"):
        check_data(lab, size, chances, "/mnt/nfs/data", "/dev/shm/export/data")
