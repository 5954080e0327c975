"""`hicain up`, `status`, `down` and `run`: how labs start and end, and what they leave."""
import json
import os
import pathlib
import re
import signal

import pexpect
import pytest

from harness import BIN, Job, hicain, wait_until
from harness.jobs import is_alive
from harness.lab import IMAGE_PATIENCE


def processes(status):
    return [status["pid"], status["switch"]["pid"], *(node["pid"] for node in status["nodes"])]


def await_end(status):
    wait_until(lambda: not any(pid and is_alive(pid) for pid in processes(status)), "the lab's end")


def await_status(run_dir):
    """Returns as soon as the lab's processes exist, long before its guests have booted."""
    def status():
        job = hicain("status", "--json", "--run-dir", run_dir, check=False)
        return job.status == 0 and job.json()["switch"]["pid"] and job.json()
    return wait_until(status, "the lab to start", IMAGE_PATIENCE)


@pytest.fixture
def run_dir(tmp_path, monkeypatch):
    """In HICAIN_RUN_DIR. It is too long for a socket address, and has characters that QEMU minds."""
    path = tmp_path / ("long, with spaces " * 8) / "run"
    monkeypatch.setenv("HICAIN_RUN_DIR", str(path))
    monkeypatch.chdir("/")
    yield path
    hicain("down", "--run-dir", path)


@pytest.fixture
def one_vm(kernel_option):
    return ["--kind", "vm", "--nodes", "1", *kernel_option]


