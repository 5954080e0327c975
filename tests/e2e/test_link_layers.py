"""The driver and the example on InfiniBand, and a change of link layer under running programs."""
from harness import wait_until
from harness.traffic import rping
from verbs_cases import counters, growth

DEVICE = "/sys/class/infiniband/hicain_ib0"


def test_programs_that_are_open_during_a_change_end_and_the_device_comes_back(lab):
    description = lab.node1.run(f"cat {DEVICE}/node_desc").stdout.strip()
    lab.node1.run(f"echo -n renamed > {DEVICE}/node_desc")
    for layer, gid_option in ("InfiniBand", "-g 0"), ("Ethernet", ""):
        watcher = lab.node1.start("stdbuf -oL ibv_asyncwatch").wait_for("async event FD")
        endless = f"stdbuf -oL ibv_rc_pingpong -e -n 2000000000 {gid_option}"
        programs = [lab.node1.serve(endless), lab.node2.start(f"{endless} {lab.node1.address}")]
        for program in programs:
            program.wait_for("remote address")

        lab.set_link_layer(layer)
        watcher.wait_for("IBV_EVENT_DEVICE_FATAL")
        for program in programs:
            assert program.wait(check=False).status == 1
        assert lab.node1.run(f"ls /sys/class/infiniband; cat {DEVICE}/node_desc").stdout.split() == [
            "hicain_ib0", "renamed"]
        rping(lab, lab.node1, lab.node2)
    lab.node1.run(f"echo -n '{description}' > {DEVICE}/node_desc")


def test_the_example_finds_its_peer_by_lid_alone(infiniband_lab):
    lab = infiniband_lab
    lid = lab.node1.lid
    assert "has no server" in lab.node2.run(["ib_send_recv", lid], check=False).stderr
    assert "is not a LID" in lab.node2.run(["ib_send_recv", lab.node1.address], check=False).stderr

    before = counters(lab.node1)
    server = lab.node1.start(["ib_send_recv"]).wait_for("Waiting for a client")
    with lab.carries(packets=10):
        assert "Received: Hello from the server" in lab.node2.run(["ib_send_recv", lid]).stdout
        assert "Received: Hello from the client" in server.wait().stdout
    assert growth(lab.node1, before)["port_rcv_packets"] >= 5


def test_paths_may_have_a_grh(infiniband_lab):
    for program in "ibv_rc_pingpong", "ibv_ud_pingpong":
        server, client = infiniband_lab.pair(f"{program} -g 0 -n 50 --chk", packets=100)
        assert "GID fe80::248:4341:4900:1" in client.stdout
        assert "invalid data" not in server.output


def test_a_disabled_port_stays_down_until_the_driver_is_loaded_again(infiniband_lab):
    lab, node = infiniband_lab, infiniband_lab.node2
    node.run("ibportstate --Direct 0 1 disable")
    node.await_state("phys_state", "Disabled")
    wait_until(lambda: lab.cli("status")["nodes"][1]["link"] == "down", "the switch to see the link drop")
    node.run("rmmod hicain_ib && modprobe hicain_ib")
    node.await_port(peer=lab.node1)
    rping(lab, lab.node1, node)
