"""Checked RDMA traffic between two nodes, and faults to put in its way.

Only this file knows how a stock program names its port on each link layer. The rest goes through rdma_cm.
"""
import contextlib
import re

import pytest

from harness.jobs import PATIENCE

MTU = 4096
CM_PORT = 7600  # Of the test programs.
# With -R, perftest's server listens only after it has told its client to go on. A client that comes first is
# rejected for its service ID, and then crashes on what it has freed.
LOST_PERFTESTS_RACE = "RDMA_CM_EVENT_REJECTED; error: 8."
BAD_CABLE = {"drop": "1%", "corrupt": "0.1%", "reorder": "1%"}


def port_options(gid_flag):
    """For a node's shell: the device and, where the node has one, the GID of its address."""
    return f"-d $HICAIN_DEVICE ${{HICAIN_GID_INDEX:+{gid_flag} $HICAIN_GID_INDEX}}"


def perftest_command(program, options, by_gid=True):
    return f"{program} -F {port_options('-x') if by_gid else '-d $HICAIN_DEVICE'} {options}"


def perftest_rows(job):
    """The message size and the number of iterations in each row of results."""
    return [(int(size), int(count)) for size, count in re.findall(r"^ (\d+) +(\d+) +\d", job.stdout, re.M)]


def perftest(lab, program, options, sizes, iterations, queue_pairs=1, by_gid=True, **ends):
    """Runs both ends. The client must report each of `sizes`, and the switch must carry as much."""
    __tracebackhide__ = True
    messages = iterations * queue_pairs
    command = perftest_command(program, f"-n {iterations} {options}", by_gid)
    for attempts_left in reversed(range(4)):
        try:
            _, client = lab.pair(command, packets=messages * len(sizes), bytes=messages * sum(sizes), **ends)
            break
        except pytest.fail.Exception as failure:
            if not attempts_left or LOST_PERFTESTS_RACE not in str(failure):
                raise
            lab.stop_jobs()
    assert perftest_rows(client) == [(size, messages) for size in sizes], client


def rping(lab, server, client):
    """Sends, reads and writes, and has the client compare what comes back."""
    __tracebackhide__ = True
    options = f"-a {server.address} -C 10 -S 5000 -V -v"
    jobs = lab.pair(f"rping -s {options}", f"rping -c {options}", server=server, client=client,
                    bytes=2 * 10 * 5000)
    assert jobs[1].stdout.count("ping data: rdma-ping-") == 10, jobs[1]


def check_bytes(lab, lengths, rounds, server, client, ack_timeout=14, timeout=PATIENCE):
    """Runs guest/check_bytes.c with the lengths "edges" or "bulk", and returns how many bytes it compared."""
    __tracebackhide__ = True
    for its_lab in {server.lab, client.lab}:
        program = its_lab.install("check_bytes.c")
    _, carried_before = lab.traffic()
    jobs = lab.pair([program, lengths, rounds, ack_timeout, CM_PORT], server=server, client=client,
                    port=CM_PORT, timeout=timeout)
    reports = [job.json() for job in jobs]
    assert all(report["mtu"] == MTU and report["checked_bytes"] > 0 for report in reports), reports
    checked = sum(report["checked_bytes"] for report in reports)
    assert lab.traffic()[1] - carried_before >= checked, "the switch did not carry the traffic"
    return checked


def fault_counts(node):
    stats = node.lab.cli("stats", node.name)
    return {"drop": stats["drop_reasons"]["fault_drop"], "corrupt": stats["fault_corrupted"],
            "duplicate": stats["fault_duplicated"], "reorder": stats["fault_reordered"]}


@contextlib.contextmanager
def faults(node, seed=1, **chances):
    """Injects faults on the node's port, each of which must strike. Gives their counts, set at the end."""
    before, struck = fault_counts(node), {}
    if chances:
        node.lab.cli("fault", "set", node.name, f"--seed={seed}",
                     *(f"--{name}={chance}" for name, chance in chances.items()))
    yield struck
    node.lab.cli("fault", "clear", node.name)
    after = fault_counts(node)
    struck.update({name: after[name] - before[name] for name in chances})
    assert all(struck.values()), f"a fault never struck: {struck}"


def adapter_counters(node):
    """The port's hw_counters."""
    words = node.run("rdma statistic show link $HICAIN_DEVICE/1").stdout.split()[2:]
    return {name: int(count) for name, count in zip(words[::2], words[1::2])}
