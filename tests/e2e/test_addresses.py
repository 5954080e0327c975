"""GIDs, VLANs, neighbours and loopback: how RDMA traffic follows a node's network settings."""
import contextlib
import ipaddress
import re
import shutil

import pytest

from harness import BIN, Job, wait_until
from harness.jobs import copy_programs
from harness.tshark import tshark
from verbs_cases import case_command, counters, growth, read_files, run_case


@pytest.fixture(params=["vm", "host"])
def lab(request, shared_lab, host_labs):
    """Host nodes have such settings in the isolated tier."""
    return shared_lab() if request.param == "vm" else host_labs("isolated")


def gid_table(node):
    """Maps each GID, as the IP address that it stands for, to its index."""
    gids = {ipaddress.ip_address(text): int(index) for index, text in read_files(node, "gids/*").items()}
    return {str(gid.ipv4_mapped or gid): index for gid, index in gids.items() if not gid.is_unspecified}


@contextlib.contextmanager
def on_both_nodes(lab, command, undo):
    """In the commands, {k} is the node's number."""
    for k, node in enumerate(lab.nodes, 1):
        node.run(command.format(k=k))
    yield
    for k, node in enumerate(lab.nodes, 1):
        node.run(undo.format(k=k))


def extra_address(lab, address):
    return on_both_nodes(lab, f"ip address add {address} dev eth1", f"ip address del {address} dev eth1")


def await_gid(node, address):
    return wait_until(lambda: address in (table := gid_table(node)) and table, f"the GID {address}")[address]


def run_between(lab, name, addresses):
    """Runs a case between two GIDs. Its TCP connection keeps to the nodes' usual addresses."""
    server, client = (case_command(lab, name, HICAIN_GID_INDEX=await_gid(node, address))
                      for node, address in zip(lab.nodes, addresses))
    lab.pair(server, client + [lab.node1.address], bytes=8192)


def test_gid_table_follows_addresses_and_every_gid_works(lab):
    usual = [gid_table(node) for node in lab.nodes]
    with extra_address(lab, "10.0.1.{k}/24"), extra_address(lab, "fd00::{k}/64"):
        for k, node in enumerate(lab.nodes, 1):
            await_gid(node, f"fd00::{k}")
            assert gid_table(node).keys() - usual[k - 1].keys() == {f"10.0.1.{k}", f"fd00::{k}"}
        pairs = list(zip(*(sorted(gid_table(node)) for node in lab.nodes)))
        assert len(pairs) == 4
        for addresses in pairs:
            run_between(lab, "bulk", addresses)
            run_between(lab, "datagram_and_answer", addresses)
    wait_until(lambda: [gid_table(node) for node in lab.nodes] == usual, "the GIDs to go")


def test_datagram_to_an_unknown_neighbour_carries_its_mac(lab, tmp_path):
    macs = [node.run("cat /sys/class/net/eth1/address").stdout.strip() for node in lab.nodes]
    with extra_address(lab, "10.0.2.{k}/24"), lab.capture(tmp_path / "ud.pcapng") as capture:
        assert lab.node2.run("ip neighbour show 10.0.2.1").stdout == ""
        run_between(lab, "datagram_and_answer", ["10.0.2.1", "10.0.2.2"])
    assert set(tshark(capture, "infiniband", "ip.dst", "eth.dst")) == {
        ("10.0.2.1", macs[0]), ("10.0.2.2", macs[1])}


def test_rping_over_a_vlan(lab, tmp_path):
    if "Unknown device type" in lab.node1.run("ip link add link lo type vlan id 1", check=False).stderr:
        pytest.skip("this machine's kernel has no VLANs; the next test borrows a guest's")
    add = "ip link add eth1.100 link eth1 up type vlan id 100 && ip address add 10.0.100.{k}/24 dev eth1.100"
    with on_both_nodes(lab, add, "ip link del eth1.100"), lab.capture(tmp_path / "vlan.pcapng") as capture:
        for k, node in enumerate(lab.nodes, 1):
            index = await_gid(node, f"10.0.100.{k}")
            assert read_files(node, "gid_attrs/ndevs/*")[str(index)] == "eth1.100"
        lab.pair("rping -s -V -C 10 -a 10.0.100.1", "rping -c -V -C 10 -a 10.0.100.1", packets=60)
    assert set(tshark(capture, "infiniband", "vlan.id", "ip.src")) == {
        ("100", "10.0.100.1"), ("100", "10.0.100.2")}


def test_host_nodes_on_a_machine_with_vlans_and_an_rdma_device(shared_lab, tmp_path):
    """The machine is node2 of a lab of VMs, which runs a copy of our programs."""
    copy_programs(tmp_path)
    for path in re.findall(r"=> (/\S+)", Job(["ldd", BIN / "hicain", BIN / "hicain-vswitchd"]).wait().stdout):
        # The guest has newer ones of these.
        if not re.search(r"/lib(c|m|gcc_s|stdc\+\+|systemd|cap|lzma|zstd)\.so", path):
            shutil.copy(path, tmp_path / "lib")
    script = """set -e
        for k in 1 2; do hicain exec node$k -- sh -c "ip link add eth1.100 link eth1 up type vlan id 100
            ip address add 10.0.100.$k/24 dev eth1.100"; done
        hicain capture node1 -w vlan.pcapng 2>capture.log & capture=$!
        until grep -q Capturing capture.log; do sleep 0.1; done
        rping -s -V -C 10 -a 10.0.100.1 >/dev/null & hicain-agent await-listener 7174
        hicain exec node2 -- rping -c -V -C 10 -a 10.0.100.1 >/dev/null
        kill $capture; wait
        cat /sys/class/infiniband/hicain_ib0/ports/1/gid_attrs/ndevs/* | sort -u; ibv_devices | tail -n +3"""
    outer = """modprobe -a tun 8021q && cp -a bin lib /opt && export PATH=/opt/bin:$PATH &&
        LD_LIBRARY_PATH=/opt/lib hicain run --tier isolated -- bash -c "$0" && rm -r /opt/bin /opt/lib"""
    job = shared_lab().node2.run(["sh", "-c", outer, script], cwd=tmp_path)
    assert job.stdout.split() == ["eth1", "eth1.100", "hicain_ib0", "0248434149000001"]
    assert set(tshark(tmp_path / "vlan.pcapng", "infiniband", "vlan.id", "ip.src")) == {
        ("100", "10.0.100.1"), ("100", "10.0.100.2")}


@pytest.mark.parametrize("through_rdma_cm", [False, True])
def test_a_node_talks_to_itself(lab, through_rdma_cm):
    node = lab.node1
    before, (_, bytes_before) = counters(node), lab.traffic()
    if through_rdma_cm:
        rping = f"rping -V -C 10 -S 60000 -a {node.address}"
        lab.pair(f"{rping} -s", f"{rping} -c", server=node, client=node)
    else:
        run_case(lab, "bulk", server=node, client=node)
        run_case(lab, "datagram_and_answer", server=node, client=node)
    assert growth(node, before)["rx_read_requests"] >= 1
    assert lab.traffic()[1] - bytes_before < 4096, "the traffic left the adapter"
