"""Rates, PFC, ECN and ETS: what their commands do to the frames of plain sockets, and what they say."""
import signal
import struct
import time

import pytest

from harness.jobs import wait_until
from harness.tshark import tshark
from switch_rig import frame, mac, refused, udp_frame

ECT, CE = 2, 3


def data(serial, priority=3, size=1000):
    return udp_frame(1, 0, serial, size, tos=priority << 5 | ECT)


def pause(priority, quanta):
    """An 802.1Qbb frame from port 1."""
    times = [quanta if each == priority else 0 for each in range(8)]
    header = bytes.fromhex("0180c2000001") + mac(1) + b"\x88\x08"
    return (header + struct.pack("!HH8H", 0x0101, 1 << priority, *times)).ljust(60, b"\0")


@pytest.fixture
def burst(switch):
    """burst(frames) has them all reach a fast port 0 at once, for a slow port 1. It returns both stations."""
    sender, receiver = switch.stations("stream", "frames")
    switch.cli("port", "set-rate", 0, "10G")
    switch.cli("port", "set-rate", 1, "100 Mbps")

    def send(frames):
        switch.daemon.signal(signal.SIGSTOP)
        sender.socket.sendall(b"".join(struct.pack("!I", len(each)) + each for each in frames))
        switch.daemon.signal(signal.SIGCONT)
        return sender, receiver
    return send


def record(switch, path, *ports):
    return switch.begin("capture", *ports, "-w", path).wait_for("Capturing on")


def test_frames_come_no_sooner_than_the_rate_and_the_delays_allow(switch):
    first, second = switch.stations()
    assert switch.json("port", "set-rate", "node2", "4M")["rate"] == 4_000_000
    frames = [data(serial, size=976) for serial in range(50)]  # With the gap, 2 ms each.
    start = time.monotonic()
    first.send(*frames)
    assert [second.receive() for _ in frames] == frames
    assert time.monotonic() - start >= 0.098

    switch.cli("port", "set-rate", "all", "none")
    switch.cli("port", "set-delay", "ALL", "40ms")
    start = time.monotonic()
    first.send(frame(1, 0))
    assert second.receive() == frame(1, 0)
    assert time.monotonic() - start >= 0.08
    switch.assert_idle()


def test_a_lossy_priority_overflows_the_buffer(switch, burst):
    switch.cli("buffer", "set", "--size", "64KiB")
    _, receiver = burst([data(serial) for serial in range(120)])
    switch.wait_for_count(0, "rx_packets", 120)
    lost = switch.drops(1)["buffer_full"]
    assert 80 <= lost <= 95  # Half the buffer is 32 frames.
    received = [receiver.receive() for _ in range(120 - lost)]
    assert received == sorted(set(received))
    counted = switch.json("stats", 1)["priorities"][3]
    assert (counted["drops"], counted["tx_packets"], counted["queued_bytes"]) == (lost, 120 - lost, 0)
    assert 28_000 <= counted["peak_queue_bytes"] <= 33_000


def test_with_pfc_nothing_is_lost_and_the_pauses_are_real(switch, burst, tmp_path):
    switch.cli("buffer", "set", "--size", "64KiB")
    assert switch.json("pfc", "enable", 0, "--priorities", "3,4")["priorities"] == [3, 4]
    capture = record(switch, tmp_path / "pfc.pcapng", 0)
    frames = [data(serial) for serial in range(120)]
    sender, receiver = burst(frames)
    assert [receiver.receive() for _ in frames] == frames
    capture.signal(signal.SIGINT).wait()

    pauses = tshark(tmp_path / "pfc.pcapng", "macc.opcode == 0x0101", "eth.dst", "macc.cbfc.enbv",
                    "macc.cbfc.pause_time.c3", "macc.cbfc.pause_time.c4")
    stop, resume = [("01:80:c2:00:00:01", "0x0008", quanta, "0") for quanta in ("65535", "0")]
    assert (pauses[0], pauses[-1], set(pauses)) == (stop, resume, {stop, resume})
    stats = switch.json("stats", 0)
    assert stats["pfc_tx"] == stats["priorities"][3]["pfc_tx"] == len(pauses)
    assert sender.receive()[12:20] == pause(3, 0)[12:20]
    assert (switch.drops(0), switch.drops(1)) == ({}, {})


def test_a_pause_holds_one_priority_until_it_ends_or_the_watchdog_drops_it(switch):
    first, second = switch.stations()
    for command in "port set-rate 1 1M", "pfc enable 1 --priorities 3", "qos set 1 --watchdog off":
        switch.cli(*command.split())
    for serial, release in enumerate([lambda: second.send(pause(3, 0)),
                                      lambda: switch.cli("qos", "set", 1, "--watchdog", "1ms")]):
        second.send(pause(3, 0xffff))  # For 33 s.
        wait_until(lambda: switch.json("pfc", "status", 1)["paused"] == [3], "the pause")
        first.send(data(serial, 3, 100), data(serial, 0, 100))
        assert second.receive() == data(serial, 0, 100)
        assert switch.json("stats", 1)["priorities"][3]["queued_bytes"] == 100
        release()
        assert serial == 1 or second.receive() == data(0, 3, 100)
    switch.wait_for_count(1, "drops", 1)
    assert switch.drops(1) == {"watchdog": 1}
    assert switch.json("stats", 1)["pfc_rx"] == 3


