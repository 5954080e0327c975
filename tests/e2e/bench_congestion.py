"""Prints what flows of `ib_write_bw` get from three VMs' 1 Gb/s ports, under each setting in turn.

Usage: /usr/bin/python3 tests/e2e/bench_congestion.py [SECONDS]

Rates are those on the wire, by the switch's counters and this machine's clock. It needs a quiet machine:
"behind" is the share of the time for which lines stood idle because a process was late.
"""
import pathlib
import sys
import tempfile

from congestion import ECN, Flows, enable_pfc, restore, set_rate
from harness import Lab
from harness.traffic import adapter_counters

MBPS = 1000
CNP_PRIORITY = 6
ROW = "{:<30} {:>7} {:>15} {:>7} {:>8} {:>7} {:>7} {:>7} {:>7}"
WEIGHTS = "0,30,0,70,0,0,0,0"


def measure(lab, name, seconds, *flows):
    """The flows end at node3. The first second, in which they settle, is left out."""
    def resends():
        return sum(adapter_counters(node)["roce_adp_retrans"] for node in (lab.node1, lab.node2))

    with Flows(lab, *((sender, lab.node3, priority) for sender, priority in flows)) as running:
        running.watch(lambda seen: True, interval=1)
        before = resends()
        window = running.watch(lambda seen: True, interval=seconds)
        resent = resends() - before
    each = " + ".join(f"{window.mbps('rx', sender, priority):.0f}" for sender, priority in flows)
    print(ROW.format(name, f"{window.mbps('tx', lab.node3):.0f}", each, window.count("drops"), resent,
                     window.count("pfc_tx"), window.count("ecn_marked"),
                     window.count("rx_packets", lab.node3, CNP_PRIORITY),
                     f"{window.count('behind_ns') / 1e9 / window.seconds:.1%}"), flush=True)


def run(lab, seconds):
    one, two = lab.node1, lab.node2
    set_rate(lab, MBPS)
    print(ROW.format("", "Mb/s", "sent by each", "drops", "resends", "pauses", "marks", "CNPs", "behind"))
    measure(lab, "one flow", seconds, (one, 3))
    measure(lab, "two flows, nothing enabled", seconds, (one, 3), (two, 3))
    enable_pfc(lab, 1, 3)
    measure(lab, "PFC", seconds, (one, 3), (two, 3))
    lab.cli("ecn", "set", "node3", *ECN)
    measure(lab, "PFC and ECN", seconds, (one, 3), (two, 3))
    lab.cli("ecn", "set", "node3", "--disable")
    one.run(f"mlnx_qos -i eth1 --tcbw {WEIGHTS}")
    measure(lab, "ETS 70:30 at the adapter", seconds, (one, 3), (one, 1))
    lab.cli("ets", "set", "node3", "--weights", WEIGHTS)
    measure(lab, "ETS 70:30 at the switch", seconds, (one, 3), (two, 1))
    restore(lab)
    set_rate(lab, MBPS)
    one.run("mlnx_qos -i eth1 --ratelimit 0,0,0,0.2,0,0,0,0")
    measure(lab, "a limit of 200 Mb/s", seconds, (one, 3))


def main():
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 5
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(pathlib.Path(folder) / "run", nodes=3)
        try:
            run(lab, seconds)
        finally:
            lab.down()


if __name__ == "__main__":
    main()
