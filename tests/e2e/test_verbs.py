"""Verbs as an application sees them, between two nodes. The checks are in guest/verbs_*.c."""
import re

import pytest

from harness.tshark import tshark
from verbs_cases import case_command, counters, growth, run_case

MTU = 4096
MIB = 1 << 20
GIB = 1 << 30

# For each case, the least that the server's and the client's counters must grow by.
CASES = {
    "other_lengths": ({"rx_read_requests": 10, "rx_write_requests": 10}, {}),
    "empty_read_and_write_need_no_key": ({"rx_read_requests": 1, "rx_write_requests": 1}, {}),
    "write_with_immediate_consumes_a_receive": ({"out_of_buffer": 2}, {"req_rnr_retries_exceeded": 2}),
    "write_with_immediate_waits_for_a_receive": ({"out_of_buffer": 10}, {"rnr_nak_retry_err": 10}),
    "inline_data_is_copied_when_posted": ({"rx_write_requests": 1}, {}),
    "fence_waits_for_a_read": ({"rx_read_requests": 1, "rx_write_requests": 1}, {}),
    "only_a_solicited_message_wakes": ({"port_rcv_packets": 2}, {}),
    "arming_inside_a_batch_of_polls": ({"rx_write_requests": 2}, {}),
    "timestamps_lie_between_post_and_poll": ({"rx_write_requests": 100}, {}),
    "thread_domain": ({"port_rcv_packets": 1}, {}),
    "thirty_two_scatter_entries": ({"rx_read_requests": 1, "rx_write_requests": 1}, {}),
    "bad_remote_key": ({"resp_remote_access_errors": 15, "rx_atomic_requests": 5},
                       {"req_remote_access_errors": 15, "req_cqe_flush_error": 15}),
    "bad_remote_address": ({"resp_remote_access_errors": 8}, {"req_remote_invalid_request": 1}),
    "bad_local_key_address_or_length": ({}, {"req_cqe_error": 20}),
    "bad_receive": ({"resp_local_length_error": 1, "resp_cqe_error": 2}, {"req_cqe_error": 2}),
    "works_again_after_a_reset": ({"port_rcv_packets": 6}, {"req_cqe_error": 3}),
    "error_state_flushes_every_request": ({"resp_cqe_flush_error": 386}, {"req_cqe_flush_error": 384}),
    "last_wqe_event": ({"port_rcv_packets": 3}, {}),
    "first_message_in_rtr_establishes": ({"port_rcv_packets": 2}, {}),
    "drained_queue_holds_its_requests": ({}, {"rx_write_requests": 1}),
    "send_queue_error_state": ({"req_cqe_error": 1}, {"port_rcv_packets": 1}),
    "completion_queue_overruns": ({"rx_write_requests": 5}, {"cq_overruns": 1}),
}


@pytest.mark.parametrize("name", CASES)
def test_case(lab, name):
    before = [counters(node) for node in lab.nodes]
    run_case(lab, name)
    for node, old, least in zip(lab.nodes, before, CASES[name]):
        grown = growth(node, old)
        assert {counter: grown[counter] for counter in least if grown[counter] < least[counter]} == {}


def test_refusals_come_at_once_and_log_nothing(lab):
    run_case(lab, "refusals_come_at_once", bytes=2 * MTU)
    assert not re.search("hicain|infiniband|verbs", lab.node1.dmesg() + lab.node2.dmesg())


def test_writes_are_cut_and_padded(lab, tmp_path):
    first, middle, last, only = 6, 7, 8, 10
    with lab.capture(tmp_path / "writes.pcapng") as capture:
        run_case(lab, "write_lengths")

    rows = tshark(capture, f"infiniband && ip.src == {lab.node2.address}", "infiniband.bth.psn",
                  "infiniband.bth.opcode", "infiniband.bth.padcnt", "udp.length")
    packets = []
    for opcode, pad, udp_length in {psn: map(int, fields) for psn, *fields in rows}.values():
        udp_bth_icrc, reth = 24, 16 if opcode in (first, only) else 0
        packets.append((opcode, udp_length - udp_bth_icrc - reth - pad, pad))
    assert packets == [
        (only, 0, 0), (only, 1, 3), (only, 2, 2), (only, 3, 1), (only, 4, 0), (only, 5, 3),
        (only, MTU - 1, 1), (only, MTU, 0),
        (first, MTU, 0), (last, 1, 3),
        (first, MTU, 0), (middle, MTU, 0), (last, 1, 3),
    ]


def test_posting_and_polling_make_no_system_call(lab):
    command = ["strace", *case_command(lab, "post_and_poll")]
    for job in lab.pair(command, bytes=2000 * MTU):
        calls = job.stderr.splitlines()
        begin = next(i for i, call in enumerate(calls) if call.startswith('write(1, "begin'))
        assert calls[begin + 1].startswith('write(1, "end'), calls[begin:begin + 10]


@pytest.mark.parametrize("count", [200, pytest.param(16384, marks=pytest.mark.slow)])
def test_many_queue_pairs(lab, count):
    lab.pair(case_command(lab, "many_queue_pairs", SIZE=count), packets=2 * count, timeout=1200)


def test_large_region(lab):
    lab.pair(case_command(lab, "large_region", SIZE=16 * MIB), bytes=3 * 16 * MIB)


@pytest.mark.slow
def test_region_of_nearly_all_memory_and_messages_of_1_gib(new_lab):
    lab = new_lab(memory="2G")
    lab.pair(case_command(lab, "large_region", SIZE=1792 * MIB), bytes=3 * GIB, timeout=1200)


def test_example_sends_a_message_each_way(lab):
    before = counters(lab.node1)
    server, client = lab.pair(["roce_send_recv"])
    assert "Received: Hello from the client" in server.stdout
    assert "Received: Hello from the server" in client.stdout
    assert growth(lab.node1, before)["port_rcv_packets"] >= 2
