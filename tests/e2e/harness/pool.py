"""Lends labs to tests, looks them over afterwards, and keeps those that are fit for the next test."""
import shutil

import pytest

from harness.conda import conda_rdma_core
from harness.lab import Lab
from harness.users import OrdinaryUser, machine_allows_isolation

HOSTS_LOOKED_AT = 3  # Entering a host node makes its files, which a large lab would take long to remove.
SEPARATOR = "--- the kernel's log ---\n"
SETTINGS = "ip -oneline address; cat /sys/class/net/*/mtu /sys/class/infiniband/*/ports/*/state"
LOOK = {"host": SETTINGS, "vm": f'{SETTINGS}; printf %s "{SEPARATOR}"; busybox dmesg -r -c'}


def look_over(lab):
    """Collects the kernels' logs, and returns the settings that a test might have changed.

    A node that is running but does not answer fails the test.
    """
    status = lab.cli("status")
    running = [node for node, now in zip(lab.nodes, status["nodes"]) if now["state"] == "running"]
    settings = [lab.cli("port", "list") if status["switch"]["pid"] else None]
    running = [node for number, node in enumerate(running) if node.kind == "vm" or number < HOSTS_LOOKED_AT]
    if not status["switch"]["pid"]:
        running = [node for node in running if node.kind == "vm"]
    for node, job in [(node, node.start(["sh", "-c", LOOK[node.kind]])) for node in running]:
        node_settings, _, log = job.wait().stdout.partition(SEPARATOR)
        node.kernel_log += log
        settings.append(node_settings)
    return settings


def keep_logs(lab, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for log in (lab.run_dir / "lab").glob("**/*.log"):
        shutil.copy(log, folder / f"{log.parent.name}-{log.name}")
    for node in lab.nodes:
        (folder / f"{node.name}-dmesg.log").write_text(node.kernel_log)
        print(f"--- {node.name}: dmesg ---\n{node.kernel_log[-6000:]}")
    print(f"The lab's logs are in {folder}")


class Pool:
    def __init__(self, new_folder, kernel):
        self._new_folder, self._kernel = new_folder, kernel
        self._shared = {}  # By their options.
        self._clean_settings = {}  # By shared lab.
        self._lent = []
        self._users = {}  # By tier.

    def user(self, tier):
        """An ordinary user for whom `hicain up` chooses that tier."""
        if tier == "isolated" and not machine_allows_isolation():
            pytest.skip("this machine does not allow the isolated tier")
        if tier not in self._users:
            self._users[tier] = OrdinaryUser(may_make_namespaces=tier == "isolated")
        return self._users[tier]

    def _start_host_lab(self, tier, rdma_core="distribution", link=None, **options):
        environment = {"distribution": dict, "conda": conda_rdma_core}[rdma_core]()
        lab = Lab(self._new_folder() / "run", kind="host", prefix=self.user(tier).prefix,
                  environment=environment, link="ethernet" if link == "roce" else link, **options)
        self._lent.append(lab)
        assert lab.tier == tier
        return lab

    def private(self, **options):
        if "tier" in options:
            return self._start_host_lab(**options)
        self._lent.append(Lab(self._new_folder() / "run", **{"kernel": self._kernel, **options}))
        return self._lent[-1]

    def shared(self, **options):
        key = frozenset(options.items())
        if key not in self._shared:
            lab = self._shared[key] = self.private(**options)
            self._clean_settings[lab] = look_over(lab)
        elif self._shared[key] not in self._lent:
            self._lent.append(self._shared[key])
        return self._shared[key]

    def take_back(self, failed, log_folder):
        """Returns the kernels' warnings. A shared lab that is changed or suspect makes way for a new one."""
        trouble = []
        while self._lent:
            lab, sound, reusable = self._lent.pop(), False, False
            try:
                lab.stop_jobs()
                settings = look_over(lab)
                trouble += lab.kernel_trouble()
                sound = not (failed or trouble)
                reusable = sound and settings == self._clean_settings.get(lab)
            finally:
                if not sound:
                    keep_logs(lab, log_folder / lab.run_dir.parent.name)
                lab.expected_kernel_messages.clear()
                for node in lab.nodes:
                    node.kernel_log = ""
                if not reusable:
                    self._shared = {key: other for key, other in self._shared.items() if other is not lab}
                    lab.down()
        return trouble

    def close(self):
        for lab in self._shared.values():
            lab.down()
        for user in self._users.values():
            user.close()