@pytest.fixture
def fresh_dirs(tmp_path, monkeypatch):
    """Where `hicain run` makes its run directory."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir("/")
    return tmp_path


def test_a_lab_works_at_once_outlives_its_terminal_and_leaves_nothing(run_dir, kernel_option):
    terminal = pexpect.spawn("sh", ["-c", '"$@"; exec cat', "sh", str(BIN / "hicain"), "up", "--kind", "vm",
                                    *kernel_option], timeout=IMAGE_PATIENCE)
    assert terminal.expect([r"node2 +running +1 +up +10\.0\.0\.2 +hicain_ib0", "hicain: .*\n"]) == 0
    terminal.close()

    hicain("exec", "node2", "--", "ping", "-c1", "node1")
    status = hicain("status", "--json").json()
    assert [(node["name"], node["state"], node["link"]) for node in status["nodes"]] == [
        ("node1", "running", "up"), ("node2", "running", "up")]
    assert run_dir.stat().st_mode & 0o777 == 0o700
    assert "already running" in hicain("up", check=False).stderr

    running = Job([BIN / "hicain", "exec", "node1", "--", "sh", "-c", "echo ready; sleep 1000"])
    running.wait_for("ready")
    assert hicain("down", "--json").json() == {"stopped": True}
    assert not any(map(is_alive, processes(status)))
    assert not run_dir.exists()
    assert running.wait(check=False).status == 125
    assert hicain("down", "--json").json() == {"stopped": False}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_an_interrupted_up_rolls_back(run_dir, one_vm, number):
    with Job([BIN / "hicain", "up", *one_vm]) as up:
        status = await_status(run_dir)
        assert up.signal(number).wait(check=False).status == -number
    await_end(status)
    assert not run_dir.exists()


def test_up_names_a_node_that_dies_while_it_boots(run_dir, one_vm):
    with Job([BIN / "hicain", "up", *one_vm]) as up:
        os.kill(await_status(run_dir)["nodes"][0]["pid"], signal.SIGKILL)
        assert up.wait(check=False).status == 1
    assert "node1 stopped while it was booting" in up.stderr
    assert not run_dir.exists()


def test_a_stale_run_directory_is_reclaimed_and_other_files_are_spared(run_dir):
    def kill_a_lab():
        """Returns a program that it leaves behind."""
        status = hicain("up", "--json").json()
        program = Job([BIN / "hicain", "exec", "node1", "--", "sh", "-c", "echo ready; exec sleep 1000"])
        program.wait_for("ready")
        os.kill(status["pid"], signal.SIGKILL)
        await_end(status)
        assert (run_dir / "mgmt.sock").exists()
        assert "no lab is running" in hicain("status", check=False).stderr
        return program

    with kill_a_lab() as program:
        hicain("down")
        assert not run_dir.exists() and program.ends_within(0)

    with kill_a_lab() as program:
        (run_dir / "notes").touch()
        hicain("up")
        assert program.ends_within(0)
    assert hicain("exec", "node1", "--", "hostname").stdout == "node1\n"
    hicain("down")
    assert os.listdir(run_dir) == ["notes"]


def test_a_link_in_place_of_the_labs_folder_is_not_followed(run_dir, tmp_path):
    target = tmp_path / "elsewhere"
    target.mkdir()
    for name in "supervisor.lock", "precious":
        (target / name).touch()
    run_dir.mkdir(parents=True)
    (run_dir / "lab").symlink_to(target)
    assert "not a lab's" in hicain("up", check=False).stderr
    hicain("down")
    assert (target / "precious").exists()


def test_up_leaves_a_switch_that_was_started_by_hand_alone(run_dir):
    with Job([BIN / "hicain-vswitchd", "--foreground"]) as switch:
        wait_until(lambda: hicain("port", "list", check=False).status == 0, "the switch")
        assert "a switch is already running" in hicain("up", check=False).stderr
        hicain("down")
        assert switch.status is None


def test_run_gives_its_command_a_lab_of_its_own_and_needs_no_privileges(fresh_dirs, one_vm):
    # In a user namespace, root becomes an ordinary user who still owns the checkout and the cache.
    ordinary = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    if Job([*ordinary, "true"]).wait(check=False).status != 0:
        pytest.skip("root cannot make a user namespace here")
    job = Job([*ordinary, BIN / "hicain", "run", *one_vm, "--",
               "sh", "-c", "hicain exec node1 -- grep -q hello && hicain status --json"],
              input="hello").wait(IMAGE_PATIENCE)
    assert pathlib.Path(job.json()["run_dir"]).parent == fresh_dirs
    assert not any(map(is_alive, processes(job.json())))
    assert not os.listdir(fresh_dirs)


def test_a_failed_run_returns_the_status_and_keeps_its_logs(fresh_dirs):
    job = Job([BIN / "hicain", "run", "--", "sh", "-c", """
        hicain status --json
        trap 'exit 9' TERM; echo ready >&2; while :; do sleep 0.1; done"""])
    assert job.wait_for("ready").signal(signal.SIGTERM).wait(check=False).status == 9
    logs = pathlib.Path(re.search("logs are in (.*)", job.stderr)[1])
    assert "listening on" in (logs / "switch.log").read_text()
    assert not any(map(is_alive, processes(job.json())))
    hicain("down", "--run-dir", logs.parent)
    assert not os.listdir(fresh_dirs)


def test_a_killed_run_takes_its_lab_and_its_command_along(fresh_dirs):
    job = Job([BIN / "hicain", "run", "--",
               "sh", "-c", "hicain status --json; echo ready $$ >&2; exec sleep 1000"])
    job.wait_for("ready").signal(signal.SIGKILL).wait(check=False)
    await_end(json.loads(job.stdout))
    wait_until(lambda: not is_alive(job.stderr.split()[-1]), "the command to end")
    assert not os.listdir(fresh_dirs)


def test_a_vms_console_is_logged(lab):
    lab.node1.run('echo "<2>last words" >/dev/kmsg')
    wait_until(lambda: "last words" in lab.node1.console.read_text(errors="replace"), "the message")


def test_status_shows_a_dead_switch_and_a_new_one_takes_its_place(lab):
    lab.kill_switch()
    assert "The switch is not running" in lab.start("status").wait().stdout
    lab.start_switch()
    wait_until(lambda: all(node["link"] == "up" for node in lab.cli("status")["nodes"]), "the links")
    lab.node1.run(["ping", "-c1", "-w60", "node2"])
    for node in lab.nodes:
        node.await_port()


def test_a_foreign_node_has_soft_roce_and_reaches_ours(foreign_lab):
    assert foreign_lab.node2.run(["ls", "/sys/class/infiniband"]).stdout == "rxe0\n"
    with foreign_lab.carries(bytes=2 * 8000):
        foreign_lab.node2.run(["ping", "-c1", "-s8000", "-Mdo", "node1"])


def test_kvm_is_refused_where_it_does_not_work(lab, run_dir, one_vm):
    if lab.cli("status")["accelerator"] == "kvm":
        pytest.skip("KVM works here")
    assert "KVM does not work here" in hicain("up", *one_vm, "--accel", "kvm", check=False).stderr
    assert not run_dir.exists()


@pytest.mark.parametrize("words, complaint", [
    ("status", "no lab is running"),
    ("exec node1 -- true", "hicain up"),
    ("exec node1", "give one command"),
    ("run", "give one command"),
    ("up --nodes 0", "--nodes"),
    ("up --nodes 100000", "--nodes"),
    ("up --foreign 3", "node1 to node2"),
    ("up --memory 1K", "try 2G"),
    ("up --kind vm --nodes 255", "254 VMs"),
    ("up --kind container", "--kind"),
    ("up --rate fast", "--rate"),
    ("up --kernel banana", "banana"),
    ("up --run-dir /dev/null/run", "run directory"),
])
def test_a_mistake_is_named_and_leaves_nothing(run_dir, words, complaint):
    job = hicain(*words.split(), check=False, timeout=IMAGE_PATIENCE)
    assert job.status != 0 and complaint in job.stderr and not job.stdout
    assert not run_dir.exists()
