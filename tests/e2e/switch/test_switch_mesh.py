"""Ethernet fabrics with loops: equal paths, floods, and cables that are pulled."""
from harness.jobs import wait_until
from switch_rig import BROADCAST, frame, udp_frame

FLOWS = range(50000, 50064)


def stations(switch, *nodes):
    """Each has been heard by the others. Node K has the address of port K."""
    plugged = [switch.plug_node(node) for node in nodes]
    for node, sender in zip(nodes, plugged):
        sender.send(frame(BROADCAST, node))
        assert all(other.receive() == frame(BROADCAST, node) for other in plugged if other is not sender)
    switch.assert_idle()
    switch.cli("stats", "--clear")
    return plugged


def cross(switch, sender, receiver):
    """Sends five frames of each flow from node1 to node2, and returns how many went by each spine."""
    flows = {flow: [udp_frame(2, 1, serial, source_port=flow) for serial in range(5)] for flow in FLOWS}
    sender.send(*(frames[serial] for serial in range(5) for frames in flows.values()))
    received = [receiver.receive() for _ in range(5 * len(FLOWS))]
    for frames in flows.values():
        assert [each for each in received if each in frames] == frames
    return [port["tx_packets"] for port in switch.json("stats", "leaf1", "--clear")[1:]]


def test_flows_spread_over_the_spines_and_leave_one_that_is_cut_off(fabric):
    switch = fabric("nodes: 2\nleaf-spine: {leaves: 2, spines: 4}")
    first, second = stations(switch, 1, 2)
    spread = cross(switch, first, second)
    assert all(count % 5 == 0 and 30 <= count <= 140 for count in spread), spread
    table = switch.cli("fdb", "show", "--switch", "leaf1").stdout.splitlines()
    assert [row.split()[::2] for row in table[1:]] == [["02:00:00:00:00:01", "leaf1:0"],
                                                       ["02:00:00:00:00:02", "leaf1:1,2,3,4"]]

    switch.cli("port", "down", "leaf1:1")
    switch.cli("port", "down", "spine3:1")  # Its cable to the other leaf.
    assert [count > 0 for count in cross(switch, first, second)] == [False, True, False, True]
    first.send(frame(BROADCAST, 1))
    assert second.receive() == frame(BROADCAST, 1)

    switch.cli("port", "up", "leaf1:1")
    switch.cli("port", "up", "spine3:1")
    switch.cli("stats", "--clear")
    assert cross(switch, first, second) == spread


def test_a_broadcast_in_a_fat_tree_arrives_once_and_then_all_is_quiet(fabric):
    switch = fabric("fat-tree: 4\nrate: 1G\ndelay: 1us")
    first, *others = stations(switch, 1, 2, 3, 16)
    first.send(frame(BROADCAST, 1, serial=1), frame(BROADCAST, 1, serial=2))
    assert [other.receive_until(frame(BROADCAST, 1, serial=2)) for other in others] == [
        [frame(BROADCAST, 1, serial=1)]] * 3
    switch.assert_idle()
    # Each crossed the 19 cables of a tree of 20 switches, and went out to three nodes.
    assert sum(port["tx_packets"] for port in switch.json("stats")) == 2 * (19 + 3)


def test_the_manager_routes_an_infiniband_fat_tree(fabric):
    switch = fabric("fat-tree: 4\nlink: infiniband\nrate: 100G")
    wait_until(lambda: switch.json("sm", "status")["settled"], "the manager")
    assert len(switch.json("lft", "show")) == 20 * 20


def test_a_line_holds_for_both_ends_of_a_cable_and_pfc_for_one(fabric):
    switch = fabric("leaf-spine: {leaves: 2, spines: 1}")
    switch.cli("port", "set-rate", "spine1", "40G")
    switch.cli("port", "set-delay", "leaf2:2", "5us")
    uplinks = [port for port in switch.json("port", "list") if port["port"] == 2]
    assert [(port["rate"], port["delay_ns"]) for port in uplinks] == [(40e9, 0), (40e9, 5000)]
    assert switch.json("port", "show", "spine1:1")["delay_ns"] == 5000
    assert "spine1:0, at the other end" in switch.cli("pfc", "enable", "leaf1:2", "--priorities", 3).stderr
