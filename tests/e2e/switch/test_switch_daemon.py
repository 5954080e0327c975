"""Starting and stopping hicain-vswitchd, and the rules of its run directory."""
import os
import re
import signal
import stat

import pytest

from harness.jobs import wait_until
from switch_rig import PORTS, frame, refused


def assert_forwards(switch):
    first, second = switch.stations()
    first.send(frame(1, 0))
    assert second.receive() == frame(1, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_its_directory_is_private_and_goes_when_it_stops(switch, number):
    assert stat.S_IMODE(switch.run_dir.stat().st_mode) == 0o700
    assert all((switch.run_dir / f"port_{port}.sock").is_socket() for port in range(PORTS))
    station = switch.plug(0)
    switch.daemon.signal(number).wait()
    assert station.receive() == b""
    assert not switch.run_dir.exists()
    refused(switch.begin("port", "list"), f"no switch is running in {switch.run_dir}", "hicain-vswitchd")


def test_in_the_background_it_listens_by_the_time_the_command_returns(switch_in, tmp_path):
    switch = switch_in(tmp_path / "run")
    started = switch.vswitchd("--log-level", "INFO").wait()
    try:
        assert len(switch.json("port", "list")) == 16
        assert "listening on 16 ports" in (switch.run_dir / "vswitchd.log").read_text()
    finally:
        os.kill(int(re.search(r"process (\d+)", started.stdout)[1]), signal.SIGTERM)
    wait_until(lambda: not switch.run_dir.exists(), "the daemon to clean up")


def test_a_stale_directory_is_reclaimed_and_the_users_files_stay(switch):
    (switch.run_dir / "notes").write_text("mine")
    switch.daemon.signal(signal.SIGKILL).wait(check=False)
    refused(switch.begin("stats"), "no switch is running")
    assert_forwards(switch.start(ports=2))
    assert not (switch.run_dir / "port_2.sock").exists()
    switch.daemon.stop()
    assert os.listdir(switch.run_dir) == ["notes"]


def test_a_live_directory_is_refused_and_left_alone(switch):
    for words in ["--foreground"], []:
        refused(switch.vswitchd(*words), "already running", f"process {switch.daemon.process.pid}")
    assert_forwards(switch)


def test_of_daemons_that_start_together_one_wins(switch_in, tmp_path):
    switch = switch_in(tmp_path / "run")
    rivals = [switch.vswitchd("--foreground") for _ in range(6)]
    wait_until(lambda: all(job.status or "listening" in job.stderr for job in rivals), "the race to end")
    assert [job.status for job in rivals].count(None) == 1
    assert_forwards(switch)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a directory away")
@pytest.mark.parametrize("name", ["directory", "link"])
def test_someone_elses_directory_or_link_is_refused(switch_in, tmp_path, name):
    (tmp_path / "directory").mkdir()
    (tmp_path / "link").symlink_to("directory")
    os.lchown(tmp_path / name, 65534, 65534)
    refused(switch_in(tmp_path / name).vswitchd("--foreground"), "belongs to someone else", "--run-dir")
    assert os.listdir(tmp_path / "directory") == []


def test_an_open_directory_is_made_private_but_a_shared_one_is_refused(switch_in, tmp_path):
    tmp_path.chmod(0o1777)
    refused(switch_in(tmp_path).vswitchd("--foreground"), "shared by all users")
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777
    tmp_path.chmod(0o755)
    switch_in(tmp_path).start()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


def test_a_file_in_the_way_is_named_and_kept(switch_in, tmp_path):
    file = tmp_path / "port_1.sock"
    file.write_text("mine")
    refused(switch_in(file).vswitchd("--foreground"), "not a directory")
    refused(switch_in(tmp_path).vswitchd("--foreground"), f"{file} is in the way")
    assert os.listdir(tmp_path) == [file.name] and file.read_text() == "mine"


def test_a_path_longer_than_a_socket_address_works(switch_in, tmp_path):
    assert_forwards(switch_in(tmp_path / ("long name " * 20) / "run").start())


def test_the_option_wins_over_the_variable_and_switches_stay_apart(switch, switch_in, tmp_path):
    other = switch_in(tmp_path / "other").start(ports=1024)
    assert len(switch.json("port", "list", "--run-dir", other.run_dir)) == 1024
    assert len(switch.json("port", "list")) == PORTS


def test_bad_options_are_refused_before_anything_is_made(switch_in, tmp_path):
    switch = switch_in(tmp_path / "run")
    for words in "--ports 0", "--ports 1025", "--ports -1", "--ports many", "--log-level loud", "--colour":
        refused(switch.vswitchd("--foreground", *words.split()), words.split()[0])
    assert not switch.run_dir.exists()
