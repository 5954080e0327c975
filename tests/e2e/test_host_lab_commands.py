"""`hicain up`, `exec`, `run`, `status` and `down` with host nodes, also as containers run them."""
import contextlib
import os
import pathlib
import signal
import subprocess
import tempfile

import pexpect
import pytest

from harness import BIN, PROJECT, Job, hicain, wait_until
from harness.jobs import PATIENCE, copy_programs, is_alive
from harness.traffic import rping
from harness.users import machine_allows, machine_allows_isolation

TIERS = ["plain", "isolated"]
# On node1, with node2 as the client. It fails unless the switch carried the 100 messages.
PINGPONG = """
ibv_rc_pingpong -g 0 -n 100 -c >/dev/null & hicain-agent await-listener 18515
hicain exec node2 -- ibv_rc_pingpong -g 0 -n 100 -c node1 >/dev/null && wait $! &&
hicain stats node1 --json"""


def assert_carried(job):
    assert job.wait().json()["rx_bytes"] >= 100 * 4096


@pytest.fixture(autouse=True)
def fresh_dirs(tmp_path, monkeypatch):
    """Where `hicain run` makes its run directory."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir("/")


@pytest.fixture(params=TIERS)
def lab(request, host_labs):
    return host_labs(request.param)


def test_status_gives_the_tier_and_the_reason(lab):
    reason = {"plain": "namespace", "isolated": "allows"}[lab.tier]
    assert reason in lab.cli("status")["tier_reason"]
    lines = lab.start("status").wait().stdout.splitlines()
    assert lines[1].startswith(f"Host nodes: {lab.tier} tier (")
    assert lines[-1].split() == ["node2", "running", "1", "up", "10.0.0.2", "hicain_ib0", "eth1", "host"]


def test_a_command_has_our_streams_directory_environment_and_user(lab, tmp_path):
    job = lab.node1.run("cat; pwd; echo $MINE; touch made; echo trouble >&2; exit 42", input="in\n",
                        cwd=tmp_path, env={"MINE": "a b"}, check=False)
    assert (job.stdout, job.stderr, job.status) == (f"in\n{tmp_path}\na b\n", "trouble\n", 42)
    assert (tmp_path / "made").stat().st_uid == os.getuid()
    assert lab.node1.run(["id", "-u"]).stdout != "0\n"
    for name, status in ("no-such-program", 127), ("/etc/passwd", 126):
        assert lab.node1.run([name], check=False).status == status


def test_each_node_has_an_identity_of_its_own(lab):
    script = """hostname; uname -n; cat /etc/hostname; echo $HICAIN_NODE; getent ahostsv4 node2 | head -1
        cat /sys/class/infiniband/$HICAIN_DEVICE/ports/1/gids/$HICAIN_GID_INDEX
        cat /proc/sys/kernel/random/boot_id"""
    boot_ids = {pathlib.Path("/proc/sys/kernel/random/boot_id").read_text().strip()}
    for k, node in enumerate(lab.nodes, 1):
        *facts, boot_id = node.run(script).stdout.split()
        assert facts == [*[node.name] * 4, "10.0.0.2", "STREAM", "node2", f"{'0000:' * 5}ffff:0a00:000{k}"]
        boot_ids.add(boot_id)
    assert len(boot_ids) == 3


def test_programs_stay_on_their_node_until_exec_moves_them(lab):
    system = "import os; os.environ.clear(); os.system('/bin/cat /sys/class/infiniband/*/node_guid')"
    job = lab.node1.run(f"""set -e
        env -i /bin/cat /sys/class/infiniband/hicain_ib0/node_guid
        LD_PRELOAD=libm.so.6 sh -c 'cat /sys/class/infiniband/*/node_guid; echo ${{LD_PRELOAD%:*}}'
        /usr/bin/python3 -c "{system}"
        hicain exec node2 -- sh -c 'cat /sys/class/infiniband/hicain_ib0/node_guid; hostname'""")
    one, two = "0248:4341:4900:0001", "0248:4341:4900:0002"
    assert job.stdout.split() == [one, one, "libm.so.6", one, two, "node2"]


def test_the_shell_is_on_the_node_and_has_the_terminal(lab, ordinary_user):
    program, *words = map(str, [*ordinary_user(lab.tier), BIN / "hicain", "--run-dir", lab.run_dir])
    shell = pexpect.spawn(program, [*words, "shell", "node2"], encoding="utf-8", timeout=PATIENCE,
                          dimensions=(30, 100), env={"HOME": "/nowhere", "PATH": os.environ["PATH"]})
    shell.sendline('echo "$(hostname) has $(stty size)"; exit 3')
    shell.expect("node2 has 30 100")
    shell.expect(pexpect.EOF)
    assert shell.wait() == 3


@pytest.mark.parametrize("tier", TIERS)
def test_a_lab_outlives_up_and_down_ends_its_programs(ordinary_user, tier, tmp_path):
    run_dir = tmp_path / ("long, with spaces " * 8) / "run"
    ours = [*ordinary_user(tier), BIN / "hicain", "--run-dir", run_dir]

    def on_node1(script):
        return Job([*ours, "exec", "node1", "--", "sh", "-c", script])

    try:
        status = Job([*ours, "up", "--json"]).wait().json()
        assert status["tier"] == tier and [node["kind"] for node in status["nodes"]] == ["host", "host"]
        assert_carried(on_node1(PINGPONG))
        daemon = on_node1("trap '' HUP; setsid env -i /bin/sleep 1000 & echo $!").wait().stdout.strip()
        running = on_node1("echo ready; exec sleep 1000").wait_for("ready")
        stopper = on_node1("hicain down && echo spared").wait()
        assert stopper.stdout.endswith("spared\n")
        assert running.wait(check=False).status == -signal.SIGHUP
        assert not any(map(is_alive, [daemon, status["pid"], status["switch"]["pid"]]))
        assert not run_dir.exists()
    finally:
        hicain("down", "--run-dir", run_dir)


def test_the_isolated_tier_is_refused_with_the_reason(ordinary_user, tmp_path):
    job = Job([*ordinary_user("plain"), BIN / "hicain", "run", "--tier", "Isolated", "--", "true"])
    assert job.wait(check=False).status == 1 and "namespace" in job.stderr and "--tier plain" in job.stderr
    assert not os.listdir(tmp_path)


def test_a_masked_sys_gives_the_plain_tier():
    if not machine_allows_isolation():
        pytest.skip("this machine does not allow the isolated tier")
    # The second user namespace locks the mask, as a container's is.
    script = 'mount -t tmpfs mask /sys/kernel && exec unshare --map-root-user "$0" run -- "$0" status --json'
    status = Job(["unshare", "--map-root-user", "--mount", "sh", "-c", script, BIN / "hicain"]).wait().json()
    assert status["tier"] == "plain" and "/sys" in status["tier_reason"]


def test_a_new_switch_brings_the_nodes_back(new_host_lab):
    lab = new_host_lab(tier="isolated" if machine_allows_isolation() else "plain")
    lab.kill_switch()
    refused = lab.node1.run(["true"], check=False)
    assert refused.status == 125 and "hicain-vswitchd" in refused.stderr
    lab.start_switch()
    lab.node1.await_port(peer=lab.node2)
    rping(lab, lab.node1, lab.node2)


@pytest.mark.parametrize("tier", TIERS)
def test_as_a_containers_first_process_with_a_small_shm(tier):
    container = ["--pid", "--fork", "--mount-proc", "--net"]
    if not machine_allows(*container, "true") or tier == "isolated" and not machine_allows_isolation():
        pytest.skip("this machine does not allow such a container")
    orphan = 'orphan=$(sh -c "sleep 0.05 & echo \\$!"); while [ -e /proc/$orphan ]; do sleep 0.01; done'
    script = 'mount -t tmpfs -o size=64M shm /dev/shm && ip link set lo up && exec env -i "$@"'
    assert_carried(Job(["unshare", "--map-root-user", *container, "--kill-child", "sh", "-c", script, "sh",
                        BIN / "hicain", "run", "--tier", tier, "--", "sh", "-c",
                        f"test $PPID = 1 || exit 1; {orphan}; {PINGPONG}"]))


@pytest.fixture
def strangers():
    """stranger(uid) gives the words that run `hicain` as a user with no name, home or environment."""
    if os.geteuid() != 0:
        pytest.skip("only root can become other users")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        copy_programs(folder)
        yield lambda uid: ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "env", "-i",
                           f"{folder}/bin/hicain"]


def test_a_user_with_no_name_or_home_has_a_lab_that_nobody_else_can_enter(strangers):
    owner, other = strangers(54321), strangers(54322)
    assert_carried(Job([*owner, "run", "--", "sh", "-c", PINGPONG]))
    with Job([*owner, "run", "--", "sh", "-c", "env; echo ready; exec cat"], stdin=subprocess.PIPE) as holder:
        environment = dict(line.split("=", 1) for line in holder.wait_for("ready").stdout.splitlines()[:-1])
        run_dir = environment["HICAIN_RUN_DIR"]
        for words in [*other, "exec", "node1"], [BIN / "hicain", "exec", "node1"]:
            job = Job([*words, "--run-dir", run_dir, "--", "true"]).wait(check=False)
            assert job.status == 125 and "someone else" in job.stderr
        devices = [Job([*user[:-1], *map("=".join, environment.items()), "ibv_devinfo"]).wait(check=False)
                   for user in (owner, other)]
        assert ["hicain_ib0" in job.stdout for job in devices] == [True, False]
        holder.process.stdin.close()
        holder.wait()


def test_the_plain_tier_refuses_a_program_that_changes_its_user(strangers):
    job = Job([*strangers(54321), "run", "--tier", "plain", "--", "su", "--version"]).wait(check=False)
    Job([*strangers(54321), "down", "--run-dir", pathlib.Path(job.stderr.split()[-1]).parent]).wait()
    assert job.status == 126 and "setuid" in job.stderr


@pytest.mark.parametrize("tier", TIERS)
def test_eight_labs_use_the_same_addresses_and_ports_at_once(ordinary_user, tier):
    # Every server listens before any client starts, and only its own client has its message size.
    script = """ibv_rc_pingpong -g 0 -n 10 -c -s $0 >/dev/null & hicain-agent await-listener 18515
        echo ready >&2; read go
        hicain exec node2 -- ibv_rc_pingpong -g 0 -n 10 -c -s $0 node1 >/dev/null && wait $! &&
        hicain stats node1 --json"""
    sizes = [20000 * number for number in range(1, 9)]
    with contextlib.ExitStack() as stack:
        run = [*ordinary_user(tier), BIN / "hicain", "run", "--", "sh", "-c", script]
        jobs = [stack.enter_context(Job([*run, size], stdin=subprocess.PIPE)) for size in sizes]
        for job in jobs:
            job.wait_for("ready")
        for job in jobs:
            job.process.stdin.close()
        for size, job in zip(sizes, jobs):
            assert job.wait().json()["rx_bytes"] >= 10 * size


def cpu_time(pid):
    threads = pathlib.Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


@pytest.mark.parametrize("tier", ["plain", pytest.param("isolated", marks=pytest.mark.slow)])
def test_the_last_of_256_nodes_reaches_the_first_and_the_lab_then_sleeps(new_host_lab, tier):
    lab = new_host_lab(tier=tier, nodes=256)
    assert lab.node256.address == "10.0.1.0"
    rping(lab, lab.node1, lab.node256)
    lab.pair("ibv_rc_pingpong -g $HICAIN_GID_INDEX -n 10", server=lab.node256, client=lab.node1, bytes=40960)
    status = lab.cli("status")

    def sleeps():
        before = [cpu_time(status["pid"]), cpu_time(status["switch"]["pid"])]
        Job(["sleep", "0.5"]).wait()
        return before == [cpu_time(status["pid"]), cpu_time(status["switch"]["pid"])]
    wait_until(sleeps, "half a second in which the lab does not run")


def test_conda_forges_rdma_core_takes_the_place_of_the_machines(host_labs):
    lab = host_labs(rdma_core="conda")
    assert "conda-rdma-core/lib/libibverbs" in lab.node1.run("ldd $(command -v ib_send_bw)").stdout
    rping(lab, lab.node1, lab.node2)


def test_rate_limits_every_nodes_link(new_host_lab):
    lab = new_host_lab(rate="25 Gbps")
    assert lab.node2.port_file("rate").startswith("25 Gb/sec")


def test_the_quickstarts_demonstration_runs(ordinary_user):
    job = Job([*ordinary_user("plain"), BIN / "hicain", "run", "--", PROJECT / "scripts/demo.sh"]).wait()
    assert "usec/iter" in job.stdout and "BW average" in job.stdout and "ping data" in job.stdout
