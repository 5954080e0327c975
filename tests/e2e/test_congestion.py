"""What rates, PFC, ECN and ETS do to real programs' traffic. Nothing here needs the machine to keep up.

The figures that do are printed by bench_congestion.py.
"""
import contextlib

import pytest

from congestion import ECN, Flows, enable_pfc, restore, set_rate
from harness import wait_until
from harness.traffic import adapter_counters
from harness.tshark import tshark

WEIGHTS = "5,25,0,70,0,0,0,0"
LONG_TIMEOUT = "--qp-timeout 22"
CATCH_UP = 0.1  # Seconds. A switch or an adapter that was late sends what it owes at once.


@pytest.fixture
def lab(shared_lab):
    lab = shared_lab(nodes=3)
    set_rate(lab, 1000)
    yield lab
    restore(lab)


def incast(lab, **options):
    return Flows(lab, (lab.node1, lab.node3, 3), (lab.node2, lab.node3, 3), **options)


def adapter_counts(node):
    """The counters of `ethtool -S`, and the RDMA port's."""
    lines = (line.split(":") for line in node.run("ethtool -S eth1").stdout.splitlines()[1:])
    return {**{name.strip(): int(count) for name, count in lines}, **adapter_counters(node)}


@contextlib.contextmanager
def counting(*nodes):
    """Gives a dictionary for each node, which at the end says how much its adapter's counters grew."""
    counts = [adapter_counts(node) for node in nodes]
    yield counts
    for node, count in zip(nodes, counts):
        count.update({name: value - count[name] for name, value in adapter_counts(node).items()})


def keeps_to(mbps, window, *where):
    return 0 < window.mbps(*where) * window.seconds <= mbps * (window.most_seconds + CATCH_UP)


def test_with_nothing_enabled_an_incast_loses_frames_and_sends_them_again(lab):
    with counting(*lab.nodes) as (*senders, receiver), incast(lab) as flows:
        window = flows.watch(lambda seen: seen.count("drops", lab.node3, 3) and seen.count("tx_bytes") > 50e6)
    assert window.after[lab.node3.port]["drop_reasons"]["buffer_full"] >= window.count("drops")
    assert window.count("pfc_tx") == window.count("ecn_marked") == 0
    assert keeps_to(1000, window, "tx", lab.node3)
    assert receiver["out_of_sequence"] > 0 and sum(sender["roce_adp_retrans"] for sender in senders) > 0


def test_pfc_loses_nothing_and_ecn_saves_most_of_its_pauses(lab, tmp_path):
    enable_pfc(lab, 3)
    lab.cli("stats", "--clear")
    with counting(*lab.nodes) as (*senders, receiver), incast(lab) as flows:
        flows.watch(lambda seen: all(seen.count("pfc_tx", node) for node in (lab.node1, lab.node2)))
        alone = flows.carry(100)
        paused = lab.start("capture", "-w", tmp_path / "pause.pcapng", "--count", 2,
                           "--filter", "ether proto 0x8808")
        paused.wait()
        lab.cli("ecn", "set", "node3", *ECN)
        lab.start("capture", "-w", tmp_path / "cnp.pcapng", "--count", 1, "--filter", "udp[8] = 0x81").wait()
        flows.carry(20)
        with_ecn = flows.carry(100)
    ports = lab.cli("stats")

    assert sum(port["drops"] for port in ports) == receiver["out_of_sequence"] == 0
    assert alone.count("ecn_marked") == 0
    assert 0 < receiver["np_cnp_sent"] <= receiver["np_ecn_marked_roce_packets"] <= ports[2]["ecn_marked"]
    assert 0 < sum(sender["rp_cnp_handled"] for sender in senders) <= receiver["np_cnp_sent"]
    for node, sender in zip(lab.nodes, senders):
        assert 0 < alone.count("pfc_tx", node, 3) <= sender["rx_prio3_pause"] <= ports[node.port]["pfc_tx"]
        assert sender["rx_prio3_pause_duration"] > 0 and sender["rx_prio0_pause"] == 0
        assert node.run("dcb -j -s pfc show dev eth1").json()["indications"][3] >= sender["rx_prio3_pause"]
    pauses = [window.count("pfc_tx") / window.count("tx_bytes") for window in (alone, with_ecn)]
    assert pauses[0] >= 10 * pauses[1] and with_ecn.count("ecn_marked") > 0

    assert set(tshark(tmp_path / "pause.pcapng", "macc", "macc.opcode", "macc.cbfc.enbv")) == {
        ("0x0101", "0x0008")}
    assert tshark(tmp_path / "cnp.pcapng", "infiniband", "ip.src", "ip.dsfield.dscp", "frame.len") == [
        (lab.node3.address, "48", "74")]


def test_a_host_that_ignores_pauses_overruns_the_headroom(lab):
    enable_pfc(lab, 3)
    lab.node1.run("mlnx_qos -i eth1 --pfc 0,0,0,0,0,0,0,0")
    lab.cli("stats", "--clear")
    with incast(lab) as flows:
        ports = flows.watch(lambda seen: seen.count("drops")).after
    assert [port["drop_reasons"]["headroom_full"] > 0 for port in ports[:3]] == [True, False, False]


def test_dcqcn_can_be_turned_off_for_a_priority(lab):
    enable_pfc(lab, 3)
    lab.cli("ecn", "set", "node3", *ECN)
    lab.node1.run("echo 0 > /sys/class/net/eth1/ecn/roce_rp/enable/3")
    with counting(lab.node1) as (deaf,), incast(lab) as flows:
        flows.watch(lambda seen: seen.count("tx_packets", lab.node1, 6) > 10)
    assert deaf["rp_cnp_ignored"] > 0 and deaf["rp_cnp_handled"] == 0


@pytest.mark.parametrize("place", ["switch", "adapter"])
def test_ets_shares_a_port_by_weight(lab, place):
    """A process that is off the CPU for long upsets the shares for a while, even on so slow a line."""
    enable_pfc(lab, 1, 3)
    if place == "switch":
        lab.cli("port", "set-rate", "node3", "20M")
        lab.cli("ets", "set", "node3", "--weights", WEIGHTS)
    else:
        lab.cli("port", "set-rate", "node1", "20M")
        lab.node1.run(f"mlnx_qos -i eth1 --tcbw {WEIGHTS}")

    def shares_hold():
        window = flows.carry(1.5)
        heavy, light = (window.count("tx_bytes", lab.node3, priority) for priority in (3, 1))
        print(f"priority 3 had {heavy} bytes, and priority 1 had {light}")
        return heavy == pytest.approx(light * 70 / 25, rel=0.05)

    other = lab.node2 if place == "switch" else lab.node1
    with Flows(lab, (lab.node1, lab.node3, 3), (other, lab.node3, 1), options=LONG_TIMEOUT) as flows:
        wait_until(shares_hold, "a stretch in which the shares are those of the weights")


def test_a_rate_limit_holds_back_its_own_class_only(lab):
    lab.node1.run("mlnx_qos -i eth1 --ratelimit 0,0,0,0.02,0,0,0,0")
    with Flows(lab, (lab.node1, lab.node3, 3), (lab.node1, lab.node2, 1), options=LONG_TIMEOUT) as flows:
        window = flows.watch(lambda seen: seen.count("rx_bytes", lab.node1, 3) > 2e6)
    assert keeps_to(20, window, "rx", lab.node1, 3)
    assert window.count("rx_bytes", lab.node1, 1) > 2 * window.count("rx_bytes", lab.node1, 3)
