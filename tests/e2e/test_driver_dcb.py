"""A guest's view of its port's rate and quality of service: dcb, mlnx_qos, ethtool and sysfs."""
import re

import pytest

from congestion import await_setting, restore
from harness import PROJECT

NVIDIAS_TOOLS = (PROJECT.parent / "shared/mlnx-tools").resolve()
ECN_FILES = "/sys/class/net/eth1/ecn"


@pytest.fixture
def node(lab):
    yield lab.node1
    restore(lab)


def dcb(node, topic):
    return node.run(f"dcb -j -N {topic} show dev eth1").json()


def dscp_map(node):
    entries = re.findall(r"(\d+):(\d)", node.run("dcb -N app show dev eth1").stdout)
    assert len(dict(entries)) == len(entries)
    return {int(dscp): int(priority) for dscp, priority in entries}


def priority_of_a_ping(node, dscp):
    """As the adapter counts it."""
    count = "ethtool -S eth1 | grep 'tx_prio._bytes'"
    output = node.run(f"{count}; ping -c 1 -s 8000 -Q {dscp << 2} 10.0.0.2 > /dev/null; {count}").stdout
    sizes = [int(word) for word in output.split()[1::2]]
    priority, = (index for index in range(8) if sizes[8 + index] - sizes[index] > 8000)
    return priority


def test_the_ports_rate_shows_everywhere(node):
    for rate, mbps, mode, verbs, width, speed in [
            ("25G", 25000, "25000baseCR/Full", "25", "1X", "25.0"),
            ("300M", 300, "Not reported", "2.5", "1X", "2.5"),
            ("400G", 400000, "400000baseCR4/Full", "400", "4X", "100.0"),
            ("none", 100000, "100000baseCR4/Full", "100", "4X", "25.0")]:
        node.lab.cli("port", "set-rate", node.name, rate)
        await_setting(node, "ethtool eth1", f"Speed: {mbps}Mb/s")
        shown = " ".join(node.run("ethtool eth1; ibstat; ibv_devinfo -v").stdout.split())
        for text in (f"Supported link modes: {mode}", f"Rate: {verbs} ", f"active_width: {width}",
                     f"active_speed: {speed} Gbps"):
            assert text in shown


