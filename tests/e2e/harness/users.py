"""An ordinary user on a machine with no network, made of namespaces of the test's own."""
import functools
import subprocess

from harness.jobs import Job

UID = 1000


@functools.cache
def machine_allows(*words):
    return Job(["unshare", "--map-root-user", *words]).wait(check=False).status == 0


def machine_allows_namespaces():
    return machine_allows("--net", "true")


def machine_allows_isolation():
    """Asked without HiCAIN, so that a fault in its own probe fails tests and does not skip them."""
    return machine_allows("--net", "--mount", "sh", "-c",
                          "mount -t sysfs sysfs /sys && ip tuntap add t mode tap")


class OrdinaryUser:
    """`prefix` runs a command as this user, who has no capabilities but owns the files of pytest's user.

    Where the machine has no user namespaces, it is pytest's own user.
    """

    def __init__(self, may_make_namespaces):
        self.prefix, self._holder = [], None
        if not machine_allows_namespaces():
            return
        limit = "" if may_make_namespaces else "echo 0 >/proc/sys/user/max_user_namespaces &&"
        self._holder = Job(["unshare", f"--map-user={UID}", f"--map-group={UID}", "--keep-caps", "--net",
                            "sh", "-c", f"ip link set lo up && {limit} echo ready && exec cat"],
                           stdin=subprocess.PIPE).wait_for("ready")
        self.prefix = ["nsenter", f"--target={self._holder.process.pid}", "--user", "--net",
                       "--preserve-credentials"]

    def close(self):
        if self._holder:
            self._holder.stop()
