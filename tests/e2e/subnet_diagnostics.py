"""A ring of three switches, and what each tool of infiniband-diags must say of it under any manager."""
import re

from harness import wait_until

LAB_FILE = """
link: infiniband
nodes: {node2: {adapters: 2}}
switches: {left: {ports: 4}, right: {ports: 4}, top: {ports: 4}}
links:
  - node1 -- left:0
  - node2/0 -- right:0
  - node2/1 -- top:0
  - left:1 -- right:1
  - left:2 -- top:1
  - right:2 -- top:2
subnet: {manager: false}
"""
NODE1, NODE2, NODE2_SECOND = 0x0248434149000001, 0x0248434149000002, 0x0248434149100002
LEFT, RIGHT, TOP = 0x0248434153000001, 0x0248434153000002, 0x0248434153000003
SWITCHES = {"left": LEFT, "right": RIGHT, "top": TOP}
# With InfiniBand's port numbers, once in each direction.
CABLES = {ends[::way] for way in (1, -1) for ends in [
    ((NODE1, 1), (LEFT, 1)), ((NODE2, 1), (RIGHT, 1)), ((NODE2_SECOND, 1), (TOP, 1)),
    ((LEFT, 2), (RIGHT, 2)), ((LEFT, 3), (TOP, 2)), ((RIGHT, 3), (TOP, 3))]}


def fields(text):
    """The "Name:....value" lines that most of the tools print."""
    return dict(re.findall(r"^\s*(\w+):?\.{2,}(.*)$", text, re.M))


