"""hicain-cli's port, stats, fdb and fault commands, and the management API beneath them."""
import json
import os
import signal
import socket
import time

from harness.jobs import wait_until
from switch_rig import BROADCAST, PORTS, Station, frame, refused, roce_frame


def table(job):
    return [line.split() for line in job.stdout.splitlines()]


def test_port_list_shows_each_client(switch):
    switch.stations("frames", "stream")
    assert [(port["port"], port["state"], port["mode"], port["client"], port["pid"])
            for port in switch.json("port", "list")] == [
        (0, "up", "ETH", "frames", os.getpid()), (1, "up", "ETH", "stream", os.getpid()),
        (2, "down", "ETH", "none", None), (3, "down", "ETH", "none", None)]
    rows = table(switch.cli("port", "list"))
    assert rows[0] == ["PORT", "STATE", "MODE", "PEER", "CLIENT", "FAULTS"]
    assert rows[3] == ["2", "down", "ETH", "-", "none", "none"]
    assert ["state", "up"] in table(switch.cli("port", "show", 1))


def test_keywords_take_any_case_and_a_node_names_its_port(switch):
    assert switch.json("PORT", "Show", "NODE3")["port"] == 2
    assert switch.json("Fault", "SET", "node1", "--delay", "2MS")["faults"]["delay_ns"] == 2_000_000
    assert switch.json("FDB", "SHOW") == []
    assert switch.json("port", "DOWN", 3)["enabled"] is False


def test_a_port_that_is_down_carries_nothing_until_it_is_up(switch):
    first, second = switch.stations()
    assert "down (disabled)" in switch.cli("port", "down", 1).stdout
    first.send(frame(1, 0, serial=1))
    second.send(frame(0, 1, serial=1))
    for port in 0, 1:
        switch.wait_for_count(port, "drops", 1)
    assert (switch.drops(0), switch.drops(1)) == ({"no_route": 1}, {"port_down": 1})

    assert switch.json("port", "up", 1)["state"] == "up"
    first.send(frame(1, 0))
    second.send(frame(0, 1))
    assert (first.receive(), second.receive()) == (frame(0, 1), frame(1, 0))


def test_stats_count_as_the_switch_sees_it_and_clear_one_port(switch):
    first, second = switch.stations()
    first.send(b"runt", frame(1, 0, 100), frame(1, 0, 200))
    second.receive_until(frame(1, 0, 200))
    names = ["rx_packets", "rx_bytes", "tx_packets", "tx_bytes", "drops", "ecn_marked", "pfc_tx", "pfc_rx"]

    def counts(*words):
        stats = switch.json("stats", *words)
        return [stats[name] for name in names]

    assert table(switch.cli("stats"))[1] == ["0", "3", "304", "0", "0", "1", "(runt", "1)"]
    assert ["tx_bytes", "300"] in table(switch.cli("stats", 1))
    assert counts(0, "--clear") == [3, 304, 0, 0, 1, 0, 0, 0]
    assert counts(0) == [0] * 8
    assert counts(1) == [0, 0, 2, 300, 0, 0, 0, 0]
    assert [stats["port"] for stats in switch.json("stats")] == list(range(PORTS))


def test_fdb_lists_addresses_until_their_client_leaves(switch):
    first, second = switch.stations()
    second.send(frame(BROADCAST, 0xab, vlan=100))
    first.receive()
    assert [row[:3] for row in table(switch.cli("fdb", "show"))] == [
        ["MAC", "VLAN", "PORT"], ["02:00:00:00:00:00", "-", "0"], ["02:00:00:00:00:01", "-", "1"],
        ["02:00:00:00:00:ab", "100", "1"]]
    second.close()
    switch.wait_for_client(1, "none")
    assert [entry["mac"] for entry in switch.json("fdb", "show")] == ["02:00:00:00:00:00"]


def test_faults_repeat_with_their_seed_and_end_when_cleared(switch):
    first, second = switch.stations()
    sent = [roce_frame(psn) for psn in range(500)]

    def carry(seed):
        switch.cli("stats", "--clear")
        switch.cli("fault", "set", 1, "--drop", "10%", "--corrupt", "5%", "--duplicate", "5%", "--seed", seed)
        first.send(*sent)
        switch.wait_for_count(0, "rx_packets", len(sent))
        assert switch.json("fault", "clear", 1)["faults"] is None
        first.send(frame(1, 0))
        return second.receive_until(frame(1, 0))

    received = carry(7)
    stats = switch.json("stats", 1)
    assert 25 < stats["drop_reasons"]["fault_drop"] == stats["drops"] < 75
    assert len(received) == len(sent) - stats["drops"] + stats["fault_duplicated"]
    assert len(set(received) - set(sent)) == stats["fault_corrupted"] > 0
    assert carry(7) == received != carry(8)


