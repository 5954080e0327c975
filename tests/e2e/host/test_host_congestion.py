"""The switch's rates, PFC and ECN act on host nodes, which follow their ports' settings."""
from congestion import ECN, Flows


def test_an_incast_loses_frames_until_pfc_is_on_and_is_then_marked(new_host_lab):
    lab = new_host_lab(nodes=3, rate="1G")

    def incast(enough):
        with Flows(lab, (lab.node1, lab.node3, 3), (lab.node2, lab.node3, 3)) as flows:
            return flows.watch(enough)

    assert incast(lambda seen: seen.count("drops")).count("pfc_tx") == 0
    lab.cli("pfc", "enable", "all", "--priorities", "3")
    assert incast(lambda seen: seen.count("pfc_tx") > 100).count("drops") == 0
    lab.cli("ecn", "set", "all", *ECN)
    cnp_priority = 6
    marked = incast(lambda seen: seen.count("rx_packets", lab.node3, cnp_priority) > 10)
    assert marked.count("ecn_marked") > 0 and marked.count("drops") == 0