def test_frames_that_leave_a_long_queue_are_marked(switch, burst, tmp_path):
    switch.cli(*"ecn set 1 --enable --threshold 20KB --max-threshold 20000 --probability 100".split())
    capture = record(switch, tmp_path / "ecn.pcapng")
    _, receiver = burst([data(serial) for serial in range(60)] + [udp_frame(1, 0, 60, 1000, tos=3 << 5)])
    marks = [receiver.receive()[15] & 3 for _ in range(61)]
    capture.signal(signal.SIGINT).wait()
    # The first finds the queue empty, and the last 21 leave no more than 20 KB behind them.
    assert marks == [ECT] + [CE] * 39 + [ECT] * 20 + [0]
    assert switch.json("ecn", "status", 1)["ecn_marked"] == 39
    assert tshark(tmp_path / "ecn.pcapng", "ip.dsfield.ecn == 3", "ip.checksum.status",
                  options=["-o", "ip.check_checksum:TRUE"]) == [("1",)] * 39

    switch.cli("ecn", "set", 1, "--disable")
    burst([data(serial) for serial in range(60)])
    assert {receiver.receive()[15] & 3 for _ in range(60)} == {ECT}


def test_ets_shares_a_port_by_weight_after_the_strict_priorities(switch, burst):
    switch.cli("ets", "set", 1, "--weights", "0,30,0,70,0,0,0,0")
    _, receiver = burst([data(serial, priority, 500) for serial in range(120) for priority in (1, 3)] +
                        [data(0, 5, 500)] * 10)
    order = [receiver.receive()[15] >> 5 for _ in range(250)]
    assert order[:15].count(5) == 10
    assert 66 <= order[15:115].count(3) <= 74


def test_a_frames_priority_follows_the_dscp_map_or_its_tag(switch):
    first, second = switch.stations()

    def priority_of(sent):
        first.send(sent)
        assert second.receive() == sent
        counted = switch.json("stats", 0, "--clear")["priorities"]
        return [each["priority"] for each in counted if each["rx_bytes"]]

    tagged = udp_frame(1, 0, 0, tos=106, tci=5 << 13)
    assert priority_of(tagged) == [3]
    assert "10:2,26:6," in switch.cli("qos", "set", 0, "--dscp", "26:6", "--dscp", "10:2").stdout
    assert priority_of(tagged) == [6]
    switch.cli("qos", "set", "node1", "--trust", "PCP")
    assert priority_of(tagged) == [5]


def test_settings_that_will_not_act_get_a_note(switch):
    first, second = switch.stations()
    assert "nothing queues" in switch.cli("pfc", "enable", "all", "--priorities", 3).stderr
    assert "no rate has no queue" in switch.cli("ecn", "set", 1, "--enable").stderr
    switch.cli("port", "set-rate", "all", "1G")
    assert switch.cli("pfc", "status").stderr == (
        "note: ports 0, 1, 2, 3: PFC is on for priority 3, which has carried no traffic yet; "
        "it takes DSCP 24-31, as from --tclass 106\n")
    for priority, notes in (0, 1), (3, 0):
        first.send(data(0, priority))
        second.receive()
        assert switch.cli("stats", 0).stderr.count("no traffic, while most is on priority 0") == notes
    assert switch.json("pfc", "status", 0)["notes"] == switch.json("ecn", "status", 1)["notes"] == []

    assert "pauses come before any mark" in switch.cli("qos", "set", 0, "--pause-threshold", "24KB").stderr
    assert "above PFC's of 24000 on port 0" in switch.json("ecn", "status", 1)["notes"][0]
    assert switch.cli("ecn", "set", 1, "--threshold", "2KB").stderr == ""


def test_bad_values_name_their_cause_and_change_nothing(switch):
    before = switch.json("config", "show")
    for command, cause in {
        "port set-rate 0 fast": "not a rate", "port set-rate 9 1G": "no port '9'",
        "port set-delay 0 5": "not a time", "dcqcn set cnp_dscp": "NAME=VALUE",
        "pfc enable all --priorities 3,8": "not a priority", "pfc enable 0": "--priorities",
        "ecn set 0": "name what to set", "ecn set 0 --enable --disable": "not both",
        "ecn set 0 --threshold 9K --probability 101": "not a percentage",
        "qos set 0 --trust pcp --dscp 26": "26:3", "ets set 0 --weights 10,10,10,10,0,0,0,0": "add up to 40",
        "buffer set other --size 1MB": "no switch", "dcqcn set g=1": "no field",
    }.items():
        refused(switch.begin(*command.split()), cause)
    assert switch.json("config", "show") == before