class Diagnostics:
    """Runs the tools on node1. The LIDs to expect come from the guests' kernels and the daemon."""

    def __init__(self, lab, manager_guid, manager_lid):
        self.lab, self.manager_guid, self.manager_lid = lab, manager_guid, manager_lid
        self.lids = {NODE1: lab.node1.lid, NODE2: lab.node2.lid,
                     NODE2_SECOND: int(lab.node2.port_file("lid", 1), 16),
                     **{SWITCHES[row["switch"]]: row["dlid"] for row in lab.cli("lft", "show") if row["own"]}}
        assert len(set(self.lids.values()) - {0}) == 6

    def run(self, *words):
        job = self.lab.node1.run([*words, "--timeout", "5000"] if words[0] != "ibstat" else words)
        assert "ibwarn" not in job.stderr, job
        return job.stdout

    def check_all(self):
        for check in (self.ibstat, self.ibnetdiscover, self.iblinkinfo, self.ibroute, self.ibtracert,
                      self.ibping, self.smpquery, self.saquery, self.sminfo, self.perfquery,
                      self.ibqueryerrors, self.ibportstate):
            check()

    def switches_on_the_way(self, source=NODE1, destination=NODE2):
        trace = self.run("ibtracert", self.lids[source], self.lids[destination])
        assert f"To ca {{{destination:#018x}}}" in trace
        return [int(guid, 16) for guid in re.findall(r"-> switch port \{(\w+)\}", trace)]

    def ibstat(self):
        text = self.run("ibstat")
        for line in ("State: Active", "Physical state: LinkUp", "Rate: 100", f"Base lid: {self.lids[NODE1]}",
                     f"SM lid: {self.manager_lid}", f"Port GUID: {NODE1:#018x}", "Link layer: InfiniBand"):
            assert f"\t{line}\n" in text

    def ibnetdiscover(self):
        rows = re.findall(r"(?:CA|SW) +(\d+) +(\d+) (\w+) 4x EDR - (?:CA|SW) +(\d+) +(\d+) (\w+)",
                          self.run("ibnetdiscover", "--ports"))
        assert {((int(row[2], 16), int(row[1])), (int(row[5], 16), int(row[4]))) for row in rows} == CABLES
        assert {int(row[2], 16): int(row[0]) for row in rows} == self.lids

    def iblinkinfo(self):
        text = self.run("iblinkinfo", "--line")
        rows = re.findall(r"^(\w+) .* (\d+)\[ +\] ==\( 4X .* Active/ +LinkUp\)==> +(\w+) +\d+ +(\d+)\[",
                          text, re.M)
        assert {((int(row[0], 16), int(row[1])), (int(row[2], 16), int(row[3]))) for row in rows} == CABLES
        assert len(re.findall(r"4\[ +\] ==\( +Down/ Polling\)", text)) == 3

    def ibroute(self):
        rows = re.findall(r"^(0x\w+) (\d+) : .* portguid (\w+):", self.run("ibroute", self.lids[LEFT]), re.M)
        assert {int(guid, 16): (int(lid, 16), int(port)) for lid, port, guid in rows} == {
            guid: (self.lids[guid], port)
            for guid, port in {LEFT: 0, NODE1: 1, RIGHT: 2, NODE2: 2, TOP: 3, NODE2_SECOND: 3}.items()}
        groups = self.run("ibroute", "--Multicast", self.lids[LEFT])
        assert re.search(r"^0xc000 +x( x)+ *$", groups, re.M), "node1 is in the broadcast group"

    def ibtracert(self):
        assert self.switches_on_the_way() == [LEFT, RIGHT]
        assert self.switches_on_the_way(NODE2_SECOND, NODE1) == [TOP, LEFT]

    def ibping(self):
        with self.lab.node2.start(["ibping", "--Server", "--Ca", "hicain_ib0"]), self.lab.carries(packets=4):
            ping = ["ibping", "--flood", "--count", "1", "--timeout", "200", self.lids[NODE2]]
            wait_until(lambda: "1 received" in self.lab.node1.run(ping, check=False).stdout, "an answer")

    def smpquery(self):
        far = fields(self.run("smpquery", "--Direct", "nodeinfo", "0,1,2,3,1"))
        assert (int(far["Guid"], 16), far["VendorId"]) == (NODE2_SECOND, "0x001ed5")
        port = fields(self.run("smpquery", "portinfo", self.lids[NODE2], 1))
        assert (port["Lid"], port["SMLid"], port["LinkState"], port["NeighborMTU"]) == (
            str(self.lids[NODE2]), str(self.manager_lid), "Active", "4096")
        combined = fields(self.run("smpquery", "--combined", "nodeinfo", self.lids[RIGHT], "0,3"))
        assert (int(combined["Guid"], 16), combined["NumPorts"], combined["LocalPort"]) == (TOP, "4", "3")
        assert "right" in self.run("smpquery", "nodedesc", self.lids[RIGHT])
        assert re.search(r"0: 0xffff 0x0000", self.run("smpquery", "pkeys", self.lids[RIGHT], 1))
        assert "| 0| 1| 2| 3| 4| 5| 6| 7| 0| 1|" in self.run("smpquery", "sl2vl", self.lids[RIGHT], 1)

    def saquery(self):
        nodes = [fields(record) for record in self.run("saquery").split("NodeRecord dump:")[1:]]
        assert {int(node["port_guid"], 16): int(node["lid"], 0) for node in nodes} == self.lids
        path = fields(self.run("saquery", "--src-to-dst", f"{self.lids[NODE1]}:{self.lids[NODE2]}"))
        assert (path["dgid"], path["pkey"], path["mtu"], path["rate"]) == (
            "fe80::248:4341:4900:2", "0xFFFF", "0x85", "0x90")
        links = [fields(record) for record in self.run("saquery", "-x").split("LinkRecord dump:")[1:]]
        guids = {str(lid): guid for guid, lid in self.lids.items()}
        assert {tuple((guids[link[f"{end}LID"]], int(link[f"{end}Port"])) for end in ("From", "To"))
                for link in links} == CABLES
        managers, disabled = self.run("saquery", "-s").split("IsSMdisabled ports")
        assert managers.count("PortInfoRecord") == (self.manager_guid not in SWITCHES.values())
        assert "PortInfoRecord" not in disabled
        # IPoIB joins again in its own time after a change of manager or of link.
        wait_until(lambda: self.broadcast_members() == {"4900:1", "4900:2", "4910:2"}, "every port to join")

    def broadcast_members(self):
        members = self.run("saquery", "MCMR", "--smkey", "1", "--mgid", "ff12:401b:ffff::ffff:ffff")
        return set(re.findall(r"fe80::248:4341:(\S+)", members))

    def sminfo(self):
        assert re.search(rf"sm lid {self.manager_lid} sm guid {self.manager_guid:#x},.* SMINFO_MASTER",
                         self.run("sminfo"))

    def perfquery(self):
        """What one end of node2's cable sends, the other receives, in words of four bytes."""
        ends = {"PortXmitData": (self.lids[RIGHT], 1), "PortRcvData": (self.lids[NODE2], 1)}
        for end in ends.values():
            self.run("perfquery", "--extended", "--Reset_only", *end)
        size = 100 * 4096
        self.lab.pair("ibv_rc_pingpong -d hicain_ib0 -s 4096 -n 100", bytes=2 * size)
        for counter, end in ends.items():
            assert size < 4 * int(fields(self.run("perfquery", "--extended", *end))[counter]) < 1.2 * size

    def ibqueryerrors(self):
        self.lab.node1.run("ibqueryerrors --clear-errors --timeout 5000", check=False)
        assert "6 nodes checked, 0 bad nodes found" in self.run("ibqueryerrors", "--suppress", "PortXmitWait")
        self.lab.cli("stats", "--clear")
        self.lab.node1.run("ibping --flood --count 3 --timeout 1 999", check=False)
        lost = self.lab.cli("stats", "node1")["drop_reasons"]["no_route"]
        assert lost >= 3
        report = self.lab.node1.run("ibqueryerrors --suppress PortXmitWait -t 5000", check=False).stdout
        assert re.findall(r"GUID (\w+) port (\d+): (.*)", report) == [
            (f"{LEFT:#x}", "1", f"[PortRcvSwitchRelayErrors == {lost}]")]

    def ibportstate(self):
        self.run("ibportstate", self.lids[TOP], 1, "disable")
        self.lab.node2.await_state("state", "DOWN", 1)
        assert fields(self.run("ibportstate", self.lids[TOP], 1, "query"))["PhysLinkState"] == "Disabled"
        self.run("ibportstate", self.lids[TOP], 1, "enable")
        self.lab.node2.await_port(1)
