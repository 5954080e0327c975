"""Stock tools on host nodes, with the distribution's rdma-core and with conda-forge's."""
import itertools
import json

import pytest

from harness.traffic import MTU, perftest, port_options
from pyverbs_suite import run_suite
from verbs_cases import counters, growth

slow = pytest.mark.slow
MESSAGES, SIZE = 100, 1000
LEAST_PASSES = 95
TWO_CARDS = """
version: 1
nodes:
  node1-2: {adapters: [{ports: 2}, {ports: 2}]}
"""


@pytest.fixture(params=[("roce", "distribution"), ("infiniband", "conda"),
                        pytest.param(("roce", "conda"), marks=slow),
                        pytest.param(("infiniband", "distribution"), marks=slow)], ids="-".join)
def lab(request, host_labs):
    link, rdma_core = request.param
    return host_labs(link=link, **({"rdma_core": rdma_core} if rdma_core == "conda" else {}))


def test_tools_agree_about_the_device(lab):
    layer, lid = {"roce": ("Ethernet", 0), "infiniband": ("InfiniBand", 2)}[lab.link]
    info = " ".join(lab.node2.run("ibv_devinfo -v").stdout.split())
    for fact in ("hca_id: hicain_ib0", "node_guid: 0248:4341:4900:0002", "vendor_id: 0x1ed5", "PORT_ACTIVE",
                 "active_mtu: 4096", f"port_lid: {lid} ", f"link_layer: {layer}"):
        assert fact in info
    assert ("::ffff:10.0.0.2, RoCE v2" in info) == (lab.link == "roce")
    status = lab.node2.run("ibstat").stdout
    for fact in "State: Active", "Rate: 100", f"Base lid: {lid}", f"Link layer: {layer}":
        assert fact in status
    link, = json.loads(lab.node2.run("rdma --json link").stdout)
    assert (link["ifname"], link["state"], link.get("lid", 0)) == ("hicain_ib0", "ACTIVE", lid)


@pytest.mark.parametrize("options", ["rc", "rc --new_send -e", "ud", "srq", pytest.param("uc", marks=slow)])
def test_pingpong(lab, options):
    kind, _, more = options.partition(" ")
    command = f"ibv_{kind}_pingpong {port_options('-g')} -n {MESSAGES} -s {SIZE} --chk {more}"
    server, client = lab.pair(command, packets=2 * MESSAGES, bytes=2 * MESSAGES * SIZE)
    assert f"{MESSAGES} iters in" in client.stdout
    assert "invalid data" not in server.output


def perftest_runs():
    quick = {"ib_send_bw -c UD", "ib_write_bw -c RC", "ib_read_lat -c RC"}
    for verb, transports in {"send": "RC UC UD", "write": "RC UC", "read": "RC", "atomic": "RC"}.items():
        for measure, transport in itertools.product(("bw", "lat"), transports.split()):
            name = f"ib_{verb}_{measure} -c {transport}"
            yield pytest.param(name, marks=[] if name in quick else slow)


@pytest.mark.parametrize("name", perftest_runs())
def test_perftest(lab, name):
    program, options = name.split(" ", 1)
    size = 8 if "atomic" in name else 2 if "_lat" in name else MTU if "UD" in name else 65536
    perftest(lab, program, options, [size], MESSAGES, by_gid=lab.link == "roce")


def test_middleware_finds_the_pci_function(host_labs):
    script = """import glob, os
device, = glob.glob("/sys/class/infiniband/*")
function = os.path.realpath(device + "/device")
print(os.path.basename(function), open(function + "/vendor").read(), *os.listdir("/dev/infiniband"))"""
    address, vendor, *files = host_labs().node1.run(["/usr/bin/python3", "-c", script]).stdout.split()
    assert (address, vendor) == ("00ca:00:01.0", "0x1ed5")
    assert sorted(files) == ["issm0", "rdma_cm", "umad0", "uverbs0"]


def test_netlink_is_read_as_ucx_reads_it(host_labs):
    script = """import socket, struct
NETLINK_RDMA, NLDEV_GET, DUMP = 20, 5 << 10 | 1, 0x301
link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA)
link.send(struct.pack("IHHII", 16, NLDEV_GET, DUMP, 1, 0))
size = link.recv_into(bytearray(1), 1, socket.MSG_PEEK | socket.MSG_TRUNC)
print(link.recv(size))"""
    assert "hicain_ib0" in host_labs().node1.run(["/usr/bin/python3", "-c", script]).stdout


def test_the_second_port_of_a_second_adapter(new_host_lab):
    lab = new_host_lab(file=TWO_CARDS)
    assert len(json.loads(lab.node1.run("rdma --json link").stdout)) == 4
    lab.pair(f"ibv_rc_pingpong -d hicain_ib1 -i 2 -g 1 -n {MESSAGES} -s {SIZE}", bytes=2 * MESSAGES * SIZE)
    assert lab.cli("stats", lab.node1.ports[3]["port_name"])["tx_bytes"] > MESSAGES * SIZE


@pytest.mark.parametrize("tier, link", [("isolated", "roce"), pytest.param("plain", "roce", marks=slow),
                                        pytest.param("isolated", "infiniband", marks=slow),
                                        pytest.param("plain", "infiniband", marks=slow)])
def test_rdma_core_suite(host_labs, tier, link):
    lab = host_labs(tier, link)
    before = counters(lab.node1)
    results = run_suite(lab)
    assert len(results["passed"]) >= LEAST_PASSES
    assert growth(lab.node1, before)["rx_atomic_requests"] > 0
