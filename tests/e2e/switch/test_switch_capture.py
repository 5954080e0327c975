"""hicain-cli capture, with tshark as the judge of what it writes."""
import os
import resource
import signal
import subprocess
import time

import pytest

from harness.jobs import BIN, Job, wait_until
from switch_rig import frame, in_namespaces, refused, roce_frame


@pytest.fixture
def file(tmp_path):
    return tmp_path / "frames.pcapng"


def capture(switch, *words, **options):
    return switch.begin("capture", *words, **options).wait_for("Capturing")


def decode(file, *fields):
    """One row for each frame. tshark fails on a file that is cut short."""
    options = [word for field in fields or ["frame.len"] for word in ("-e", field)]
    lines = Job(["tshark", "-n", "-r", file, "-T", "fields", *options]).wait().stdout.splitlines()
    return [line.split("\t") for line in lines]


def relay(sender, receiver, frames):
    for data in frames:
        sender.send(data)
        assert receiver.receive() == data


def test_filtered_frames_decode_as_roce_and_the_count_ends_it(switch, file):
    first, second = switch.stations()
    job = capture(switch, "-w", file, "--count", 3, "--filter", "udp port 4791", "--json")
    start = time.time()
    relay(first, second, [data for psn in range(5) for data in (frame(1, 0), roce_frame(psn))])
    assert job.wait().json() == {"file": str(file), "packets": 3, "missed": 0}
    rows = decode(file, "frame.time_epoch", "infiniband.bth.opcode", "infiniband.bth.psn", "_ws.malformed")
    assert [row[1:] for row in rows] == [["4", str(psn), ""] for psn in range(3)]
    assert start <= float(rows[0][0]) <= time.time()


def test_one_port_to_standard_output_with_directions(switch, file):
    first, second, third = switch.stations("frames", "frames", "stream")
    job = capture(switch, "node2", "-w", "-", "--count", 2)
    relay(first, third, [frame(2, 0)])
    relay(first, second, [frame(1, 0, 61)])
    relay(second, third, [frame(2, 1, 9001, vlan=7)])
    file.write_bytes(job.wait().stdout_bytes)
    assert decode(file, "frame.interface_name", "frame.packet_flags_direction", "frame.len", "vlan.id") == [
        ["port1", "0x00000002", "61", ""], ["port1", "0x00000001", "9001", "7"]]


@pytest.mark.parametrize("number, frames", [(signal.SIGINT, 1000), (signal.SIGHUP, 0)])
def test_an_interrupt_leaves_every_frame_in_a_readable_file(switch, file, number, frames):
    first, second = switch.stations()
    job = capture(switch, "-w", file)
    relay(first, second, [frame(1, 0, 9000)] * frames)
    assert f"{frames} frames captured" in job.signal(number).wait().stderr
    assert len(decode(file)) == frames


def test_a_killed_switch_is_reported_and_leaves_a_readable_file(switch, file):
    first, second = switch.stations()
    job = capture(switch, "-w", file)
    relay(first, second, [frame(1, 0, 5000)])
    wait_until(lambda: file.stat().st_size > 5000, "the frame in the file")
    switch.daemon.signal(signal.SIGKILL).wait(check=False)
    refused(job, "The switch has stopped")
    assert decode(file) == [["5000"]]
    switch.start()


def test_a_reader_that_stalls_misses_frames_and_is_told(switch, file):
    first, second = switch.stations()
    job = capture(switch, "-w", file, "--json").signal(signal.SIGSTOP)
    relay(first, second, [frame(1, 0, 9000)] * 500)
    summary = job.signal(signal.SIGCONT).signal(signal.SIGINT).wait().json()
    assert summary["missed"] > 0 and summary["packets"] + summary["missed"] == 500


def test_it_ends_when_its_pipe_is_closed(switch):
    first, second = switch.stations()
    job = capture(switch, "-w", "-", stdout=subprocess.PIPE)
    job.process.stdout.close()
    relay(first, second, [frame(1, 0)])
    job.wait()


def test_it_stops_before_the_disk_is_full(switch, file, tmp_path):
    first, second = switch.stations()
    script = """mkdir disk && mount -t tmpfs -o size=4m small disk || exit
                "$0" capture -w disk/file; status=$?; cp disk/file "$1"; exit $status"""
    job = switch.spawn(*in_namespaces("--mount"), "sh", "-c", script, BIN / "hicain-cli", file, cwd=tmp_path)
    job.wait_for("Capturing")
    relay(first, second, [frame(1, 0, 9000)] * 600)
    refused(job, "nearly full")
    assert 300 < len(decode(file)) < 4 * 2**20 * 0.95 / 9000


def test_a_failed_write_leaves_whole_frames(switch, file):
    first, second = switch.stations()
    job = capture(switch, "-w", file)
    resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    job.signal(signal.SIGSTOP)  # So that the frames come in one write.
    relay(first, second, [frame(1, 0, 9000)] * 10)
    refused(job.signal(signal.SIGCONT), "takes no more", "5 frames captured")
    assert decode(file) == [["9000"]] * 5


def test_a_mistake_does_not_empty_an_earlier_capture(switch, file):
    file.write_text("earlier")
    for words, cause in ((["9"], "no port '9'"), (["--filter", "udp prot 1"], "bad filter"),
                         (["--count", "0"], "at least 1"), (["--count", "-1"], "--count")):
        refused(switch.begin("capture", "-w", file, *words), cause)
    refused(switch.begin("capture", "-w", file / "below"), "cannot write")
    assert file.read_text() == "earlier"


def test_it_does_not_write_to_a_terminal(switch):
    terminal = os.openpty()
    refused(switch.begin("capture", "-w", "-", stdout=terminal[1]), "not text")
    for end in terminal:
        os.close(end)
