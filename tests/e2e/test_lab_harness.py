"""The checks that the other tests rely on can fail."""
import pytest


def test_a_kernel_warning_is_noticed(lab):
    lab.node2.run("echo l >/proc/sysrq-trigger")  # The kernel prints a backtrace, as it does with a warning.
    lab.node2.dmesg()
    [trouble] = lab.kernel_trouble()
    assert trouble.startswith("node2") and "Call Trace" in trouble
    lab.expected_kernel_messages.append("Call Trace")


def test_traffic_that_stays_on_a_node_does_not_count_as_carried(lab):
    with pytest.raises(AssertionError, match="did not carry"), lab.carries(bytes=8000):
        lab.node1.run(["ping", "-c1", "-s8000", "node1"])


def test_a_server_that_fails_is_reported_with_its_output(lab):
    with pytest.raises(pytest.fail.Exception, match="nope.* not found"):
        lab.node1.serve("ibv_rc_pingpong -d nope")
