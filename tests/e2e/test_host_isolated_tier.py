"""IP on host nodes that have namespaces. test_addresses.py has their GIDs and VLANs."""
import hashlib
import random

import pytest

from harness import wait_until
from harness.traffic import rping
from harness.tshark import tshark

RECEIVE = """import hashlib, socket
connection, _ = socket.create_server(("", 5000)).accept()
print(hashlib.sha256(connection.makefile("rb").read()).hexdigest())"""


@pytest.fixture(params=["roce", "infiniband"])
def lab(request, host_labs):
    return host_labs("isolated", request.param)


def test_ping_and_tcp_cross_the_switch(lab, tmp_path):
    with lab.capture(tmp_path / "ping.pcapng", "node1") as capture:
        lab.node2.run(["ping", "-c1", "-s5000", "node1"])
    seen = set(tshark(capture, "icmp", "ip.src", "icmp.type", "infiniband.bth.opcode"))
    ud_send = "100" if lab.link == "infiniband" else ""
    assert seen == {("10.0.0.2", "8", ud_send), ("10.0.0.1", "0", ud_send)}

    data = random.Random(1).randbytes(20_000_000)
    with lab.carries(bytes=len(data)):
        server = lab.node1.serve(["/usr/bin/python3", "-Sc", RECEIVE], port=5000)
        lab.node2.run("cat >/dev/tcp/node1/5000", input=data)
        assert server.wait().stdout.strip() == hashlib.sha256(data).hexdigest()


def test_a_node_has_its_own_sysfs_and_no_route_out(lab):
    interface = lab.node1.ports[0]["interface"]
    job = lab.node1.run("HICAIN_OUTSIDE=1 sh -c 'ls /sys/class/net; cat /sys/class/infiniband/*/node_guid'")
    assert set(job.stdout.split()) >= {"lo", interface, "0248:4341:4900:0001"}
    assert lab.node1.run("ip -4 route").stdout.split()[::2] == [
        "10.0.0.0/24", interface, "kernel", "link", "10.0.0.1"]


def test_the_interface_follows_the_link(lab):
    carrier = f"cat /sys/class/net/{lab.node1.ports[0]['interface']}/carrier"
    lab.cli("port", "down", "node1")
    wait_until(lambda: lab.node1.run(carrier).stdout == "0\n", "the carrier to go")
    lab.cli("port", "up", "node1")
    lab.node1.await_port(peer=lab.node2)


def test_the_port_follows_the_interface(host_labs):
    node = host_labs("isolated").node1
    node.run("ip link set eth1 mtu 1500")
    wait_until(lambda: "active_mtu:\t\t1024" in node.run(["ibv_devinfo"]).stdout, "the RDMA MTU to follow")
    node.run("ip link set eth1 mtu 9000 down")
    node.await_state("state", "DOWN")
    node.run("ip link set eth1 up")
    node.await_port(peer=node.lab.node2)


@pytest.mark.parametrize("tier", ["plain", "isolated"])
def test_addresses_move_with_the_link_layer(new_host_lab, tier):
    lab = new_host_lab(tier=tier)
    for layer, interface in ("InfiniBand", "ib0"), ("Ethernet", "eth1"):
        lab.set_link_layer(layer)
        assert lab.node1.run(f"cat /sys/class/net/{interface}/operstate").stdout == "up\n"
        rping(lab, lab.node1, lab.node2)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["roce", "infiniband"])
def test_a_host_node_and_a_vm_share_ip_and_rdma(host_labs, link):
    lab = host_labs("isolated", link, file="nodes: {node1: {kind: host}, node2: {kind: vm}}")
    assert [node["kind"] for node in lab.cli("status")["nodes"]] == ["host", "vm"]
    command = "ibv_rc_pingpong -g $HICAIN_GID_INDEX -n 20 -c"
    for server, client in lab.nodes, reversed(lab.nodes):
        client.run(["ping", "-c1", "-s5000", server.name])
        lab.pair(command, server=server, client=client, bytes=2 * 20 * 4096)
