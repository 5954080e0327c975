"""A guest that is started by hand, and typed at through its serial console."""
import re

import pexpect
import pytest

from harness.jobs import PATIENCE
from harness.lab import KERNEL_TROUBLE

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r")
LOGIN_PROMPT = r"root@\S+:~# "
# The shell expands these, so the echo of the line that sets them does not match.
SET_PROMPT = "stty -echo cols 500; PS1='<status $?>'"
PROMPT = r"<status (\d+)>"


class Console:
    """`qemu_command` is a shell command that puts the console on its terminal."""

    def __init__(self, qemu_command, **options):
        self._terminal = pexpect.spawn("bash", ["-c", qemu_command], encoding="utf-8", codec_errors="replace",
                                       timeout=PATIENCE, **options)
        self._logged_in = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._terminal.close(force=True)

    def _read_until(self, pattern, timeout=PATIENCE):
        __tracebackhide__ = True
        missing = self._terminal.expect([pattern, pexpect.EOF, pexpect.TIMEOUT], timeout)
        text = ESCAPES.sub("", self._terminal.before)
        if missing:
            pytest.fail(f"the console did not show {pattern!r}:\n{text[-6000:]}")
        return text

    def type(self, command):
        if not self._logged_in:
            self._read_until(LOGIN_PROMPT)
            self._terminal.sendline(SET_PROMPT)
            self._read_until(PROMPT)
            self._logged_in = True
        self._terminal.sendline(command)

    def finish(self, timeout=PATIENCE):
        """Waits for the command that was typed to end well, and returns its output."""
        __tracebackhide__ = True
        output = self._read_until(PROMPT, timeout)
        if status := int(self._terminal.match[1]):
            pytest.fail(f"the command ended with status {status}:\n{output[-6000:]}")
        return output

    def run(self, command, timeout=PATIENCE):
        __tracebackhide__ = True
        self.type(command)
        return self.finish(timeout)

    def serve(self, command, port):
        """Types a server's command, and returns once it listens on that TCP or rdma_cm port."""
        self.run(f"( (hicain-agent await-listener {port}; echo \"<listening $?>\") & )")
        self.type(command)
        self._read_until("<listening 0>")

    def start(self, command, greeting):
        """Types a command, and returns once it has printed that."""
        self.type(command)
        self._read_until(greeting)

    def power_off(self):
        """Also checks that the kernel has had no complaint."""
        if trouble := KERNEL_TROUBLE.search(self.run("busybox dmesg -r")):
            pytest.fail(f"the guest's kernel complained: {trouble[0]}")
        self.type("poweroff")
        self._read_until("Power down")
        self._terminal.expect(pexpect.EOF)
        assert self._terminal.wait() == 0