def test_faults_act_on_both_directions_and_wait_for_a_client(switch):
    first = switch.plug(0)
    shown = switch.cli("fault", "set", 1, "--delay", "50ms", "--reorder", "100%").stdout
    assert "reorder 100%, delay 50ms" in shown
    # The switch meets the new client and the first frame for it at the same moment.
    switch.daemon.signal(signal.SIGSTOP)
    second = Station(switch.connect("port_1.sock", socket.SOCK_SEQPACKET))
    for sender, receiver, ends in (first, second, (1, 0)), (second, first, (0, 1)):
        start = time.monotonic()
        sender.send(frame(*ends))
        switch.daemon.signal(signal.SIGCONT)
        assert receiver.receive() == frame(*ends)
        assert time.monotonic() - start >= 0.05


def test_bad_commands_name_their_cause_and_change_nothing(switch):
    switch.cli("fault", "set", 0, "--drop", "1%")
    before = switch.json("port", "list")
    for command, cause in {
        "port show 4": "no port '4'; give a number from 0 to 3",
        "port show -1": "no port '-1'",
        "port down node0": "no port 'node0'",
        "port down 1x": "no port '1x'",
        "port down 18446744073709551616": "no port",
        "port down": "PORT is required",
        "port down 0 1": "not expected: 1",
        "stats --clear -- 1": "takes nothing after --",
        "port list down": "not expected: down",
        "port lsit": "lsit",
        "port detach 0": "has no tap",
        "stats nowhere --clear": "no port 'nowhere'",
        "fault set 0": "name at least one fault",
        "fault set 0 --drop 101%": "--drop: '101%' is not a percentage",
        "fault set 0 --delay 5": "--delay: '5' is not a time",
        "fault set 0 --delay 11s": "10 s at most",
        "fault set 0 --drop 2% --seed x": "--seed",
        "fault set 0 --drop 2% --seed -1": "--seed",
        "fault set 0 --drop 2% --seed 18446744073709551616": "--seed",
    }.items():
        refused(switch.begin(*command.split()), cause)
    assert switch.json("port", "list") == before


def test_bad_requests_get_errors_and_the_connection_goes_on(switch):
    causes = {
        b"": "bad request",
        b"\xff\x00{": "bad request",
        b"[1]": "one of: port.list",
        b'{"command": 5}': "bad request",
        b'{"command": "reboot"}': "one of: port.list",
        b'{"command": "port.down"}': 'needs a "port"',
        b'{"command": "port.down", "port": 0.5}': "no port",
        b'{"command": "stats", "prot": 0}': 'no field "prot"',
        b'{"command": "fault.set", "port": 0, "drop": 2}': "from 0 to 1",
        b'{"command": "fault.set", "port": 0, "delay_ns": -1}': "whole number",
        b'{"command": "port.attach", "port": 0}': "SCM_RIGHTS",
        b'{"command": "capture", "filter": [[65535, 0, 0, 0], [6, 0, 0, 1]]}': "not a valid BPF",
        b'{"command": "capture", "filter": [[5, 0, 0, 4294967295], [6, 0, 0, 1]]}': "loops",
        b"[" * 50_000: "nested",
    }
    connection = switch.connect("mgmt.sock")
    connection.sendall(b"\n".join([*causes, b'{"command": "fdb.show"}']))
    connection.shutdown(socket.SHUT_WR)
    *errors, last = map(json.loads, connection.makefile("rb"))
    for cause, reply in zip(causes.values(), errors, strict=True):
        assert cause in reply["error"]
    assert last == {"result": []}


def test_a_descriptor_that_is_no_tap_is_refused(switch):
    connection = switch.connect("mgmt.sock")
    with open(os.devnull) as file:
        socket.send_fds(connection, [b'{"command": "port.attach", "port": 0}\n'], [file.fileno()])
    assert b"not a tap" in connection.recv(4096)


def test_an_endless_request_is_cut_off(switch):
    connection = switch.connect("mgmt.sock")
    connection.sendall(b" " * (128 * 1024 + 1))
    assert b"128 KiB at most" in connection.recv(4096)


def test_clients_that_do_not_read_or_finish_hold_up_nobody(switch):
    first, second = switch.stations()
    switch.connect("mgmt.sock").sendall(b'{"command": "stats"}\n' * 2000)
    switch.connect("mgmt.sock").sendall(b'{"comm')
    first.send(frame(1, 0))
    assert second.receive() == frame(1, 0)
    assert switch.json("stats", 1)["tx_packets"] == 1


def test_management_clients_are_limited(switch):
    connections = [switch.connect("mgmt.sock") for _ in range(64)]
    refused(switch.begin("stats"), "64 management clients")
    for connection in connections:
        connection.close()
    wait_until(lambda: switch.cli("stats", check=False).status == 0, "room for a client")
