"""Stock programs that use rdma_cm and umad, between host nodes."""
import pytest

from harness import PROJECT, Job, wait_until
from harness.traffic import faults, perftest, rping
from harness.tshark import tshark

slow = pytest.mark.slow
MESSAGES, SIZE = 50, 1000
REQ, REJ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP = 0x10, *range(0x12, 0x19)
CM = "infiniband.mad.mgmtclass == 7"


@pytest.fixture(params=[
    pytest.param((tier, link, rdma_core), id=f"{tier}-{link}-{rdma_core}",
                 marks=[] if (tier == "plain") == (rdma_core == "distribution") else [slow])
    for tier in ("plain", "isolated") for link in ("roce", "infiniband")
    for rdma_core in ("distribution", "conda")])
def any_lab(request, host_labs):
    tier, link, rdma_core = request.param
    return host_labs(tier, link, **({"rdma_core": "conda"} if rdma_core == "conda" else {}))


@pytest.fixture(params=["roce", "infiniband"])
def lab(request, host_labs):
    return host_labs("plain", request.param)


def exchange(lab, program, connections=4, **options):
    command = f"{program} -c {connections} -C {MESSAGES} -S {SIZE}"
    for job in lab.pair(command, f"{command} -s {lab.node1.address}", bytes=2 * connections * MESSAGES * SIZE,
                        **options):
        assert "data transfers complete" in job.stdout and "return status 0" in job.stdout


def multicast(lab, options=""):
    command = f"stdbuf -oL mckey -m 239.1.2.3 -C {MESSAGES} -S {SIZE} {options} -b"
    with lab.carries(MESSAGES, MESSAGES * SIZE):
        receiver = lab.node1.start(f"{command} {lab.node1.address}").wait_for("mckey: joined")
        # The sender leaves without waiting for its sends to complete, so one run may deliver only some.
        wait_until(lambda: lab.node2.run(f"{command} {lab.node2.address} -s") and receiver.ends_within(1),
                   "the receiver to have all its messages")
    assert "data transfers complete" in receiver.wait().stdout


def test_the_examples_of_librdmacm(any_lab):
    lab = any_lab
    rping(lab, lab.node1, lab.node2)
    exchange(lab, "ucmatose -m")  # It moves its identifiers to another channel.
    exchange(lab, "udaddy")
    for job in lab.pair("rdma_server", f"rdma_client -s {lab.node1.address}", port=7471, packets=7):
        assert "end 0" in job.stdout


def test_mckey(lab):
    """It waits three seconds for the switches, so the other libraries and tiers are left to the next test."""
    multicast(lab)


@slow
def test_mckey_everywhere(any_lab):
    multicast(any_lab)
    if any_lab.link == "infiniband":
        multicast(any_lab, "-p 0x0002")  # The port space of IPoIB.


@pytest.mark.parametrize("program, options", [
    ("ib_write_bw", "-q 2"), pytest.param("ib_read_bw", "", marks=slow),
    pytest.param("ib_send_bw", "", marks=slow), pytest.param("ib_send_bw", "-c UD", marks=slow)])
def test_perftest(lab, program, options):
    perftest(lab, program, f"-R -s 1024 {options}", [1024], 100, queue_pairs=2 if "-q" in options else 1,
             by_gid=False)


def test_gids_serve_as_addresses_on_infiniband(host_labs):
    lab = host_labs("plain", "infiniband")
    gid = lab.node1.port_file("gids/0")
    command = f"ucmatose -f gid -P ib -C {MESSAGES} -S {SIZE}"
    for job in lab.pair(f"{command} -b {gid}", f"{command} -s {gid}", bytes=2 * MESSAGES * SIZE):
        assert "return status 0" in job.stdout


def test_rsockets(lab):
    command = "rstream -T verify -S 70001 -C 10 -I 4"
    for job in lab.pair(command, f"{command} -s {lab.node1.address}", bytes=2 * 70001 * 10 * 4):
        assert "custom" in job.stdout and "verification failed" not in job.output


@pytest.mark.parametrize("address", ["10.0.0.1", "127.0.0.1"])
def test_a_node_connects_to_itself(lab, address):
    _, before = lab.traffic()
    _, client = lab.pair("rping -s -C 5 -S 60000 -V -a 0.0.0.0", f"rping -c -C 5 -S 60000 -V -v -a {address}",
                         server=lab.node1, client=lab.node1)
    assert client.stdout.count("ping data: rdma-ping-") == 5
    assert lab.traffic()[1] - before < 4096, "the traffic left the adapter"


