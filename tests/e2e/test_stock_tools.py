"""The example programs that come with libibverbs and librdmacm."""
import pytest

from harness import wait_until
from harness.traffic import port_options, rping

slow = pytest.mark.slow
GROUP = "239.1.2.3"
MESSAGES, SIZE = 100, 1000


@pytest.mark.parametrize("waiting", [pytest.param("", id="polling"),
                                     pytest.param("-e", id="events", marks=slow)])
@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq", "xsrq"])
def test_pingpong(lab, kind, waiting):
    check = "" if kind == "xsrq" else "--chk"
    command = f"ibv_{kind}_pingpong {port_options('-g')} -n {MESSAGES} -s {SIZE} {check} {waiting}"
    server, client = lab.pair(command, packets=2 * MESSAGES, bytes=2 * MESSAGES * SIZE)
    assert ("success" if kind == "xsrq" else f"{MESSAGES} iters in") in client.stdout
    assert "invalid data" not in server.output


@slow
@pytest.mark.parametrize("option", ["--new_send", "--ts", "--dm"])
def test_rc_pingpong_with_the_extended_verbs(lab, option):
    server, client = lab.pair(f"ibv_rc_pingpong {port_options('-g')} -n {MESSAGES} -s 20000 --chk {option}",
                              bytes=2 * MESSAGES * 20000)
    assert f"{MESSAGES} iters in" in client.stdout
    assert "invalid data" not in server.output


def test_rping(lab):
    rping(lab, lab.node1, lab.node2)


@pytest.mark.parametrize("program", ["ucmatose", "udaddy"])
def test_connection_manager(lab, program):
    command = f"{program} -c 4 -C {MESSAGES} -S {SIZE}"
    for job in lab.pair(command, f"{command} -s {lab.node1.address}", bytes=2 * 4 * MESSAGES * SIZE):
        assert "data transfers complete" in job.stdout
        assert "return status 0" in job.stdout


def test_mckey(lab):
    command = f"stdbuf -oL mckey -m {GROUP} -C {MESSAGES} -S {SIZE} -b"
    with lab.carries(MESSAGES, MESSAGES * SIZE):
        receiver = lab.node1.start(f"{command} {lab.node1.address}").wait_for("mckey: joined")
        # The sender leaves without waiting for its sends to complete, so one run may deliver only some.
        wait_until(lambda: lab.node2.run(f"{command} {lab.node2.address} -s") and receiver.ends_within(1),
                   "the receiver to have all its messages")
    assert "data transfers complete" in receiver.wait().stdout


# With `-T async`, rstream fails if its peer hangs up before it has read the last bytes.
@pytest.mark.parametrize("calls", ["blocking", pytest.param("nonblocking", marks=slow)])
def test_rstream(lab, calls):
    command = f"rstream -T verify -T {calls} -S 70001 -C 10 -I 4"
    for job in lab.pair(command, f"{command} -s {lab.node1.address}", bytes=2 * 70001 * 10 * 4):
        assert "custom" in job.stdout
        assert "verification failed" not in job.output
