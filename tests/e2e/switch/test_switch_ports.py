"""Frames through port sockets, stream sockets and taps."""
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.jobs import BIN
from switch_rig import BROADCAST, LARGEST_FRAME, checksummed, frame, in_namespaces, ipv4_frame, mac, refused

each_medium = pytest.mark.parametrize("medium", ["frames", "stream"])


@each_medium
def test_frames_cross_unchanged_and_reach_only_their_destination(switch, medium):
    first, second, third = switch.stations(medium, "frames", medium)
    for sender, receiver, ends in (first, second, (1, 0)), (second, first, (0, 1)):
        for size in 14, 60, 1514, LARGEST_FRAME:
            sender.send(frame(*ends, size))
            assert receiver.receive() == frame(*ends, size)
    first.send(frame(BROADCAST, 0, 9018, vlan=7))
    assert second.receive() == third.receive() == frame(BROADCAST, 0, 9018, vlan=7)


@each_medium
def test_a_full_receiver_pushes_back_and_nothing_is_lost(switch, medium):
    first, second = switch.stations(medium, medium)
    frames = [frame(1, 0, 9000, serial) for serial in range(1000)]
    with ThreadPoolExecutor() as threads:
        threads.submit(first.send, *frames)
        switch.wait_for_count(1, "tx_waits", 1)
        for expected in frames:
            assert second.receive() == expected
    assert switch.drops(1) == {}


def test_a_receiver_that_never_reads_holds_up_only_its_own_frames(switch):
    first, _, third = switch.stations("frames", "frames", "frames")
    first.send(*[frame(1, 0, 9000)] * 500, frame(2, 0))
    assert third.receive() == frame(2, 0)
    assert switch.drops(1) == {"receiver_stalled": 500 - switch.json("stats", 1)["tx_packets"]}


@each_medium
def test_malformed_frames_are_counted_and_dropped(switch, medium):
    first, second = switch.stations(medium, "frames")
    first.send(b"", b"x", frame(1, 0, 13), frame(1, 0, 17, vlan=5), frame(1, 0, LARGEST_FRAME + 1),
               frame(1, 0, 65000), frame(1, BROADCAST), frame(0, 0), frame(1, 0))
    assert second.receive() == frame(1, 0)
    assert switch.drops(0) == {"runt": 4, "oversize": 2, "bad_source": 1, "same_port": 1}
    assert switch.json("stats", 0)["drops"] == 8


def test_a_stream_that_breaks_its_framing_is_hung_up_on(switch):
    first = switch.plug(0, "stream")
    first.socket.sendall(b"GET / HTTP/1.1\r\n")
    assert first.receive() == b""
    assert switch.json("stats", 0)["link_errors"] == 1
    assert "impossible length" in switch.daemon.stderr
    switch.plug(0)


def test_a_port_refuses_a_second_client(switch):
    first, second = switch.stations()
    assert switch.connect("port_0.stream").recv(1) == b""
    assert switch.json("stats", 0)["refused_clients"] == 1
    second.send(frame(0, 1))
    assert first.receive() == frame(0, 1)


def test_clients_that_send_and_leave_at_once_are_all_heard(switch):
    second = switch.plug(1)
    for serial in range(50):
        with switch.connect("port_0.sock", socket.SOCK_SEQPACKET) as brief:
            brief.send(frame(1, 0, serial=serial))
    assert [second.receive() for _ in range(50)] == [frame(1, 0, serial=serial) for serial in range(50)]


def test_an_idle_switch_never_wakes(switch):
    switch.stations("frames", "stream")
    switch.assert_idle()


@pytest.fixture
def in_network(switch):
    """Starts commands in a network namespace of this test's own."""
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("/dev/net/tun is not accessible")
    holder = switch.spawn(*in_namespaces("--net"), "sh", "-c", "echo ready; exec sleep 600").wait_for("ready")
    enter = ["nsenter", "--target", holder.process.pid, "--user", "--net", "--preserve-credentials"]
    return lambda *words: switch.spawn(*enter, *words)


def attach(in_network, port, name):
    return in_network(BIN / "hicain-cli", "port", "attach", port, "--tap", name)


def test_linux_answers_a_jumbo_ping_through_a_tap(switch, in_network):
    station = switch.plug(0)
    attach(in_network, 1, "lab0").wait()
    assert switch.json("port", "show", 1)["tap"] == "lab0"
    for command in ("link set lab0 address 02:00:00:00:00:01", "address add 10.0.0.2/24 dev lab0",
                    "neighbour add 10.0.0.1 lladdr 02:00:00:00:00:00 dev lab0"):
        in_network("ip", *command.split()).wait()

    payload = os.urandom(9000 - 28)
    echo_request = checksummed(struct.pack("!BBHI", 8, 0, 0, 1) + payload, 2)
    station.send(ipv4_frame(mac(1), mac(0), socket.IPPROTO_ICMP, echo_request))
    reply = next(data for data in iter(station.receive, b"") if data.startswith(mac(0)))
    assert reply[34] == 0 and reply[42:] == payload

    switch.cli("port", "detach", 1)
    refused(in_network("ip", "link", "show", "lab0"), "does not exist")


def test_a_tap_that_is_deleted_frees_its_port(switch, in_network):
    in_network("ip", "tuntap", "add", "lab0", "mode", "tap").wait()
    assert "The tap is down" in attach(in_network, 1, "lab0").wait().stderr
    switch.plug(0).send(frame(BROADCAST, 0))
    switch.wait_for_count(1, "drops", 1)
    in_network("ip", "link", "delete", "lab0").wait()
    switch.wait_for_client(1, "none")


def test_a_tap_that_cannot_be_attached_is_explained(switch, in_network):
    attach(in_network, 1, "lab0").wait()
    refused(attach(in_network, 2, "lab0"), "lab0 is in use")
    refused(attach(in_network, 1, "lab1"), "port 1 is in use by the tap lab0")
    refused(attach(in_network, 2, "lo"), "not a single-queue tap")
    refused(attach(in_network, 2, "x" * 16), "not an interface name")
    refused(in_network("ip", "link", "show", "lab1"), "does not exist")
