"""What the end-to-end tests share. The fixtures are in conftest.py."""
import pytest

pytest.register_assert_rewrite("harness.jobs", "harness.lab")

from harness.jobs import BIN, LABS, PROJECT, Job, hicain, wait_until  # noqa: E402
from harness.lab import Lab, Node  # noqa: E402

__all__ = ["BIN", "LABS", "PROJECT", "Job", "Lab", "Node", "hicain", "wait_until"]