def test_each_setting_follows_the_switch_until_the_host_changes_it(node):
    cli = node.lab.cli
    assert dscp_map(node) == {dscp: dscp // 8 for dscp in range(64)}
    cli("qos", "set", node.name, "--dscp", "26:5")
    cli("pfc", "enable", node.name, "--priorities", "5")
    await_setting(node, "dcb pfc show dev eth1", "5:on")
    assert dscp_map(node)[26] == priority_of_a_ping(node, 26) == 5
    assert dcb(node, "dcbx") == {"lld_managed": True, "ieee": True}

    node.run("dcb pfc set dev eth1 prio-pfc all:off 2:on")
    cli("pfc", "enable", node.name, "--priorities", "4")
    cli("ets", "set", node.name, "--weights", "40,60,0,0,0,0,0,0")
    await_setting(node, "dcb ets show dev eth1", "tc-bw 0:40 1:60 2:0")
    assert dcb(node, "pfc")["prio_pfc"] == [priority == 2 for priority in range(8)]
    assert dcb(node, "dcbx") == {"host": True, "ieee": True}
    assert dcb(node, "ets")["tc_tsa"] == ["ets"] * 2 + ["strict"] * 6

    node.run("dcb dcbx set dev eth1 host ieee")
    cli("ets", "set", node.name, "--weights", "50,50,0,0,0,0,0,0")
    cli("port", "set-rate", node.name, "10G")
    await_setting(node, "ethtool eth1", "Speed: 10000Mb/s")
    assert dcb(node, "ets")["tc_bw"][0] == 40
    node.run("dcb dcbx set dev eth1 lld-managed ieee")
    assert dcb(node, "ets")["tc_bw"][0] == 50 and dcb(node, "pfc")["prio_pfc"][4]


def test_dscp_entries_and_trust_decide_a_frames_priority(node):
    assert node.run("dcb app replace dev eth1 dscp-prio 26:4").output == ""
    assert dscp_map(node)[26] == priority_of_a_ping(node, 26) == 4
    node.run("dcb app del dev eth1 dscp-prio 26:4")
    assert 26 not in dscp_map(node) and priority_of_a_ping(node, 26) == 0
    node.run("dcb apptrust set dev eth1 order pcp")
    assert dscp_map(node) == {} and priority_of_a_ping(node, 40) == 0
    node.run("dcb apptrust set dev eth1 order dscp pcp")
    assert len(dscp_map(node)) == 64 and priority_of_a_ping(node, 40) == 5
    node.run("dcb app flush dev eth1")
    assert dcb(node, "apptrust") == {"order": ["pcp"]}


def test_dcb_sets_classes_limits_and_buffers(node):
    node.run("""dcb ets set dev eth1 tc-tsa all:ets 7:strict tc-bw all:0 1:100 prio-tc 3:1 &&
                dcb maxrate set dev eth1 tc-maxrate 1:2000000bps &&
                dcb buffer set dev eth1 prio-buffer 3:1 buffer-size 1:64K""")
    shown = node.run("mlnx_qos -i eth1").stdout
    assert "tc: 1 ratelimit: 2.0 Gbps, tsa: ets, bw: 100%\n\t priority:  1\n\t priority:  3\n" in shown
    assert "(bytes): 131072,65536,131072," in shown and "buffer      0   1   2   1   4" in shown


def test_bad_settings_are_refused_with_their_cause_and_change_nothing(node):
    before = node.run("mlnx_qos -i eth1").stdout
    for command, cause in [
            ("mlnx_qos -i eth1 --pfc 0,0,0,1", "--pfc: give 8 values"),
            ("mlnx_qos -i eth1 --pfc 0,0,0,1,0,0,0,0 --tcbw 50,40,0,0,0,0,0,0", "add up to 90, not 100"),
            ("mlnx_qos -i eth1 --tcbw 50,0,0,0,0,0,0,50", "class 7 can have a share only if"),
            ("mlnx_qos -i eth1 --dscp2prio set,64,1", "'64' is not a number from 0 to 63"),
            ("mlnx_qos -i eth1 --dscp2prio del,26,1", "there is no such entry"),
            ("mlnx_qos -i eth1 --buffer_size 0,0,0,999999,0,0,0,0", "buffer 3 can have at most 262144 bytes"),
            ("mlnx_qos -i eth1 --ratelimit 0.0001,0,0,0,0,0,0,0", "class 0 is under 1000 kb/s"),
            ("mlnx_qos -i eth9", "there is no interface 'eth9'"),
            ("mlnx_qos -i lo", "lacks that part of DCB"),
            ("dcb ets set dev eth1 tc-tsa 7:cbs", "class 7 must be strict, ets or vendor"),
            ("dcb app add dev eth1 dgram-port-prio 4791:3", "Operation not supported"),
            ("dcb dcbx set dev eth1 host cee", "not CEE"),
            (f"echo 64 > {ECN_FILES}/roce_np/cnp_dscp", "cnp_dscp goes from 0 to 63"),
            (f"echo fast > {ECN_FILES}/roce_rp/rpg_ai_rate", "Invalid argument")]:
        job = node.run(command, check=False)
        assert job.status != 0 and cause in job.stderr + node.dmesg(), job
    assert node.run("mlnx_qos -i eth1").stdout == before


def test_dcqcns_files_follow_the_lab_until_they_are_written(node):
    def files():
        return dict(line.split(":") for line in node.run(f"cd {ECN_FILES}; grep -r .").stdout.split())

    values = node.lab.cli("dcqcn", "status", node.name)["values"]
    shown = files()
    assert {path.partition("/")[2]: int(value) for path, value in shown.items() if "enable" not in path} == {
        name: value for name, value in values.items() if "enable" not in name}
    changes = {"roce_np/cnp_dscp": "40", "roce_rp/rpg_ai_rate": "7", "roce_rp/enable/3": "0"}
    node.run("; ".join(f"echo {value} > {ECN_FILES}/{path}" for path, value in changes.items()))
    assert files() == {**shown, **changes} and len(changes.keys() - shown.keys()) == 0

    node.lab.cli("port", "set-rate", node.name, "40G")
    await_setting(node, f"cat {ECN_FILES}/roce_rp/rpg_hai_rate", "200\n")
    assert files()["roce_rp/rpg_ai_rate"] == "7"
    node.run(f"cd {ECN_FILES}/roce_rp; echo 0 > enable/4; echo default | tee rpg_ai_rate enable/3")
    shown = files()
    assert [shown[f"roce_rp/{name}"] for name in ("rpg_ai_rate", "enable/3", "enable/4")] == ["40", "1", "0"]


@pytest.mark.skipif(not NVIDIAS_TOOLS.exists(), reason="NVIDIA's mlnx_qos is not beside the checkout")
def test_nvidias_mlnx_qos_works_and_ours_prints_the_same(node):
    for options, result in [
            ("", "DCBX mode: Firmware controlled"),
            ("--pfc 0,0,0,1,0,0,0,0 --trust pcp --tsa ets,ets,vendor,ets,ets,ets,strict,strict -a "
             "--tcbw 10,20,0,70,0,0,0,0 --prio_tc 0,0,1,3,4,5,6,7 --ratelimit 0,5,0,0,0,0,0,0",
             "tc: 1 ratelimit: 5.0 Gbps, tsa: ets, bw: 20%"),
            ("--dcbx os --trust dscp --prio2buffer 0,0,0,1,0,0,0,0 --buffer_size 32768,229120,0,0,0,0,0,0",
             "(bytes): 32768,229120,0,"),
            ("--dscp2prio set,26,4 --dscp2prio del,9,1", "prio:4 dscp:26,"),
            ("--dcbx fw", "enabled     0   0   0   0 ")]:
        theirs = node.start(f"python3 -B mlnx_qos -i eth1 {options}", cwd=NVIDIAS_TOOLS)
        ours = node.lab.node2.run(f"mlnx_qos -i eth1 {options}")
        assert theirs.wait().output == ours.output and result in ours.output
