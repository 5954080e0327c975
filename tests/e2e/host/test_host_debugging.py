"""Programs on host nodes under sanitizers, valgrind and gdb, with no settings for our sake."""
import shutil
import subprocess

import pytest

from harness.guest_programs import compile_for
from verbs_cases import SOURCES, case_command

BYTES = 200 << 10


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def sanitized(sanitizer):
    return compile_for("host", *SOURCES, flags=["-O0", f"-fsanitize={sanitizer}"])


def assert_silent(jobs):
    assert [job.stderr for job in jobs] == ["", ""]


def test_address_sanitizer(host_labs):
    lab = host_labs()
    assert_silent(lab.pair([sanitized("address"), "tidy_program"], bytes=BYTES))


def test_the_users_own_settings_survive(host_labs):
    lab = host_labs()
    settings = {"ASAN_OPTIONS": "help=1", "LD_PRELOAD": "libz.so.1"}
    job = lab.node1.run([sanitized("address")], env=settings, check=False)
    assert "Available flags for AddressSanitizer" in job.stderr and "usage: verbs_case" in job.stderr
    assert "libz.so" in lab.node1.run("cat /proc/self/maps", env=settings).stdout
    # A test script may set its own.
    assert_silent(lab.pair(["env", "ASAN_OPTIONS=detect_leaks=1", sanitized("address"), "tidy_program"]))


def test_thread_sanitizer(host_labs):
    assert_silent(host_labs().pair([sanitized("thread"), "threads_share_a_context"], bytes=BYTES))


@needs("valgrind")
def test_valgrind(host_labs):
    lab = host_labs()
    command = case_command(lab, "tidy_program")[1:]
    # libibverbs keeps its devices by pointers into them, which count as possible leaks on any machine.
    checked = ["valgrind", "--quiet", "--leak-check=full", "--show-leak-kinds=definite", *command]
    assert_silent(lab.pair(checked, [*command, lab.node1.address], bytes=BYTES))


@needs("gdb")
def test_a_program_at_a_breakpoint_is_still_read_and_written(host_labs):
    lab = host_labs()
    command = case_command(lab, "breakpoint")[1:]
    steps = ["break stop_here", "run", "shell echo stopped; read line", "continue"]
    server = lab.node1.serve(["gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), "--args", *command],
                             stdin=subprocess.PIPE)
    client = lab.node2.start([*command, lab.node1.address], stdin=subprocess.PIPE)
    server.wait_for("stopped")
    with lab.carries(bytes=2 << 20):
        client.process.stdin.write(b"\n")
        client.process.stdin.close()
        client.wait_for("answered")
    server.process.stdin.close()
    client.wait()
    assert "exited normally" in server.wait().stdout