@pytest.mark.parametrize("address, complaint", [
    ("10.0.0.1", "RDMA_CM_EVENT_REJECTED, error 8"), ("192.0.2.1", "Network is unreachable"),
    pytest.param("10.0.0.99", "RDMA_CM_EVENT_ADDR_ERROR, error -110", marks=slow)])
def test_a_client_learns_why_it_cannot_connect(lab, address, complaint):
    assert complaint in lab.node2.run(f"rping -c -C 1 -a {address}", check=False).stderr


@pytest.mark.parametrize("victim", ["server", "client"])
def test_the_peer_of_a_killed_process_is_disconnected(lab, victim):
    command = f"echo $$; exec stdbuf -oL rping -a {lab.node1.address}"
    server = lab.node1.serve(f"{command} -s")
    client = lab.node2.start(f"{command} -c -v").wait_for("ping data")
    killed, survivor = (server, client) if victim == "server" else (client, server)
    (lab.node1 if victim == "server" else lab.node2).run(f"kill -KILL {killed.stdout.split()[0]}")
    survivor.wait_for("DISCONNECT EVENT").stop()
    rping(lab, lab.node1, lab.node2)


def test_tshark_reads_the_packets(lab, tmp_path):
    with lab.capture(tmp_path / "cm.pcapng") as capture:
        lab.node2.run("rping -c -C 1 -a 10.0.0.1", check=False)
        exchange(lab, "ucmatose", connections=1)
        exchange(lab, "udaddy", connections=1)
    fields = ["_ws.malformed", "infiniband.mad.attributeid", "infiniband.cm.req.serviceid.dport",
              "infiniband.cm.req.ip_cm.sip4", "infiniband.cm.req.ip_cm.dip4", "infiniband.cm.req.localqpn",
              "infiniband.cm.rep.localqpn", "infiniband.cm.req.startpsn", "infiniband.cm.rej.reason"]
    rows = tshark(capture, f"{CM} || _ws.malformed", *fields)
    assert not [row for row in rows if row[0]]
    assert [int(row[1], 16) for row in rows] == [REQ, REJ, REQ, REP, RTU, DREQ, DREP, SIDR_REQ, SIDR_REP]
    rejection, request, reply = rows[1:4]
    assert int(rejection[8], 16) == 8
    assert (int(request[2], 16), *request[3:5]) == (7471, "10.0.0.2", "10.0.0.1")
    sends = tshark(capture, "infiniband.bth.opcode == 4", "infiniband.bth.destqp", "infiniband.bth.psn")
    assert (int(sends[0][0], 16), int(sends[0][1])) == (int(request[5], 16), int(request[7], 16))
    assert {int(qpn, 16) for qpn, _ in sends} == {int(request[5], 16), int(reply[6], 16)}


@pytest.mark.parametrize("chances", [
    pytest.param({"duplicate": "30%", "reorder": "30%"}, id="repeated"),
    pytest.param({"drop": "5%"}, id="lost", marks=slow)])
def test_connections_survive_a_bad_cable(lab, tmp_path, chances):
    """A lost message is sent again after four seconds, as Linux would."""
    connections = 20
    with faults(lab.node2, **chances), lab.capture(tmp_path / "cm.pcapng") as capture:
        exchange(lab, "ucmatose", connections)
    if "drop" in chances:
        sent = tshark(capture, CM, "infiniband.mad.attributeid", "infiniband.mad.transactionid")
        assert len(set(sent)) < len(sent), "no message was sent again"


def test_our_examples(lab, tmp_path):
    name = "roce_send_recv" if lab.link == "roce" else "ib_send_recv"
    program, examples = tmp_path / name, PROJECT / "examples"
    Job(["cc", "-o", program, examples / f"{name}.c", examples / "conversation.c", "-libverbs"]).wait()
    if lab.link == "roce":
        server, client = lab.pair([program], packets=4)
    else:
        server = lab.node1.start([program]).wait_for("Waiting for a client")
        with lab.carries(packets=10):
            client = lab.node2.run([program, lab.node1.lid])
    assert "Received: Hello from the client" in server.wait().stdout
    assert "Received: Hello from the server" in client.stdout
